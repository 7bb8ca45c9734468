#include "mlir/lowering/ops/decompress.h"

#include <mlir/IR/TypeUtilities.h>

namespace ferry::lowering {
namespace {

Dims WithDimAs(ArrayRef<int64_t> shape, int64_t dim, ArrayRef<int64_t> parts) {
  Dims result(shape.take_front(dim));
  llvm::append_range(result, parts);
  llvm::append_range(result, shape.drop_front(dim + 1));
  return result;
}

// Cuts `dim` into `parts`, and repeats along those of size 1 until they are `repeated`.
Value Repeat(Emitter& b, Value input, int64_t dim, ArrayRef<int64_t> parts, ArrayRef<int64_t> repeated) {
  const Dims shape = WithDimAs(ShapeOf(input), dim, repeated);
  return b.Broadcast(b.Reshape(input, WithDimAs(ShapeOf(input), dim, parts)), shape, Sequence(std::ssize(shape)));
}

// Gives each element of `shape` the entry of its block.
Value SpreadOverBlocks(Emitter& b, Value entries, stablehlo::TensorBlockScalingAttr scaling, ArrayRef<int64_t> shape) {
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    const auto [size, step, stride] =
        stablehlo::DotGeneralOp::getBlocks(scaling, dim, shape[dim], ShapeOf(entries)[dim]);
    // The runs of `woven` blocks take turns, and then the next group begins.
    const int64_t woven = stride / step, groups = llvm::divideCeilSigned(shape[dim], woven * size);
    const Value spread = Repeat(b, b.Slice(entries, dim, 0, groups * woven), dim, {groups, 1, woven, 1},
                                {groups, size / step, woven, step});
    entries = b.Slice(b.Reshape(spread, WithDimAs(ShapeOf(entries), dim, groups * woven * size)), dim, 0, shape[dim]);
  }
  return entries;
}

// Each stored element goes to its slot in a group whose members are `stride` apart.
Value InsertZeros(Emitter& b, Value stored, Value slots, stablehlo::TensorSparsityAttr sparsity) {
  const int64_t dim = sparsity.getDimension(), members = sparsity.getBlockSize(), stride = sparsity.getStride();
  const int64_t count = ShapeOf(stored)[dim];
  const auto in_groups = [&](Value array) {
    return Term(b, Repeat(b, array, dim, {count / stride, 1, stride}, {count / stride, members, stride}));
  };
  const Term slot = in_groups(slots).To(b.Int(32));
  const Term member(b, b.Iota(ShapeOf(slot), slot.element(), dim + 1));
  return b.Reshape(Select(slot == member, in_groups(stored), 0), WithDimAs(ShapeOf(stored), dim, count * members));
}

}  // namespace

llvm::SmallVector<Type> ElementsOfScales(stablehlo::DotGeneralOp op) {
  llvm::SmallVector<Type> elements;
  for (const stablehlo::TensorBlockScalingAttr scaling : {op.getScalingOf(0), op.getScalingOf(1)}) {
    if (!scaling) continue;
    for (const int64_t number : {scaling.getScaleIdx(), scaling.getZeroIdx().value_or(scaling.getScaleIdx())})
      elements.push_back(mlir::getElementTypeOrSelf(op->getOperand(number)));
  }
  return elements;
}

Value Decompress(Legalizer& b, stablehlo::DotGeneralOp op, unsigned factor, Value stored) {
  Term x(b, stored);
  if (const stablehlo::TensorBlockScalingAttr scaling = op.getScalingOf(factor); scaling && SizeOf(stored) > 0) {
    const auto spread = [&](int64_t number) {
      return Term(b, SpreadOverBlocks(b, b.GetAs(op->getOperand(number), x.element()), scaling, ShapeOf(stored)));
    };
    if (const std::optional<int64_t> zeros = scaling.getZeroIdx()) x = x - spread(*zeros);
    x = x * spread(scaling.getScaleIdx());
  }
  const stablehlo::TensorSparsityAttr sparsity = op.getSparsityOf(factor);
  return sparsity ? InsertZeros(b, x, b.Get(op->getOperand(sparsity.getIdx())), sparsity) : Value(x);
}

}  // namespace ferry::lowering
