// Rules for the ops that read or write at positions known only at run time.

#include <mlir/IR/TypeUtilities.h>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/ops/rules.h"

namespace ferry::lowering {
namespace {

Indexing SliceIndexing(ValueRange starts) { return {starts, Sequence(starts.size()), Sequence(starts.size())}; }

Value LowerDynamicSlice(Legalizer& b, stablehlo::DynamicSliceOp op) {
  return b.Gather(b.Get(op.getOperand()), op.getSliceSizes(), SliceIndexing(b.GetAll(op.getStartIndices())));
}

Value LowerDynamicUpdateSlice(Legalizer& b, stablehlo::DynamicUpdateSliceOp op) {
  return b.Overwrite(b.Get(op.getOperand()), b.Get(op.getUpdate()), SliceIndexing(b.GetAll(op.getStartIndices())));
}

// JAX slices a polymorphic array at a run-time position with limits of `starts + sizes`.
FailureOr<Dims> SliceExtents(Legalizer& b, stablehlo::RealDynamicSliceOp op) {
  auto sum = op.getLimitIndices().getDefiningOp<stablehlo::AddOp>();
  if (sum && sum.getLhs() == op.getStartIndices()) return b.GetKnown(sum.getRhs());
  if (sum && sum.getRhs() == op.getStartIndices()) return b.GetKnown(sum.getLhs());
  const FailureOr<Dims> starts = b.GetKnown(op.getStartIndices());
  if (mlir::failed(starts)) return mlir::failure();
  FailureOr<Dims> extents = b.GetKnown(op.getLimitIndices());
  if (mlir::failed(extents)) return mlir::failure();
  for (auto [extent, start] : llvm::zip(*extents, *starts)) extent -= start;
  return extents;
}

Lowered LowerRealDynamicSlice(Legalizer& b, stablehlo::RealDynamicSliceOp op) {
  const FailureOr<Dims> extents = SliceExtents(b, op);
  if (mlir::failed(extents)) return mlir::failure();
  const FailureOr<Dims> strides = b.GetKnown(op.getStrides());
  if (mlir::failed(strides)) return mlir::failure();
  const Value input = b.Get(op.getOperand()), start_list = b.Get(op.getStartIndices());
  Dims shape;
  Values starts;
  for (auto [dim, size, extent, stride] : llvm::enumerate(ShapeOf(input), *extents, *strides)) {
    if (extent < 0 || extent > size || stride < 1)
      return b.Error() << "does not fit dimension " << dim << " of its input";
    shape.push_back(llvm::divideCeilSigned(extent, stride));
    starts.push_back(b.Pick(start_list, 0, dim));
  }
  return Values{
      b.StridedSlice(b.Gather(input, *extents, SliceIndexing(starts)), shape, Dims(shape.size(), 0), *strides)};
}

// What the dimension numbers of gather and scatter have in common. The window is gather's result or scatter's update.
struct DimensionNumbers {
  ArrayRef<int64_t> window_dims;
  ArrayRef<int64_t> collapsed_dims;
  ArrayRef<int64_t> input_batch_dims;
  ArrayRef<int64_t> index_batch_dims;
  ArrayRef<int64_t> start_dims;
  int64_t index_vector_dim;

