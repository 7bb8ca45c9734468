// Rules for gathers, scatters and sorts.

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/sizes/sized_op.h"

namespace ferry::lowering {
namespace {

// For each index, as an i64, the last start at which its window fits.
Term LastStarts(SizedOp& s, const Padded& indices, int64_t vector_dim, const std::vector<Size>& lasts) {
  Values scalars;
  for (const Size& last : lasts) scalars.push_back(s.sizes.Emit(s.b, last));
  const ArrayRef<int64_t> shape = ShapeOf(indices.value);
  return {s.b, scalars.size() == 1 ? s.b.Expand(scalars[0], shape)
                                   : s.b.Broadcast(s.b.Stack(scalars, 0), shape, vector_dim)};
}

// The ordinary rule reads the type of the indices from the op.
auto WithWideIndices(int operand) {
  return [operand](mlir::OperationState& state) {
    Value indices = state.operands[operand];
    indices.setType(TypeOf(indices).clone(mlir::IntegerType::get(indices.getContext(), 64)));
  };
}

SizedResults GatherWith(SizedOp& s, stablehlo::GatherDimensionNumbersAttr numbers, const std::vector<Size>& slice) {
  Padded &input = s.operands[0], &indices = s.operands[1];
  for (auto [own, other] : llvm::zip(numbers.getOperandBatchingDims(), numbers.getStartIndicesBatchingDims()))
    s.Match({{&input, own}, {&indices, other}});
  Extents window(slice.begin(), slice.end());
  for (const int64_t dim : OtherDims(std::ssize(slice), numbers.getOperandBatchingDims())) {
    if (slice[dim] == input.extents[dim].total() && !llvm::is_contained(numbers.getStartIndexMap(), dim)) {
      window[dim] = input.extents[dim];
    } else {
      s.Compact(input, dim);
      s.Require(s.sizes.Apply(Kind::le, {slice[dim], input.extents[dim].total()}),
                "takes more elements than there are");
    }
  }
  // A window of its bound's size has to fit wherever the real one does.
  Dims roomy(ShapeOf(input.value));
  const Dims bounds = s.BoundsOf(window), zeros(roomy.size(), 0);
  std::vector<Size> lasts;
  for (const int64_t dim : numbers.getStartIndexMap()) {
    lasts.push_back(input.extents[dim].total() - slice[dim]);
    roomy[dim] = std::max(roomy[dim], s.sizes.BoundOf(lasts.back()) + bounds[dim]);
  }
  for (auto [size, bound] : llvm::zip(roomy, bounds)) size = std::max(size, bound);
  input.value = s.b.Pad(s.OnlyInside(input), s.b.Zeros({}, ElementTypeOf(input.value)), roomy, zeros, zeros);
  Term starts = Term(s.b, indices.value).To(s.b.Int(64));
  if (llvm::any_of(lasts, [](const Size& last) { return !last.constant(); }))
    starts = Min(starts, LastStarts(s, indices, numbers.getIndexVectorDim(), lasts));
  indices.value = starts;
  if (s.operands.size() > 2) s.SetList(2, bounds);

  Extents extents = Without(indices.extents, numbers.getIndexVectorDim());
  for (auto [place, extent] : llvm::zip(
           numbers.getOffsetDims(), Without(window, numbers.getCollapsedSliceDims(), numbers.getOperandBatchingDims())))
    extents.insert(extents.begin() + place, extent);
  return s.Give(extents, WithWideIndices(1));
}

SizedResults Gather(SizedOp& s) {
  auto op = mlir::cast<stablehlo::GatherOp>(s.op);
  std::vector<Size> slice(op.getSliceSizes().begin(), op.getSliceSizes().end());
  // Where its result stays dynamic, the slice has the bound's size.
  const auto numbers = op.getDimensionNumbers();
  for (auto [place, dim] :
       llvm::zip(numbers.getOffsetDims(),
                 OtherDims(std::ssize(slice), numbers.getCollapsedSliceDims(), numbers.getOperandBatchingDims()))) {
    if (op.getType().isDynamicDim(place))
      slice[dim] = s.sizes.Apply(Kind::min, {slice[dim], s.operands[0].extents[dim].total()});
  }
  return GatherWith(s, numbers, slice);
}

SizedResults DynamicGather(SizedOp& s) {
  return GatherWith(s, mlir::cast<stablehlo::DynamicGatherOp>(s.op).getDimensionNumbers(), s.List(2));
}

// An update in the padding gets an index that is out of range, and so is dropped.
SizedResults Scatter(SizedOp& s) {
  const auto numbers = mlir::cast<stablehlo::ScatterOp>(s.op).getScatterDimensionNumbers();
  const int count = s.op->getNumResults();
  const llvm::MutableArrayRef<Padded> inputs = llvm::MutableArrayRef(s.operands).take_front(count),
                                      updates = llvm::MutableArrayRef(s.operands).take_back(count);
  Padded& indices = s.operands[count];
  const int64_t rank = RankOf(inputs[0].value);
  using Group = llvm::SmallVector<std::pair<Padded*, int64_t>>;
  const auto add = [](Group& group, llvm::MutableArrayRef<Padded> arrays, int64_t dim) {
    for (Padded& array : arrays) group.emplace_back(&array, dim);
  };
  const Dims index_dims = OtherDims(RankOf(indices.value), numbers.getIndexVectorDim());
  for (auto [dim, update_dim] :
       llvm::zip(index_dims, OtherDims(RankOf(updates[0].value), numbers.getUpdateWindowDims()))) {
    Group group = {{&indices, dim}};
    add(group, updates, update_dim);
    for (auto [own, other] : llvm::zip(numbers.getInputBatchingDims(), numbers.getScatterIndicesBatchingDims())) {
      if (other == dim) add(group, inputs, own);
    }
    s.Match(group);
  }
  std::vector<Size> window(rank, 1);
  Dims whole;
  for (auto [update_dim, dim] :
       llvm::zip(numbers.getUpdateWindowDims(),
                 OtherDims(rank, numbers.getInsertedWindowDims(), numbers.getInputBatchingDims()))) {
    window[dim] = updates[0].extents[update_dim].total();
    if (window[dim].constant()) continue;
    if (window[dim] != inputs[0].extents[dim].total()) return s.Refuse();
    Group group;
    add(group, updates, update_dim);
    add(group, inputs, dim);
    s.Match(group);
    whole.push_back(dim);
  }
  for (const int64_t dim : OtherDims(rank, whole, numbers.getInputBatchingDims())) {
    for (Padded& input : inputs) s.Compact(input, dim);
  }
  std::vector<Size> lasts;
  for (const int64_t dim : numbers.getScatterDimsToOperandDims())
    lasts.push_back(inputs[0].extents[dim].total() - window[dim]);
  if (lasts.empty()) return s.Refuse();
  const Term starts = Term(s.b, indices.value).To(s.b.Int(64));
  indices.value = Select(starts <= LastStarts(s, indices, numbers.getIndexVectorDim(), lasts), starts, -1);
  indices.value = s.Fill(indices, index_dims, s.b.Index(-1));
  Extents extents = inputs[0].extents;
  for (Padded& array : llvm::concat<Padded>(inputs, updates)) array.value = s.OnlyInside(array);
  return s.Give(extents, WithWideIndices(count));
}

// The padding is sorted too, with each element's place, and then moved to the end.
SizedResults Sort(SizedOp& s) {
  s.MatchAll(s.operands);
  const int64_t rank = RankOf(s.operands[0].value),
                dim = (static_cast<int64_t>(mlir::cast<stablehlo::SortOp>(s.op).getDimension()) + rank) % rank;
  for (Padded& array : s.operands) {
    s.Compact(array, dim);
    array.value = s.Fill(array, Sequence(rank), s.b.Index(0));
  }
  Extents extents = s.operands[0].extents;
  if (extents[dim].is_static()) return s.Give(extents);

  const Value places = s.b.Iota(s.BoundsOf(extents), s.b.Int(32), dim);
  s.operands.push_back({places, extents});
  SizedResults sorted = s.Give(extents, [&](mlir::OperationState& state) {
    state.types.push_back(places.getType());
    for (int side = 0; side < 2; ++side) state.regions[0]->addArgument(TypeOf(places).clone(Dims()), state.location);
  });
  if (mlir::failed(sorted)) return mlir::failure();
  const Term size(s.b, s.b.Expand(s.sizes.Emit(s.b, extents[dim].total()).To(s.b.Int(32)), ShapeOf(places)));
  const Value keys = s.b.MoveDim((Term(s.b, sorted->back().value) >= size).To(s.b.Int(32)), dim, rank - 1);
  const Value order =
      s.b.MoveDim(s.b.Create<hlo::ArgsortOp>(keys.getType(), keys, /*descending=*/false), rank - 1, dim);
  sorted->pop_back();
  for (Padded& array : *sorted) array.value = s.b.TakeAlong(array.value, order, dim);
  return sorted;
}

// Among equals the first wins, so the padding never does.
SizedResults TopK(SizedOp& s) {
  Padded& input = s.operands[0];
  const Type element = ElementTypeOf(input.value);
  const int64_t last = RankOf(input.value) - 1;
  if (last < 0 || !element.isIntOrFloat() || s.op->getNumResults() != 2) return s.Refuse();
  s.Compact(input, last);
  const bool is_signed = element.isSignlessInteger() && !element.isInteger(1);
  const Value least = IsFloat(element)
                          ? s.b.Full({}, element, -kInfinity)
                          : s.b.FullInt({}, element, is_signed ? llvm::minIntN(element.getIntOrFloatBitWidth()) : 0);
  input.value = s.Fill(input, Sequence(last + 1), least);
  const bool takes_count = s.operands.size() > 1 && RankOf(s.operands[1].value) == 0;
  const Size count = takes_count ? s.List(1)[0] : ShapeOf(s.op->getResult(0)).back();
  if (count == mlir::ShapedType::kDynamic) return s.Refuse();
  if (takes_count) s.SetList(1, s.sizes.BoundOf(count));
  s.Require(s.sizes.Apply(Kind::le, {count, input.extents[last].total()}), "takes more elements than there are");
  Extents extents = input.extents;
  extents[last] = count;
  return s.Give(extents);
}

}  // namespace

void AddSizedIndexingRules(SizedRules& rules) {
  rules.insert({{"stablehlo.gather", Gather},
                {"stablehlo.dynamic_gather", DynamicGather},
                {"stablehlo.scatter", Scatter},
                {"stablehlo.sort", Sort},
                {"chlo.top_k", TopK},
                {"mhlo.topk", TopK},
                {"stablehlo.dynamic_top_k", TopK}});
}

}  // namespace ferry::lowering
