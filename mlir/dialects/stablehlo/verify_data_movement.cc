// The verifiers of ops that move data, in their static and dynamic forms.

#include "mlir/dialects/stablehlo/checker.h"
#include "mlir/dialects/stablehlo/ops.h"

namespace ferry::stablehlo {
namespace {

using mlir::LogicalResult;
using mlir::Value;

PerAxisType PerAxisOf(Value value) { return mlir::dyn_cast<PerAxisType>(ElementOf(value)); }

int64_t CountElements(DimList shape) {
  if (llvm::is_contained(shape, kDynamic)) return kDynamic;
  uint64_t count = 1;
  for (const int64_t size : shape) count = llvm::SaturatingMultiply<uint64_t>(count, size);
  return std::min<uint64_t>(count, INT64_MAX);
}

// The element type stays, except that a quantized dimension may move, and one of size 1 be broadcast.
void CheckElementsKept(Checker& check, Value operand, Value result) {
  const PerAxisType from = PerAxisOf(operand);
  const PerAxisType to = PerAxisOf(result);
  if (!from || !to) return check.SameElements("C1", {operand, result});
  check.SameBaselines("C1", {operand, result});
  const bool broadcast = from.getScales().size() == 1;
  check.That(broadcast || from.getScales().size() == to.getScales().size(), "C1", "changes the number of scales");
  for (size_t i = 0; i < to.getScales().size() && !check.failed(); ++i) {
    check.That(to.getScales()[i] == from.getScales()[broadcast ? 0 : i] &&
                   to.getZeroPoints()[i] == from.getZeroPoints()[broadcast ? 0 : i],
               "C1", "changes the scale or zero point of slice {}", {i});
  }
}

void CheckBroadcast(Checker& check, Value operand, Value result, DimList dims, DimList shape) {
  CheckElementsKept(check, operand, result);
  check.Length("C2", "dims", dims, RankOf(operand));
  check.Dimensions("C3", "dims", dims, std::ssize(shape));
  check.Unique("C4", "dims", dims);
  if (check.failed()) return;
  for (auto [size, dim] : llvm::zip(ShapeOf(operand), dims)) {
    check.That(size == 1 || MayEqual(size, shape[dim]), "C5", "cannot broadcast a dimension of size {} to size {}",
               {size, shape[dim]});
  }
  if (const PerAxisType from = PerAxisOf(operand)) {
    const int64_t axis = dims[from.getQuantizedDimension()];
    check.That(PerAxisOf(result).getQuantizedDimension() == axis, "C6", "needs a result quantized along dimension {}",
               {axis});
  }
}

void CheckReshape(Checker& check, Value operand, Value result, DimList shape) {
  CheckElementsKept(check, operand, result);
  check.That(MayEqual(CountElements(ShapeOf(operand)), CountElements(shape)), "C2",
             "cannot make shape {} of shape {}: the numbers of elements differ", {shape, ShapeOf(operand)});
  if (check.failed() || !PerAxisOf(operand)) return;
  const int64_t from = PerAxisOf(operand).getQuantizedDimension();
  const int64_t to = PerAxisOf(result).getQuantizedDimension();
  check.That(MayEqual(ShapeOf(operand)[from], shape[to]) &&
                 MayEqual(CountElements(ShapeOf(operand).take_front(from)), CountElements(shape.take_front(to))),
             "C3", "mixes the quantized dimension with others");
}

LogicalResult VerifyPad(mlir::Operation* op, DimList lows, DimList highs, DimList interiors, bool may_be_unknown) {
  Checker check(op);
  Shape shape(ShapeOf(op->getOperand(0)));
  check.SameElements("C1", {op->getOperand(0), op->getOperand(1), op->getResult(0)});
  check.Length("C2", "low padding", lows, std::ssize(shape));
  check.Length("C2", "high padding", highs, std::ssize(shape));
  check.Length("C2", "interior padding", interiors, std::ssize(shape));
  for (auto [size, low, high, interior] : llvm::zip(shape, lows, highs, interiors)) {
    const bool is_unknown = may_be_unknown && llvm::is_contained({low, high, interior}, kDynamic);
    check.That(interior >= 0 || (is_unknown && interior == kDynamic), "C3", "has the negative interior padding {}",
               {interior});
    if (is_unknown) size = kDynamic;
    if (size == kDynamic) continue;
    size = check.PaddedSize(size, low, high, interior);
    check.That(size >= 0, "C4", "cuts off more than a dimension has");
  }
  check.ResultShape("C4", shape);
  return check.result();
}

void CheckStartIndices(Checker& check, Checker::Constraint count, Checker::Constraint types, mlir::ValueRange starts,
                       int64_t rank) {
  check.That(std::ssize(starts) == rank, count, "needs {} start indices, not {}", {rank, starts.size()});
  check.SameElements(types, starts);
}

// The sizes in an operand that has one for each dimension.
Shape SizePerDimension(Checker& check, Checker::Constraint constraint, Value operand, int64_t rank) {
  check.ShapeIs(constraint, "lists of sizes", operand, rank);
  return SizesIn(operand).value_or(Shape(rank, kDynamic));
}

}  // namespace

LogicalResult BroadcastOp::verify() {
  Checker check(*this);
  check.SameElements("", {getOperand(), getResult()});
  check.That(llvm::all_of(getBroadcastSizes(), [](int64_t size) { return size >= 0; }), "", "has the negative sizes {}",
             {getBroadcastSizes()});
  check.ResultShape("", Concat(getBroadcastSizes(), ShapeOf(getOperand())));
  return check.result();
}

LogicalResult BroadcastInDimOp::verify() {
  Checker check(*this);
  check.StaticResult(getResult());
  CheckBroadcast(check, getOperand(), getResult(), getBroadcastDimensions(), getType().getShape());
  return check.result();
}

LogicalResult DynamicBroadcastInDimOp::verify() {
  Checker check(*this);
  CheckBroadcast(check, getOperand(), getResult(), getBroadcastDimensions(), getType().getShape());
  check.ShapeOperand("C7", getOutputDimensions());
  if (check.failed()) return check.result();
  CheckBroadcast(check, getOperand(), getResult(), getBroadcastDimensions(), *SizesIn(getOutputDimensions()));
  const Shape known =
      Concat(getKnownExpandingDimensions().value_or(DimList()), getKnownNonexpandingDimensions().value_or(DimList()));
  check.Unique("C8", "its known dimensions", known);
  check.Dimensions("C9, C10", "its known dimensions", known, RankOf(getOperand()));
  return check.result();
}

LogicalResult ConcatenateOp::verify() {
  Checker check(*this);
  check.That(!getInputs().empty(), "C3", "needs at least one input");
  if (check.failed()) return check.result();
  const int64_t dim = getDimensionAttr().getInt();
  Shape shape(ShapeOf(getInputs()[0]));
  check.SameBaselines("C1", getInputs());
  check.Dimensions("C4", "dim", dim, std::ssize(shape));
  check.SameBaselines("C5", {getInputs()[0], getResult()});
  for (const Value input : getInputs().drop_front()) {
    const DimList other = ShapeOf(input);
    check.That(other.size() == shape.size() && MayEqual(Without(other, dim), Without(shape, dim)), "C2",
               "cannot join shapes {} and {} along dimension {}", {ShapeOf(getInputs()[0]), other, dim});
    if (check.failed()) break;
    const bool is_static = shape[dim] != kDynamic && other[dim] != kDynamic;
    const int64_t total = is_static ? check.PaddedSize(shape[dim], 0, other[dim], 0) : kDynamic;
    for (auto [size, other_size] : llvm::zip(shape, other)) size = std::max(size, other_size);
    shape[dim] = total;
  }
  check.ResultShape("C6", shape);
  return check.result();
}

LogicalResult DynamicSliceOp::verify() {
  Checker check(*this);
  check.SameElements("C1", {getOperand(), getResult()});
  check.Length("C2", "sizes", getSliceSizes(), RankOf(getOperand()));
  CheckStartIndices(check, "C2", "C3", getStartIndices(), RankOf(getOperand()));
  check.That(!llvm::is_contained(getSliceSizes(), kDynamic), "C4", "has a negative size");
  check.FitsIn("C4", "a slice", getSliceSizes(), ShapeOf(getOperand()));
  check.ResultShape("C5", getSliceSizes());
  return check.result();
}

LogicalResult DynamicUpdateSliceOp::verify() {
  Checker check(*this);
  check.TypesAre("C1", "its result", getType(), getOperand().getType());
  check.SameBaselines("C2", {getOperand(), getUpdate()});
  CheckStartIndices(check, "C4", "C5", getStartIndices(), RankOf(getOperand()));
  check.FitsIn("C3, C6", "an update", ShapeOf(getUpdate()), ShapeOf(getOperand()));
  return check.result();
}

LogicalResult PadOp::verify() {
  return VerifyPad(*this, getEdgePaddingLow(), getEdgePaddingHigh(), getInteriorPadding(), /*may_be_unknown=*/false);
}

LogicalResult DynamicPadOp::verify() {
  Checker check(*this);
  const Shape lows = SizePerDimension(check, "C2", getEdgePaddingLow(), RankOf(getOperand()));
  const Shape highs = SizePerDimension(check, "C2", getEdgePaddingHigh(), RankOf(getOperand()));
  const Shape interiors = SizePerDimension(check, "C2", getInteriorPadding(), RankOf(getOperand()));
  return check.failed() ? check.result() : VerifyPad(*this, lows, highs, interiors, /*may_be_unknown=*/true);
}

LogicalResult ReshapeOp::verify() {
  Checker check(*this);
  check.StaticResult(getResult());
  CheckReshape(check, getOperand(), getResult(), getType().getShape());
  return check.result();
}

LogicalResult DynamicReshapeOp::verify() {
  Checker check(*this);
  CheckReshape(check, getOperand(), getResult(), getType().getShape());
  check.ShapeOperand("C4", getOutputShape());
  if (!check.failed()) CheckReshape(check, getOperand(), getResult(), *SizesIn(getOutputShape()));
  return check.result();
}

LogicalResult ReverseOp::verify() {
  Checker check(*this);
  check.TypesAre("C1", "its result", getType(), getOperand().getType());
  check.Unique("C2", "dims", getDimensions());
  check.Dimensions("C3", "dims", getDimensions(), getType().getRank());
  return check.result();
}

LogicalResult SliceOp::verify() {
  Checker check(*this);
  Shape shape(ShapeOf(getOperand()));
  check.SameElements("C1", {getOperand(), getResult()});
  check.Length("C2", "start indices", getStartIndices(), std::ssize(shape));
  check.Length("C2", "limit indices", getLimitIndices(), std::ssize(shape));
  check.Length("C2", "strides", getStrides(), std::ssize(shape));
  check.Positive("C4", "strides", getStrides());
  for (auto [size, start, limit, stride] : llvm::zip(shape, getStartIndices(), getLimitIndices(), getStrides())) {
    check.That(0 <= start && start <= limit && (size == kDynamic || limit <= size), "C3",
               "cannot take {}:{} of a dimension of size {}", {start, limit, size});
    if (!check.failed()) size = llvm::divideCeilSigned(limit - start, stride);
  }
  check.ResultShape("C5", shape);
  return check.result();
}

LogicalResult RealDynamicSliceOp::verify() {
  Checker check(*this);
  check.SameElements("", {getOperand(), getResult()});
  for (const Value list : getOperands().drop_front()) SizePerDimension(check, "", list, RankOf(getOperand()));
  check.FitsIn("", "a slice", getType().getShape(), ShapeOf(getOperand()));
  return check.result();
}

LogicalResult TorchIndexSelectOp::verify() {
  Checker check(*this);
  const DimList operand = ShapeOf(getOperand());
  const DimList index = ShapeOf(getIndex());
  auto from_the_end = [](int64_t dim, DimList shape) { return dim < 0 ? dim + std::ssize(shape) : dim; };
  const int64_t dim = from_the_end(getDimAttr().getInt(), operand);
  const int64_t batch = from_the_end(getBatchDimsAttr().getInt(), index);
  check.SameElements("", {getOperand(), getResult()});
  check.That(IsOfKind(getIndex().getType(), kInteger), "", "needs integer indices, not {}", {getIndex().getType()});
  check.Dimensions("", "dim", dim, std::ssize(operand));
  check.That(batch >= 0 && batch <= std::min(dim, std::ssize(index)), "", "cannot have {} batch dimensions", {batch});
  if (check.failed()) return check.result();
  check.That(MayEqual(operand.take_front(batch), index.take_front(batch)), "",
             "has batch dimensions that differ between {} and {}", {operand, index});
  check.ResultShape("", Concat(Concat(operand.take_front(dim), index.drop_front(batch)), operand.drop_front(dim + 1)));
  return check.result();
}

LogicalResult TransposeOp::verify() {
  Checker check(*this);
  const DimList permutation = getPermutation();
  CheckElementsKept(check, getOperand(), getResult());
  check.Length("C2", "dims", permutation, RankOf(getOperand()));
  check.Dimensions("C2", "dims", permutation, RankOf(getOperand()));
  check.Unique("C2", "dims", permutation);
  if (check.failed()) return check.result();
  check.ResultShape("C3", Pick(ShapeOf(getOperand()), permutation));
  if (!check.failed() && PerAxisOf(getResult())) {
    check.That(
        permutation[PerAxisOf(getResult()).getQuantizedDimension()] == PerAxisOf(getOperand()).getQuantizedDimension(),
        "C4", "needs the quantized dimension to move with the data");
  }
  return check.result();
}

LogicalResult GetDimensionSizeOp::verify() {
  Checker check(*this);
  check.Dimensions("C1", "dim", getDimensionAttr().getInt(), RankOf(getOperand()));
  check.TypesAre("", "its result", getType(), ScalarOf(mlir::IntegerType::get(getContext(), 32)));
  return check.result();
}

LogicalResult SetDimensionSizeOp::verify() {
  Checker check(*this);
  Shape shape(ShapeOf(getOperand()));
  check.Dimensions("", "dim", getDimensionAttr().getInt(), std::ssize(shape));
  check.SameElements("", {getOperand(), getResult()});
  if (!check.failed()) shape[getDimension()] = kDynamic;
  check.ResultShape("", shape);
  return check.result();
}

}  // namespace ferry::stablehlo
