// Simplifies data movement. It costs no pass over memory, but fewer and canonical ops show CSE what is equal, and
// leave simpler index expressions.

#include <llvm/ADT/TypeSwitch.h>

#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/simplify.h"
#include "mlir/optimize/updates.h"

namespace ferry::hlo {
namespace {

using llvm::ArrayRef;
using mlir::Operation;
using mlir::Value;

// How far a view or reshape looks up through elementwise ops for something that absorbs it.
constexpr int kLookThroughDepth = 8;
// Concatenations of more pieces are neither searched nor grown.
constexpr size_t kMaxPieces = 256;

// The operands of the tree of single-use maps that starts at `root`.
void CollectLeaves(MapOp root, int depth, llvm::SmallVectorImpl<Value>& leaves) {
  for (Value input : root.getInputs()) {
    if (auto map = OwnedProducer<MapOp>(input, root); map && depth > 1) {
      CollectLeaves(map, depth - 1, leaves);
    } else {
      leaves.push_back(input);
    }
  }
}

// An op that takes in a view keeps its own name and line, for profiles and errors.
Builder AtPlaceOf(Value value, Builder& builder) { return {builder.op_builder(), value.getLoc()}; }

// Moves the view or reshape `op` from the result of `map` to its operands, if one leaf of the tree gains by that and
// each of the others bears it.
Value MoveAbove(MapOp map, Operation* op, llvm::function_ref<bool(Value)> gains, llvm::function_ref<bool(Value)> bears,
                Builder& builder) {
  llvm::SmallVector<Value> leaves;
  CollectLeaves(map, kLookThroughDepth, leaves);
  if (llvm::none_of(leaves, gains) || !llvm::all_of(leaves, [&](Value leaf) { return bears(leaf) || gains(leaf); })) {
    return {};
  }
  mlir::RankedTensorType type = TypeOf(op->getResult(0));
  const auto inputs = llvm::map_to_vector(map.getInputs(), [&](Value input) -> Value {
    Operation* moved = builder.op_builder().clone(*op);
    moved->setOperand(0, input);
    moved->getResult(0).setType(type.clone(ElementTypeOf(input)));
    return moved->getResult(0);
  });
  return builder.Create<MapOp>(type, map.getKind(), inputs);
}

bool IsViewOrFormula(Value value) { return VaryingDims(value).has_value(); }

Value ViewOfMap(ViewOp op, const ViewMap& map, MapOp producer, Builder& builder) {
  const auto is_dot = [&](Value leaf) { return static_cast<bool>(OwnedProducer<DotOp>(leaf, op)); };
  if (map.Rearranges(ShapeOf(producer))) {
    if (map.KeepsOrder()) return {};
    const auto absorbs = [&](Value leaf) {
      auto view = leaf.getDefiningOp<ViewOp>();
      return view ? !ViewMap::Of(view).KeepsOrder() && map.After(ViewMap::Of(view)).KeepsOrder() : is_dot(leaf);
    };
    return MoveAbove(producer, op, absorbs, IsViewOrFormula, builder);
  }
  const auto parts = map.SplitOffSlice();
  const bool slices =
      parts && SizeOf(op) < SizeOf(producer) && mlir::ShapedType::getNumElements(parts->first.shape) == SizeOf(op);
  return slices ? MoveAbove(producer, op, is_dot, [](Value) { return true; }, builder) : Value();
}

Value ViewOfIota(const ViewMap& map, IotaOp iota, Builder& builder) {
  const int64_t dim = iota.getDim(), offset = map.offsets[dim];
  const int64_t readers = llvm::count(map.dims, dim);
  mlir::RankedTensorType type = iota.getType().clone(map.shape);
  if (readers == 0) {
    const Value index = BuildConstant(builder, type.clone(builder.op_builder().getI64Type()), llvm::APInt(64, offset));
    return builder.Convert(index, type.getElementType());
  }
  const int64_t r = llvm::find(map.dims, dim) - map.dims.begin();
  return readers == 1 && offset == 0 && map.steps[r] == 1 ? builder.Create<IotaOp>(type, r) : Value();
}

Value ViewOfConcatenate(ViewMap map, ConcatenateOp concatenate, Builder& builder) {
  if (concatenate.getInputs().size() > kMaxPieces) return {};
  const int64_t dim = concatenate.getDim();
  const auto [first, last] = map.RangeAlong(dim);
  int64_t start = 0;
  for (Value piece : concatenate.getInputs()) {
    const int64_t end = start + ShapeOf(piece)[dim];
    if (first >= start && last < end) {
      map.offsets[dim] -= start;
      return BuildView(builder, piece, map);
    }
    start = end;
  }
  return {};
}

Value ViewOfPad(const ViewMap& map, PadOp pad, Builder& builder) {
  ViewMap inner = map;
  bool inside = true;
  for (auto [dim, low, gap, size] : llvm::enumerate(pad.getLow(), pad.getInterior(), ShapeOf(pad.getInput()))) {
    const int64_t stride = gap + 1, high = low + (size - 1) * stride;
    const auto [first, last] = map.RangeAlong(dim);
    if (last < low || first > high) return BroadcastScalar(builder, pad.getFill(), map.shape);
    inside &= first >= low && last <= high && (map.offsets[dim] - low) % stride == 0;
    inner.offsets[dim] = (map.offsets[dim] - low) / stride;
    for (auto [along, step] : llvm::zip(inner.dims, inner.steps)) {
      if (along != static_cast<int64_t>(dim)) continue;
      inside &= step % stride == 0;
      step /= stride;
    }
  }
  return inside ? BuildView(builder, pad.getInput(), inner) : Value();
}

bool IsReshape(const ViewMap& map, ArrayRef<int64_t> from) { return map.Rearranges(from) && map.KeepsOrder(); }

// A reshape as a view, if it only adds and drops dimensions of size 1.
std::optional<ViewMap> AsView(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  ViewMap map = {Dims(to), Dims(to.size(), -1), Dims(to.size(), 1), Dims(from.size(), 0)};
  int64_t dim = 0;
  for (auto [r, size] : llvm::enumerate(to)) {
    if (size == 1) continue;
    while (from[dim] == 1) ++dim;
    if (from[dim] != size) return std::nullopt;
    map.dims[r] = dim++;
  }
  return map;
}

// A reshape turns runs of dimensions into runs of the same size. Runs along which the input does not change are left
// out, and broadcast afterwards.
Value ReshapeBeforeBroadcast(ReshapeOp op, const llvm::SmallBitVector& varying, Builder& builder) {
  const ArrayRef<int64_t> from = ShapeOf(op.getInput()), to = ShapeOf(op);
  llvm::SmallBitVector from_kept(from.size()), to_kept(to.size());
  Dims small_shape;
  for (size_t i = 0, j = 0; i < from.size();) {
    const size_t first_i = i, first_j = j;
    bool varies = false;
    int64_t from_size = 1, to_size = 1;
    do {
      varies |= varying[i];
      from_size *= from[i++];
      while (to_size < from_size) to_size *= to[j++];
    } while (from_size != to_size);
    if (!varies) continue;
    from_kept.set(first_i, i);
    to_kept.set(first_j, j);
    llvm::append_range(small_shape, to.slice(first_j, j - first_j));
  }
  if (mlir::ShapedType::getNumElements(small_shape) == SizeOf(op)) return {};
  return RestoreDims(builder, builder.Reshape(KeepDims(builder, op.getInput(), from_kept), small_shape), to, to_kept);
}

}  // namespace

Value Simplify(IotaOp op, Builder& builder) {
  return ShapeOf(op)[op.getDim()] == 1 ? BuildZeros(builder, op.getType()) : Value();
}

Value Simplify(ViewOp op, Builder& builder) {
  const Value input = op.getInput();
  const ViewMap written = ViewMap::Of(op);
  ViewMap map = written;
  map.Canonicalize();
  const bool reshapes = IsReshape(map, ShapeOf(input));
  if (map != written || input.getDefiningOp<ViewOp>() || (reshapes && input.getType() == op.getType())) {
    return BuildView(builder, input, map);
  }
  Builder at_input = AtPlaceOf(input, builder);
  if (auto producer = OwnedProducer<MapOp>(input, op)) return ViewOfMap(op, map, producer, at_input);
  if (auto dot = OwnedProducer<DotOp>(input, op)) return FoldViewIntoDot(map, dot, at_input);
  if (auto gather = OwnedProducer<GatherOp>(input, op)) return FoldViewIntoGather(map, gather, at_input);
  if (!input.getDefiningOp()) return {};
  return llvm::TypeSwitch<Operation*, Value>(input.getDefiningOp())
      .Case([&](IotaOp iota) { return ViewOfIota(map, iota, builder); })
      .Case([&](ConcatenateOp concatenate) { return ViewOfConcatenate(map, concatenate, builder); })
      .Case([&](ScatterOp) { return FoldViewIntoUpdates(map, op, at_input); })
      .Case([&](PadOp pad) { return ViewOfPad(map, pad, builder); })
      .Case([&](ReshapeOp reshape) { return reshapes ? builder.Reshape(reshape.getInput(), map.shape) : Value(); })
      .Default(Value());
}

Value Simplify(ReshapeOp op, Builder& builder) {
  const Value input = op.getInput();
  const ArrayRef<int64_t> shape = ShapeOf(op);
  if (auto inner = input.getDefiningOp<ReshapeOp>()) return builder.Reshape(inner.getInput(), shape);
  if (const auto map = AsView(ShapeOf(input), shape)) return BuildView(builder, input, *map);
  if (auto view = input.getDefiningOp<ViewOp>(); view && IsReshape(ViewMap::Of(view), ShapeOf(view.getInput()))) {
    return builder.Reshape(view.getInput(), shape);
  }
  if (const auto varying = VaryingDims(input)) return ReshapeBeforeBroadcast(op, *varying, builder);
  auto producer = OwnedProducer<MapOp>(input, op);
  const auto cancels = [&](Value leaf) {
    auto inner = leaf.getDefiningOp<ReshapeOp>();
    return inner && ShapeOf(inner.getInput()) == shape;
  };
  Builder at_input = AtPlaceOf(input, builder);
  return producer ? MoveAbove(producer, op, cancels, IsViewOrFormula, at_input) : Value();
}

Value Simplify(PadOp op, Builder& builder) {
  const Value input = op.getInput();
  if (input.getType() == op.getType()) return input;
  if (SizeOf(input) == 0) return BroadcastScalar(builder, op.getFill(), ShapeOf(op));
  auto inner = input.getDefiningOp<PadOp>();
  if (!inner || inner.getFill() != op.getFill()) return FoldPadIntoUpdates(op, builder);
  Dims low(op.getLow()), interior(op.getInterior());
  for (auto [start, gap, inner_start, inner_gap] : llvm::zip(low, interior, inner.getLow(), inner.getInterior())) {
    start += inner_start * (gap + 1);
    gap = (gap + 1) * (inner_gap + 1) - 1;
  }
  return builder.Create<PadOp>(op.getType(), inner.getInput(), op.getFill(), low, interior);
}

Value Simplify(ConcatenateOp op, Builder& builder) {
  llvm::SmallVector<Value> pieces;
  size_t count = op.getInputs().size();
  for (Value input : op.getInputs()) {
    auto inner = OwnedProducer<ConcatenateOp>(input, op);
    if (inner && inner.getDim() == op.getDim() && count + inner.getInputs().size() <= kMaxPieces) {
      count += inner.getInputs().size() - 1;
      llvm::append_range(pieces, inner.getInputs());
    } else if (SizeOf(input) > 0) {
      pieces.push_back(input);
    }
  }
  if (pieces.size() == 1) return pieces[0];
  return llvm::equal(pieces, op.getInputs()) ? FoldConcatenateIntoUpdates(op, builder)
                                             : builder.Create<ConcatenateOp>(op.getType(), pieces, op.getDim());
}

}  // namespace ferry::hlo
