#include "compiler/codegen/op_nests.h"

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
    return Placement{buffers_.at(value), Times(first, IsInner(value) ? hlo::SizeOf(value) / rows_ : 0)};
  };
  for (hlo::FusionOp fusion : fusions_) take(*BuildNest(fusion, place, {rows_, first, count}));
}

}  // namespace ferry