  // The dimensions of the input that `window_dims` stand for.
  Dims SlicedDims(Value input) const { return OtherDims(RankOf(input), collapsed_dims, input_batch_dims); }
  // The dimensions of the indices that the window's other dimensions stand for.
  Dims IndexDims(Value indices) const { return OtherDims(RankOf(indices), index_vector_dim); }
};

Indexing MakeIndexing(Emitter& b, const DimensionNumbers& numbers, Value input, Value indices,
                      ArrayRef<int64_t> shape) {
  const int64_t rank = std::ssize(shape);
  Indexing indexing{.start_dims = Dims(numbers.start_dims), .dims = Dims(rank, -1)};
  for (auto [place, dim] : llvm::zip(numbers.window_dims, numbers.SlicedDims(input))) indexing.dims[place] = dim;

  Dims index_dims(rank, -1);
  bool varies = false;
  for (auto [place, dim] : llvm::zip(OtherDims(rank, numbers.window_dims), numbers.IndexDims(indices))) {
    index_dims[place] = dim;
    varies |= shape[place] != 1;
    for (auto [input_dim, index_dim] : llvm::zip(numbers.input_batch_dims, numbers.index_batch_dims)) {
      if (index_dim == dim) indexing.dims[place] = input_dim;
    }
  }
  for (int64_t component : Sequence(std::ssize(numbers.start_dims))) {
    Dims offsets(RankOf(indices), 0);
    if (numbers.index_vector_dim < RankOf(indices)) offsets[numbers.index_vector_dim] = component;
    indexing.starts.push_back(varies ? b.View(indices, shape, index_dims, Dims(rank, 1), offsets)
                                     : b.View(indices, {}, {}, {}, offsets));
  }
  return indexing;
}

Value Gather(Emitter& b, Value input, Value indices, const DimensionNumbers& numbers, ArrayRef<int64_t> sizes) {
  Dims shape;
  for (int64_t dim : numbers.IndexDims(indices)) shape.push_back(ShapeOf(indices)[dim]);
  for (auto [place, dim] : llvm::zip(numbers.window_dims, numbers.SlicedDims(input))) {
    shape.insert(shape.begin() + place, sizes[dim]);
  }
  return b.Gather(input, shape, MakeIndexing(b, numbers, input, indices, shape));
}

DimensionNumbers NumbersOf(stablehlo::GatherDimensionNumbersAttr numbers) {
  return {numbers.getOffsetDims(),          numbers.getCollapsedSliceDims(),
          numbers.getOperandBatchingDims(), numbers.getStartIndicesBatchingDims(),
          numbers.getStartIndexMap(),       numbers.getIndexVectorDim()};
}

Value LowerGather(Legalizer& b, stablehlo::GatherOp op) {
  return Gather(b, b.Get(op.getOperand()), b.Get(op.getStartIndices()), NumbersOf(op.getDimensionNumbers()),
                op.getSliceSizes());
}

Lowered LowerDynamicGather(Legalizer& b, stablehlo::DynamicGatherOp op) {
  const FailureOr<Dims> sizes = b.GetKnown(op.getSliceSizes());
  if (mlir::failed(sizes)) return mlir::failure();
  const Value input = b.Get(op.getOperand());
  for (auto [dim, size, limit] : llvm::enumerate(*sizes, ShapeOf(input))) {
    if (size < 0 || size > limit) return b.Error() << "takes " << size << " of " << limit << " in dimension " << dim;
  }
  return Values{Gather(b, input, b.Get(op.getStartIndices()), NumbersOf(op.getDimensionNumbers()), *sizes)};
}

Lowered LowerTorchIndexSelect(Legalizer& b, stablehlo::TorchIndexSelectOp op) {
  const Value input = b.Get(op.getOperand()), indices = b.Get(op.getIndex());
  const auto from_end = [](int64_t dim, Value array) { return dim < 0 ? dim + RankOf(array) : dim; };
  const int64_t dim = from_end(op.getDim(), input), batch = from_end(op.getBatchDims(), indices);
  if (batch < 0 || batch > dim || dim >= RankOf(input) || batch > RankOf(indices) ||
      ShapeOf(input).take_front(batch) != ShapeOf(indices).take_front(batch) || !ElementTypeOf(indices).isInteger()) {
    return b.Error() << "needs integer indices, and batch dimensions that match and come before `dim`";
  }
  const Dims batch_dims = Sequence(batch);
  Dims window_dims;
  for (int64_t other : OtherDims(RankOf(input), batch_dims, dim)) {
    window_dims.push_back(other < dim ? other : other - 1 + RankOf(indices) - batch);
  }
  return Values{
      Gather(b, input, indices, {window_dims, dim, batch_dims, batch_dims, dim, RankOf(indices)}, ShapeOf(input))};
}

Lowered LowerScatter(Legalizer& b, stablehlo::ScatterOp op) {
  const FailureOr<ScalarFunction> combiner = b.LowerScalarFunction(op.getUpdateComputation());
  if (mlir::failed(combiner)) return mlir::failure();
  Values inputs, updates;
  for (auto [input, update, result] : llvm::zip(op.getInputs(), op.getUpdates(), op->getResults())) {
    inputs.push_back(b.GetAs(input, mlir::getElementTypeOrSelf(result)));
    updates.push_back(b.GetAs(update, mlir::getElementTypeOrSelf(result)));
  }
  const stablehlo::ScatterDimensionNumbersAttr given = op.getScatterDimensionNumbers();
  const DimensionNumbers numbers{given.getUpdateWindowDims(),         given.getInsertedWindowDims(),
                                 given.getInputBatchingDims(),        given.getScatterIndicesBatchingDims(),
                                 given.getScatterDimsToOperandDims(), given.getIndexVectorDim()};
  const Indexing indexing = MakeIndexing(b, numbers, inputs[0], b.Get(op.getScatterIndices()), ShapeOf(updates[0]));

  // Updates can meet only along a dimension that does not map to one of the input's.
  bool may_collide = false;
  for (auto [dim, size] : llvm::zip(indexing.dims, ShapeOf(updates[0]))) may_collide |= dim == -1 && size > 1;
  return b.Scatter(inputs, updates, indexing, op.getUniqueIndices() || !may_collide, *combiner);
}

}  // namespace

void AddIndexingRules(RuleTable& rules) {
  rules.Add(LowerDynamicSlice);
  rules.Add(LowerDynamicUpdateSlice);
  rules.Add(LowerRealDynamicSlice);
  rules.Add(LowerGather);
  rules.Add(LowerDynamicGather);
  rules.Add(LowerTorchIndexSelect);
  rules.Add(LowerScatter);
}

}  // namespace ferry::lowering
