// Rules for constants, and for the ops that move data in a pattern known at compile time.

#include <algorithm>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/ops/rules.h"

namespace ferry::lowering {
namespace {

Lowered LowerConstant(Legalizer& b, Operation* op) {
  const auto dense = op->getAttrOfType<mlir::DenseIntOrFPElementsAttr>("value");
  if (!dense) return b.Error() << "is supported only with dense values";
  return Values{b.Bitcast(b.Constant(dense), b.ResultElement())};
}

Value LowerIota(Legalizer& b, stablehlo::IotaOp op) {
  return b.Iota(b.ResultShape(), b.ResultElement(), op.getIotaDimension());
}

Lowered LowerDynamicIota(Legalizer& b, stablehlo::DynamicIotaOp op) {
  const FailureOr<Dims> shape = b.GetShape(op.getOutputShape());
  if (mlir::failed(shape)) return mlir::failure();
  return Values{b.Iota(*shape, b.ResultElement(), op.getIotaDimension())};
}

Value LowerBroadcastInDim(Legalizer& b, stablehlo::BroadcastInDimOp op) {
  return b.Broadcast(b.Get(op.getOperand()), b.ResultShape(), op.getBroadcastDimensions());
}

Lowered LowerDynamicBroadcastInDim(Legalizer& b, stablehlo::DynamicBroadcastInDimOp op) {
  const FailureOr<Dims> shape = b.GetShape(op.getOutputDimensions());
  if (mlir::failed(shape)) return mlir::failure();
  const Value input = b.Get(op.getOperand());
  for (auto [size, place] : llvm::zip(ShapeOf(input), op.getBroadcastDimensions())) {
    if (size != 1 && size != (*shape)[place]) {
      return b.Error() << "cannot stretch a dimension of size " << size << " to " << (*shape)[place];
    }
  }
  return Values{b.Broadcast(input, *shape, op.getBroadcastDimensions())};
}

Value LowerBroadcast(Legalizer& b, stablehlo::BroadcastOp op) {
  const Value input = b.Get(op.getOperand());
  Dims shape(op.getBroadcastSizes());
  llvm::append_range(shape, ShapeOf(input));
  const Dims dims = Sequence(std::ssize(shape));
  return b.Broadcast(input, shape, ArrayRef(dims).take_back(RankOf(input)));
}

Value LowerReshape(Legalizer& b, stablehlo::ReshapeOp op) { return b.Reshape(b.Get(op.getOperand()), b.ResultShape()); }

Lowered LowerDynamicReshape(Legalizer& b, stablehlo::DynamicReshapeOp op) {
  const FailureOr<Dims> shape = b.GetShape(op.getOutputShape());
  if (mlir::failed(shape)) return mlir::failure();
  const Value input = b.Get(op.getOperand()), result = b.Reshape(input, *shape);
  if (SizeOf(input) != SizeOf(result))
    return b.Error() << "cannot turn " << TypeOf(input) << " into " << TypeOf(result);
  return Values{result};
}

Value LowerTranspose(Legalizer& b, stablehlo::TransposeOp op) {
  return b.Transpose(b.Get(op.getOperand()), op.getPermutation());
}

Value LowerReverse(Legalizer& b, stablehlo::ReverseOp op) {
  return b.Reverse(b.Get(op.getOperand()), op.getDimensions());
}

Value LowerConcatenate(Legalizer& b, stablehlo::ConcatenateOp op) {
  return b.Concatenate(b.GetAll(op.getInputs()), op.getDimension());
}

Value LowerSlice(Legalizer& b, stablehlo::SliceOp op) {
  Dims shape;
  for (auto [start, limit, stride] : llvm::zip(op.getStartIndices(), op.getLimitIndices(), op.getStrides())) {
    shape.push_back(llvm::divideCeilSigned(limit - start, stride));
  }
  return b.StridedSlice(b.Get(op.getOperand()), shape, op.getStartIndices(), op.getStrides());
}

Lowered Pad(Legalizer& b, Value input, Value fill, ArrayRef<int64_t> lows, ArrayRef<int64_t> highs,
            ArrayRef<int64_t> gaps) {
  Dims shape;
  for (auto [size, low, high, gap] : llvm::zip(ShapeOf(input), lows, highs, gaps)) {
    shape.push_back(low + size + std::max<int64_t>(size - 1, 0) * gap + high);
    if (gap < 0 || shape.back() < 0) return b.Error() << "has negative interior padding or a negative result size";
  }
  return Values{b.Pad(input, fill, shape, lows, gaps)};
}

Lowered LowerPad(Legalizer& b, stablehlo::PadOp op) {
  return Pad(b, b.Get(op.getOperand()), b.Get(op.getPaddingValue()), op.getEdgePaddingLow(), op.getEdgePaddingHigh(),
             op.getInteriorPadding());
}

Lowered LowerDynamicPad(Legalizer& b, stablehlo::DynamicPadOp op) {
  llvm::SmallVector<Dims, 3> lists;
  for (Value operand : op->getOperands().drop_front(2)) {
    FailureOr<Dims> list = b.GetKnown(operand);
    if (mlir::failed(list)) return mlir::failure();
    lists.push_back(*list);
  }
  return Pad(b, b.Get(op.getOperand()), b.Get(op.getPaddingValue()), lists[0], lists[1], lists[2]);
}

Value LowerGetDimensionSize(Legalizer& b, stablehlo::GetDimensionSizeOp op) {
  return b.Index(ShapeOf(b.Get(op.getOperand()))[op.getDimension()]);
}

Lowered LowerSetDimensionSize(Legalizer& b, stablehlo::SetDimensionSizeOp op) {
  const FailureOr<Dims> size = b.GetShape(op.getSize());
  if (mlir::failed(size)) return mlir::failure();
  const Value input = b.Get(op.getOperand());
  if (size->front() > ShapeOf(input)[op.getDimension()]) return b.Error() << "cannot make a dimension larger";
  return Values{b.Slice(input, op.getDimension(), 0, size->front())};
}

}  // namespace

void AddMovementRules(RuleTable& rules) {
  for (const char* name : {"stablehlo.constant", "chlo.constant"}) rules.Add(name, LowerConstant);
  rules.Add(LowerIota, Quantized::kAsFloats);
  rules.Add(LowerDynamicIota, Quantized::kAsFloats);
  rules.Add(LowerBroadcastInDim);
  rules.Add(LowerDynamicBroadcastInDim);
  rules.Add(LowerBroadcast);
  rules.Add(LowerReshape);
  rules.Add(LowerDynamicReshape);
  rules.Add(LowerTranspose);
  rules.Add(LowerReverse);
  rules.Add(LowerConcatenate);
  rules.Add(LowerSlice);
  rules.Add(LowerPad);
  rules.Add(LowerDynamicPad);
  rules.Add(LowerGetDimensionSize);
  rules.Add(LowerSetDimensionSize);
}

}  // namespace ferry::lowering
