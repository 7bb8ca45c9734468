// Rules for the ops that make, read or rearrange shapes.

#include <llvm/Support/Regex.h>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/sizes/sized_op.h"

namespace ferry::lowering {
namespace {

SizedResults One(Padded result) { return std::vector<Padded>{std::move(result)}; }

std::vector<Size> Constants(ArrayRef<int64_t> integers) { return {integers.begin(), integers.end()}; }

SizedResults GetDimensionSize(SizedOp& s) {
  const Size size = s.operands[0].extents[mlir::cast<stablehlo::GetDimensionSizeOp>(s.op).getDimension()].total();
  return One({s.sizes.Emit(s.b, size).To(s.b.Int(32)), {}});
}

SizedResults SetDimensionSize(SizedOp& s) {
  const int64_t dim = mlir::cast<stablehlo::SetDimensionSizeOp>(s.op).getDimension();
  Padded& array = s.operands[0];
  s.Compact(array, dim);
  array.extents[dim] = s.sizes.Clamp(s.List(1)[0], ShapeOf(array.value)[dim]);
  return One(s.Fit(array.value, array.extents));
}

// Its message refers to the sizes as {0}, {1}, ... The runtime gives those of the inputs.
SizedResults ShapeAssertion(SizedOp& s) {
  auto format = s.op->getAttrOfType<mlir::StringAttr>("error_message");
  if (!format || s.operands.empty() || SizeOf(s.operands[0].value) != 1 ||
      !ElementTypeOf(s.operands[0].value).isInteger(1))
    return s.Refuse();
  std::string message = format.str();
  for (const llvm::Regex field(R"(\{[0-9]+})"); field.match(message);) message = field.sub("?", message);
  s.Require(s.List(0)[0], "says: " + message);
  return std::vector<Padded>();
}

SizedResults DynamicIota(SizedOp& s) { return s.Give(s.TakeShape(0)); }

SizedResults Broadcast(SizedOp& s, const std::vector<Size>& shape, ArrayRef<int64_t> placement) {
  Extents extents(shape.begin(), shape.end());
  for (auto [own, place] : llvm::zip(s.operands[0].extents, placement)) {
    if (own.total() == 1) continue;
    s.Require(s.sizes.Apply(Kind::eq, {own.total(), shape[place]}), "cannot stretch a dimension that is not 1");
    extents[place] = own;
  }
  return One({s.b.Broadcast(s.operands[0].value, s.BoundsOf(extents), placement), extents});
}

SizedResults DynamicBroadcastInDim(SizedOp& s) {
  return Broadcast(s, s.List(1), mlir::cast<stablehlo::DynamicBroadcastInDimOp>(s.op).getBroadcastDimensions());
}

// A dynamic size in the result's type is that of the operand.
SizedResults BroadcastInDim(SizedOp& s) {
  auto op = mlir::cast<stablehlo::BroadcastInDimOp>(s.op);
  std::vector<Size> shape = Constants(ShapeOf(op));
  for (auto [own, place] : llvm::zip(s.operands[0].extents, op.getBroadcastDimensions())) {
    if (op.getType().isDynamicDim(place)) shape[place] = own.total();
  }
  if (llvm::is_contained(shape, mlir::ShapedType::kDynamic)) return s.Refuse();
  return Broadcast(s, shape, op.getBroadcastDimensions());
}

Size ElementsOf(const Extents& extents) {
  Size count = 1;
  for (const Extent& extent : extents) count = count * extent.total();
  return count;
}

SizedResults ReshapeTo(SizedOp& s, std::vector<Size> shape) {
  // Exporters compute a size that data decides in ways that hide its bound.
  const int64_t most = SizeOf(s.operands[0].value);
  for (Size& size : shape) {
    if (!size.constant() && s.sizes.BoundOf(size) > most) size = s.sizes.Clamp(size, most);
  }
  const Size count = ElementsOf({shape.begin(), shape.end()});
  s.Require(s.sizes.Apply(Kind::eq, {ElementsOf(s.operands[0].extents), count}), "changes the number of elements");
  return One(s.Reshape(s.operands[0], shape));
}

SizedResults DynamicReshape(SizedOp& s) { return ReshapeTo(s, s.List(1)); }

SizedResults Reshape(SizedOp& s) {
  std::vector<Size> shape = Constants(ShapeOf(s.op->getResult(0)));
  const auto open = llvm::find(shape, mlir::ShapedType::kDynamic);
  if (open == shape.end()) return ReshapeTo(s, shape);
  *open = 1;
  if (llvm::is_contained(shape, mlir::ShapedType::kDynamic)) return s.Refuse();
  *open = s.sizes.Apply(Kind::div, {ElementsOf(s.operands[0].extents), ElementsOf({shape.begin(), shape.end()})});
  return ReshapeTo(s, shape);
}

SizedResults Transpose(SizedOp& s) {
  Extents extents;
  for (const int64_t dim : mlir::cast<stablehlo::TransposeOp>(s.op).getPermutation())
    extents.push_back(s.operands[0].extents[dim]);
  return s.Give(extents);
}

SizedResults Reverse(SizedOp& s) {
  Padded array = s.operands[0];
  for (const int64_t dim : mlir::cast<stablehlo::ReverseOp>(s.op).getDimensions()) {
    s.Compact(array, dim);
    const Size size = array.extents[dim].total();
    array.value = s.b.Reverse(s.OnlyInside(array), dim);
    array.extents[dim] = Size(ShapeOf(array.value)[dim]);
    array = s.Shift(array, dim, ShapeOf(array.value)[dim] - size, size);
  }
  return One(array);
}

SizedResults Concatenate(SizedOp& s) {
  const int64_t dim = mlir::cast<stablehlo::ConcatenateOp>(s.op).getDimension();
  Size total;
  for (Padded& piece : s.operands) {
    s.Compact(piece, dim);
    total = total + piece.extents[dim].total();
  }
  for (const int64_t other : OtherDims(RankOf(s.operands[0].value), dim))
    s.Match(llvm::map_to_vector(s.operands, [&](Padded& piece) { return std::pair(&piece, other); }));
  Extents extents = s.operands[0].extents;
  extents[dim] = total;
  if (llvm::all_of(llvm::drop_end(s.operands), [&](const Padded& piece) { return piece.extents[dim].is_static(); }))
    return s.Give(extents);

  Padded whole = s.Fit(s.operands[0].value, extents);
  Size start = s.operands[0].extents[dim].total();
  for (const Padded& piece : llvm::drop_begin(s.operands)) {
    whole.value = s.Overlay(whole, piece, dim, start);
    start = start + piece.extents[dim].total();
  }
  return One(whole);
}

SizedResults SliceOf(SizedOp& s, const std::vector<Size>& starts, const std::vector<Size>& lengths,
                     const std::vector<Size>& strides) {
  Padded array = s.operands[0];
  for (auto [dim, start, length, stride] : llvm::enumerate(starts, lengths, strides)) {
    const Size whole = array.extents[dim].total();
    if (stride.constant().value_or(0) < 1) return s.Refuse();
    if (length == whole && stride == 1) continue;
    s.Compact(array, dim);
    // A clamp would hide that the pieces of an array add up to it, so a loose bound is put up with.
    const Size size = s.sizes.BoundOf(length) > 2 * ShapeOf(array.value)[dim] ? s.sizes.Clamp(length, whole) : length;
    s.Require(s.sizes.Apply(Kind::le, {0, size}), "ends before it starts");
    s.Require(s.sizes.Apply(Kind::le, {size, whole}), "takes more elements than there are");
    array = s.Shift(array, dim, s.sizes.Clamp(start, whole - size), size);
    if (stride == 1) continue;
    Dims steps(starts.size(), 1);
    steps[dim] = *stride.constant();
    array.extents[dim] = s.sizes.Apply(Kind::div, {size + stride - 1, stride});
    array.value = s.b.StridedSlice(array.value, s.BoundsOf(array.extents), Dims(starts.size(), 0), steps);
  }
  return One(array);
}

// Where its result stays dynamic, the limit is for the bound.
SizedResults Slice(SizedOp& s) {
  auto op = mlir::cast<stablehlo::SliceOp>(s.op);
  std::vector<Size> lengths;
  for (auto [dim, start, limit, own] :
       llvm::enumerate(op.getStartIndices(), op.getLimitIndices(), s.operands[0].extents))
    lengths.push_back(op.getType().isDynamicDim(dim) ? s.sizes.Clamp(own.total() - start, limit - start)
                                                     : limit - start);
  return SliceOf(s, Constants(op.getStartIndices()), lengths, Constants(op.getStrides()));
}

SizedResults RealDynamicSlice(SizedOp& s) {
  std::vector<Size> starts = s.List(1), lengths = s.List(2);
  for (auto [length, start] : llvm::zip(lengths, starts)) length = length - start;
  return SliceOf(s, starts, lengths, s.List(3));
}

std::vector<Size> StartsFrom(SizedOp& s, int first) {
  std::vector<Size> starts;
  for (const int operand : llvm::seq<int>(first, s.operands.size())) starts.push_back(s.List(operand)[0]);
  return starts;
}

SizedResults DynamicSlice(SizedOp& s) {
  const std::vector<Size> lengths = Constants(mlir::cast<stablehlo::DynamicSliceOp>(s.op).getSliceSizes());
  return SliceOf(s, StartsFrom(s, 1), lengths, std::vector<Size>(lengths.size(), 1));
}

// Along a dimension in which the update's size changes, it is laid over what it replaces, which makes it static there.
SizedResults DynamicUpdateSlice(SizedOp& s) {
  Padded &array = s.operands[0], &update = s.operands[1];
  std::vector<Size> starts = StartsFrom(s, 2);
  Dims partial;
  for (auto [dim, start] : llvm::enumerate(starts)) {
    const Size whole = array.extents[dim].total(), size = update.extents[dim].total();
    s.Require(s.sizes.Apply(Kind::le, {size, whole}), "has an update that is larger than its operand");
    start = s.sizes.Clamp(start, whole - size);
    if (size == whole) s.Match({{&array, dim}, {&update, dim}});
    if (size == whole) continue;
    s.Compact(array, dim);
    s.Compact(update, dim);
    if (!size.constant()) partial.push_back(dim);
  }
  Indexing indexing = {.start_dims = OtherDims(std::ssize(starts), partial), .dims = Sequence(std::ssize(starts))};
  for (const int64_t dim : indexing.start_dims) indexing.starts.push_back(s.sizes.Emit(s.b, starts[dim]));
  Value covered;
  for (const int64_t dim : partial) {
    const Size end = starts[dim] + update.extents[dim].total();
    update = s.Shift(update, dim, 0 - starts[dim], array.extents[dim].total());
    const Term along =
        s.IsBelow(ShapeOf(update.value)[dim], 0, end) & ~s.IsBelow(ShapeOf(update.value)[dim], 0, starts[dim]);
    Dims shape = s.BoundsOf(update.extents);
    for (const int64_t other : partial) shape[other] = ShapeOf(array.value)[other];
    const Term repeated(s.b, s.b.Broadcast(along, shape, dim));
    covered = covered ? Value(Term(s.b, covered) & repeated) : repeated;
  }
  if (covered)
    update.value = s.b.Map(Kind::select, {covered, update.value, s.b.Gather(array.value, ShapeOf(covered), indexing)});
  Extents extents = array.extents;
  if (ShapeOf(update.value) == ShapeOf(array.value) && indexing.starts.empty()) return One({update.value, extents});
  if (llvm::any_of(llvm::zip(ShapeOf(update.value), ShapeOf(array.value)),
                   [](auto pair) { return std::get<0>(pair) > std::get<1>(pair); }))
    return s.Refuse();
  return One({s.b.Overwrite(s.OnlyInside(array), update.value, indexing), extents});
}

SizedResults PadWith(SizedOp& s, const std::vector<Size>& lows, const std::vector<Size>& highs,
                     const std::vector<Size>& gaps) {
  Padded array = s.operands[0];
  for (auto [dim, low, high, gap] : llvm::enumerate(lows, highs, gaps)) {
    if (gap.constant().value_or(-1) < 0) return s.Refuse();
    array = s.Pad(array, dim, s.operands[1].value, low, high, *gap.constant());
  }
  return One(array);
}

SizedResults Pad(SizedOp& s) {
  auto op = mlir::cast<stablehlo::PadOp>(s.op);
  return PadWith(s, Constants(op.getEdgePaddingLow()), Constants(op.getEdgePaddingHigh()),
                 Constants(op.getInteriorPadding()));
}

SizedResults DynamicPad(SizedOp& s) { return PadWith(s, s.List(2), s.List(3), s.List(4)); }

}  // namespace

void AddSizedMovementRules(SizedRules& rules) {
  rules.insert({{"stablehlo.get_dimension_size", GetDimensionSize},
                {"stablehlo.set_dimension_size", SetDimensionSize},
                {"shape_assertion", ShapeAssertion},
                {"stablehlo.dynamic_iota", DynamicIota},
                {"stablehlo.broadcast_in_dim", BroadcastInDim},
                {"stablehlo.dynamic_broadcast_in_dim", DynamicBroadcastInDim},
                {"stablehlo.reshape", Reshape},
                {"stablehlo.dynamic_reshape", DynamicReshape},
                {"stablehlo.transpose", Transpose},
                {"stablehlo.reverse", Reverse},
                {"stablehlo.concatenate", Concatenate},
                {"stablehlo.slice", Slice},
                {"stablehlo.real_dynamic_slice", RealDynamicSlice},
                {"stablehlo.dynamic_slice", DynamicSlice},
                {"stablehlo.dynamic_update_slice", DynamicUpdateSlice},
                {"stablehlo.pad", Pad},
                {"stablehlo.dynamic_pad", DynamicPad}});
}

}  // namespace ferry::lowering
