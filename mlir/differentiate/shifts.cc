#include "mlir/differentiate/shifts.h"

#include <llvm/ADT/SetVector.h>

#include "mlir/lowering/math/real_math.h"

namespace ferry::differentiate {
namespace {

constexpr size_t kMaxFollowed = 64;  // ops that depend on one shift

// How a value changes with the shift m: it is c + factor m, or if `is_scaled` c exp(factor m). A factor of 0 is no
// change.
struct Response {
  int factor = 0;
  bool is_scaled = false;
  Dims along;  // for each dimension, that of m along which it moves, or -1
};

std::optional<Response> ThroughMap(hlo::MapOp op, const Response& x, const Response& y) {
  using enum Kind;
  if (x.factor != 0 && y.factor != 0 && (x.along != y.along || x.is_scaled != y.is_scaled)) return std::nullopt;
  Response out = x.factor != 0 ? x : y;
  const auto when = [&](bool holds, int factor) {
    return holds ? std::optional(Response{factor, out.is_scaled, out.along}) : std::nullopt;
  };
  switch (op.getKind()) {
    case convert:
      return when(IsFloat(ElementTypeOf(op)), out.factor);
    case abs:
      return when(out.is_scaled, out.factor);
    case exp:
    case log:
      out.is_scaled = !out.is_scaled;
      return when(out.is_scaled == (op.getKind() == exp), out.factor);
    case add:
      return when(!out.is_scaled, x.factor + y.factor);
    case sub:
      return when(!out.is_scaled, x.factor - y.factor);
    case mul:
      return when(out.is_scaled, x.factor + y.factor);
    case div:
      return when(out.is_scaled, x.factor - y.factor);
    case select:  // A mask puts in what no shift changes
      return when(x.factor == y.factor || IsSplatOf(op.getOperand(x.factor != 0 ? 2 : 1),
                                                    [&](const llvm::APFloat& number) {
                                                      return out.is_scaled ? number.isZero() : number.isInfinity();
                                                    }),
                  out.factor);
    default:
      return std::nullopt;
  }
}

std::optional<Response> Through(Operation* op, const llvm::DenseMap<Value, Response>& known) {
  if (auto map = mlir::dyn_cast<hlo::MapOp>(op))
    return ThroughMap(map, known.lookup(op->getOperand(map.getKind() == Kind::select)),
                      known.lookup(op->getOperands().back()));
  if (op->getNumResults() != 1 || !known.contains(op->getOperand(0))) return std::nullopt;
  const Response input = known.at(op->getOperand(0));
  Response out{input.factor, input.is_scaled};
  if (auto view = mlir::dyn_cast<hlo::ViewOp>(op)) {
    for (auto [dim, step, size] : llvm::zip(view.getDims(), view.getSteps(), ShapeOf(view))) {
      out.along.push_back(dim < 0 ? -1 : input.along[dim]);
      if (out.along.back() >= 0 && (step != 1 || size != ShapeOf(view.getInput())[dim])) return std::nullopt;
    }
    const bool keeps_all =
        llvm::all_of(input.along, [&](int64_t dim) { return dim < 0 || llvm::is_contained(out.along, dim); });
    return keeps_all ? std::optional(out) : std::nullopt;
  }
  auto sum = mlir::dyn_cast<hlo::ReduceOp>(op);
  auto add = sum ? sum.getCombiner().front().back().getOperand(0).getDefiningOp<hlo::MapOp>() : nullptr;
  if (!add || add.getKind() != Kind::add || !sum.getAnyOrder() || !input.is_scaled ||
      llvm::any_of(sum.getDims(), [&](int64_t dim) { return input.along[dim] >= 0; })) {
    return std::nullopt;
  }
  for (int64_t dim : OtherDims(std::ssize(input.along), sum.getDims())) out.along.push_back(input.along[dim]);
  return out;
}

bool Cancels(Value shift) {
  Response own{.factor = 1};
  for (auto [dim, size] : llvm::enumerate(ShapeOf(shift)))
    own.along.push_back(size == 1 ? -1 : static_cast<int64_t>(dim));
  llvm::DenseMap<Value, Response> known = {{shift, own}};
  llvm::SmallSetVector<Operation*, 8> pending(llvm::from_range, shift.getUsers());
  for (size_t followed = 0; !pending.empty() && followed < kMaxFollowed; ++followed) {
    if (llvm::any_of(pending, [&](Operation* op) { return op->getBlock() != shift.getParentBlock(); })) return false;
    Operation* op = *llvm::min_element(pending, [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); });
    pending.remove(op);
    const std::optional<Response> response = Through(op, known);
    if (!response) return false;
    if (response->factor == 0) continue;
    known[op->getResult(0)] = *response;
    pending.insert_range(op->getUsers());
  }
  return pending.empty();
}

}  // namespace

void MendSoftplus(Operation* root) {
  const auto operand_of = [](Value value, Kind kind) {
    auto map = value ? value.getDefiningOp<hlo::MapOp>() : nullptr;
    return map && map.getKind() == kind ? map.getOperand(0) : Value();
  };
  root->walk([&](hlo::MapOp op) {
    Value gap = op;
    for (Kind kind : {Kind::log1p, Kind::exp, Kind::neg, Kind::abs}) gap = operand_of(gap, kind);
    if (!gap || !IsFloat(ElementTypeOf(gap))) return;
    Explain(op, [&](const Term& value) {
      return Select(Term(value.emitter(), gap) == 0, Square({value.emitter(), gap}) / 8, value);
    });
  });
}

void HoldShiftsFixed(Operation* root) {
  llvm::SetVector<Value> shifts;
  root->walk([&](hlo::MapOp op) {
    auto difference = op.getKind() == Kind::exp ? op.getOperand(0).getDefiningOp<hlo::MapOp>() : nullptr;
    if (!difference || difference.getKind() != Kind::sub) return;
    Value shift = difference.getOperand(1);
    while (auto view = shift.getDefiningOp<hlo::ViewOp>()) shift = view.getInput();
    if (shift.getDefiningOp() && IsFloat(ElementTypeOf(shift))) shifts.insert(shift);
  });
  shifts.remove_if([](Value shift) { return !Cancels(shift); });
  for (Value shift : shifts) Explain(shift, [](const Term& value) { return value.Like(0); });
}

}  // namespace ferry::differentiate
