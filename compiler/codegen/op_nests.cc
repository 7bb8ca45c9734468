#include "compiler/codegen/op_nests.h"

#include "compiler/kernel/transforms.h"

namespace ferry {

using kernel::Expr;
using kernel::Nest;
using mlir::Value;

std::optional<Nest> WholeNest(hlo::FusionOp fusion, BufferOf buffer_of, kernel::Builder& builder) {
  const Expr zero = builder.Index(0);
  return BuildNest(fusion, [&](Value value) { return Placement{buffer_of(value), zero}; }, {1, zero, 1});
}

Nest CopyNest(int from, int to, kernel::Type type, int64_t count, kernel::Builder& builder) {
  Nest nest{.builder = &builder};
  const Expr index = nest.AddAxis(count), always = builder.Bool(true);
  nest.stores = {{to, index, builder.Load(from, type, index, always), always}};
  return nest;
}

RowGroup::RowGroup(hlo::RowFusionOp op, const BufferMap& outside)
    : rows_(static_cast<int64_t>(op.getRows())), fusions_(op.getBody().getOps<hlo::FusionOp>()) {
  mlir::Block& body = op.getBody().front();
  for (auto [own, outer] : llvm::zip(body.getArguments(), op.getOperands())) buffers_[own] = outside.at(outer);
  for (auto [own, outer] : llvm::zip(body.back().getOperands(), op.getResults())) buffers_[own] = outside.at(outer);
  for (hlo::FusionOp fusion : fusions_)
    llvm::copy_if(fusion.getResults(), std::back_inserter(inner_),
                  [&](Value value) { return !buffers_.contains(value); });
}

void RowGroup::ForEachNest(Expr first, int64_t count, llvm::function_ref<void(Nest)> take) const {
  const auto place = [&](Value value) {
    const int64_t row = IsInner(value) ? hlo::SizeOf(value) / rows_ : 0;
    return Placement{buffers_.at(value), Times(first, row), std::max<int64_t>(row * rows_of_record_, 1), records_};
  };
  for (hlo::FusionOp fusion : fusions_) take(*BuildNest(fusion, place, {rows_, first, count}));
}

std::vector<Expr> RowGroup::LimitsFrom(Expr first, int64_t count) const {
  std::optional<std::vector<Expr>> shared;
  size_t number = 0;
  if (llvm::none_of(fusions_, [](hlo::FusionOp fusion) { return fusion.getLimits().has_value(); })) return {};
  ForEachNest(first, count, [&](Nest nest) {
    if (llvm::all_of(fusions_[number++]->getResults(), [&](Value result) { return IsInner(result); })) return;
    Normalize(nest);
    kernel::Substitution start;
    for (const kernel::Axis& axis : nest.axes) start.Bind(axis.variable, first->builder->Index(0));
    std::vector<Expr> own;
    for (Expr limit : nest.limits) {
      const auto grows = [&](const kernel::Axis& axis) { return StrideOf(limit->operands[0], axis.variable) >= 0; };
      if (limit->op == kernel::Op::kIsNegative && llvm::all_of(nest.axes, grows) &&
          (!shared || llvm::is_contained(*shared, start(limit))))
        own.push_back(start(limit));
    }
    shared = std::move(own);
  });
  return shared.value_or(std::vector<Expr>());
}

}  // namespace ferry
