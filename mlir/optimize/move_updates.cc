// The rules of updates.h that are about where updates go: choices, transposes, slices, pads, concatenations and
// gathers.

#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/simplify.h"
#include "mlir/optimize/updates.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr int kMaxSlices = 4;  // of one array; each does all its updates again

Value IntegerLike(Value like, int64_t value, Builder& builder) {
  return BuildConstant(builder, TypeOf(like),
                       llvm::APInt(TypeOf(like).getElementTypeBitWidth(), value, /*isSigned=*/true));
}

// The same start in a type that has a -1, and with `clamps` moved into [0, limit].
Value SignedStart(Value start, int64_t limit, bool clamps, Builder& builder) {
  const bool is_signed = IsSigned(ElementTypeOf(start));
  if (!is_signed || !llvm::isIntN(TypeOf(start).getElementTypeBitWidth(), limit))
    start = builder.Convert(start, builder.op_builder().getI64Type());
  if (!clamps) return start;
  // An unsigned start that has become negative was past the end.
  const Value zero = IntegerLike(start, 0, builder), last = IntegerLike(start, limit, builder);
  return builder.Map(Kind::select, {builder.Map(Kind::lt, {start, zero}), is_signed ? zero : last,
                                    builder.Map(Kind::min, {start, last})});
}

// The same starts for a scatter that does not clamp.
llvm::SmallVector<Value> SignedStarts(ScatterOp op, Builder& builder) {
  const Dims limits = StartLimits(op.getInputs()[0], op.getUpdates()[0], op.getDims());
  llvm::SmallVector<Value> starts;
  for (auto [start, dim] : llvm::zip(op.getStarts(), op.getStartDims()))
    starts.push_back(SignedStart(start, limits[dim], op.getClamp(), builder));
  return starts;
}

// With starts from SignedStarts.
Value CloneAt(ScatterOp op, Value array, mlir::ValueRange starts, llvm::ArrayRef<int64_t> start_dims,
              Builder& builder) {
  ScatterOp moved = CloneOnto(op, array, builder);
  moved.getStartsMutable().assign(starts);
  moved.setStartDims(start_dims);
  moved.setClamp(false);
  return moved.getResult(0);
}

Value TransposeUpdates(const ViewMap& map, ViewOp op, Builder& builder) {
  const auto gains = [&](Value base) {
    auto view = base.getDefiningOp<ViewOp>();
    return base.getType() == op.getInput().getType() &&
           (view ? map.After(ViewMap::Of(view)).KeepsOrder() : SplatOf(base).has_value());
  };
  auto last = op.getInput().getDefiningOp<ScatterOp>();
  if (!last || UpdatesIn(op.getInput(), op, gains).empty()) return {};
  ViewMap kept = map;  // with the dimensions of size 1 that the view drops, but the scatter names
  Dims dims(last.getDims()), start_dims(last.getStartDims());
  for (int64_t& dim : llvm::concat<int64_t>(dims, start_dims)) {
    if (dim < 0) continue;
    if (!llvm::is_contained(kept.dims, dim)) {
      kept.dims.push_back(dim);
      kept.shape.push_back(1);
      kept.steps.push_back(1);
    }
    dim = llvm::find(kept.dims, dim) - kept.dims.begin();
  }
  ScatterOp moved = CloneOnto(last, BuildView(builder, last.getInputs()[0], kept), builder);
  moved.setDims(dims);
  moved.setStartDims(start_dims);
  return builder.Reshape(moved.getResult(0), map.shape);
}

// Applies the updates to `array`, whose element `j + offsets` stands for element j of the op's own. Along a dimension
// that `array` has less of, they must be one element thick.
Value ShiftOnto(ScatterOp op, Value array, llvm::ArrayRef<int64_t> offsets, Builder& builder) {
  const Dims limits = StartLimits(op.getInputs()[0], op.getUpdates()[0], op.getDims());
  const auto scalar = mlir::RankedTensorType::get({}, builder.op_builder().getI64Type());
  llvm::SmallVector<Value> starts = SignedStarts(op, builder);
  Dims start_dims(op.getStartDims());
  for (auto [dim, offset] : llvm::enumerate(offsets)) {
    if (ShapeOf(array)[dim] == ShapeOf(op.getResult(0))[dim]) continue;
    if (!llvm::is_contained(start_dims, dim)) {
      starts.push_back(BuildZeros(builder, scalar));
      start_dims.push_back(static_cast<int64_t>(dim));
    }
    Value& start = starts[llvm::find(start_dims, dim) - start_dims.begin()];
    start = builder.Convert(start, scalar.getElementType());
    // What was dropped must not land in a neighbour.
    const Value is_inside =
        builder.Map(Kind::bit_and, {builder.Map(Kind::le, {IntegerLike(start, 0, builder), start}),
                                    builder.Map(Kind::le, {start, IntegerLike(start, limits[dim], builder)})});
    const Value shifted = builder.Map(Kind::add, {start, IntegerLike(start, offset, builder)});
    start = builder.Map(Kind::select, {is_inside, shifted, IntegerLike(start, -1, builder)});
  }
  return CloneAt(op, array, starts, start_dims, builder);
}

Value ShiftOnto(const Updates& updates, Value array, llvm::ArrayRef<int64_t> offsets, Builder& builder) {
  for (ScatterOp update : updates) array = ShiftOnto(update, array, offsets, builder);
  return array;
}

// The updates that make `value` of a splat of `fill`, if they all have its shape. They are cheap to do again.
Updates UpdatesOfSplat(Value value, Operation* user, const llvm::APInt& fill) {
  const Updates updates = UpdatesIn(value, user, [&](Value base) { return SplatOf(base) == fill; }, /*may_share=*/true);
  const auto has_shape = [&](ScatterOp update) { return update.getResult(0).getType() == value.getType(); };
  return llvm::all_of(updates, has_shape) ? updates : Updates();
}

// What is under a chain of scatters, if that is a splat.
std::optional<llvm::APInt> SplatUnder(Value value) {
  for (int steps = 0; steps < kMaxUpdateSearch && value.getDefiningOp<ScatterOp>(); ++steps)
    value = value.getDefiningOp()->getOperand(0);
  return SplatOf(value);
}

Value SliceUpdates(const ViewMap& map, ViewOp op, Builder& builder) {
  const llvm::ArrayRef<int64_t> whole = ShapeOf(op.getInput());
  ViewMap plain = ViewMap::Identity(map.shape);
  plain.offsets = map.offsets;
  const auto fill = SplatUnder(op.getInput());
  if (!fill || whole.size() != map.shape.size()) return {};
  plain.Canonicalize();
  const Updates updates = UpdatesOfSplat(op.getInput(), op, *fill);
  const auto is_thin = [&](ScatterOp update) {
    return llvm::all_of(llvm::zip(update.getDims(), ShapeOf(update.getUpdates()[0])), [&](auto each) {
      const auto [dim, size] = each;
      return dim < 0 || size == 1 || map.shape[dim] == whole[dim];
    });
  };
  // A small slice is read faster than it is made, if the whole must be made anyway.
  const bool gains =
      kMaxSlices * SizeOf(op) >= SizeOf(op.getInput()) ||
      (!op.getInput().hasNUsesOrMore(kMaxSlices + 1) && llvm::all_of(op.getInput().getUsers(), llvm::IsaPred<ViewOp>));
  if (plain != map || !gains || updates.empty() || !llvm::all_of(updates, is_thin)) return {};
  const Dims offsets = llvm::map_to_vector<6>(map.offsets, std::negate());
  return ShiftOnto(updates, BuildConstant(builder, op.getType(), *fill), offsets, builder);
}

// The size of a window along each dimension of its array, if no two of its elements can meet, whatever their starts.
std::optional<Dims> SizesIfApart(Value window, llvm::ArrayRef<int64_t> dims, llvm::ArrayRef<int64_t> start_dims,
                                 int64_t rank) {
  Dims sizes(rank, 1);
  int64_t before = -1;
  for (auto [size, dim] : llvm::zip(ShapeOf(window), dims)) {
    if (size == 1) continue;
    if (dim <= std::exchange(before, dim) || llvm::is_contained(start_dims, dim)) return std::nullopt;
    sizes[dim] = size;
  }
  return sizes;
}

Value GatherLike(GatherOp op, Value input, Builder& builder) {
  return builder.Create<GatherOp>(TypeOf(input).clone(ShapeOf(op)), input, op.getStarts(), op.getStartDims(),
                                  op.getDims());
}

// A few elements of a loop's state can be read before it is updated in place, which a choice among them all cannot.
Value GatherBeforeChoice(GatherOp op, Builder& builder) {
  auto choice = op.getInput().getDefiningOp<MapOp>();
  if (!choice || choice.getKind() != Kind::select || SizeOf(op) > MaxUpdatesOf(choice) ||
      llvm::none_of(choice.getInputs(), IsUpdatedState) || llvm::none_of(choice.getInputs().drop_front(), IsZeros)) {
    return {};
  }
  return builder.Map(Kind::select, llvm::map_to_vector(choice.getInputs(), [&](Value input) {
                       const auto splat = SplatOf(input);
                       return splat ? BuildConstant(builder, TypeOf(input).clone(ShapeOf(op)), *splat)
                                    : GatherLike(op, input, builder);
                     }));
}

}  // namespace

// The other updates start outside the array, and so are dropped.
Value UpdateWhere(ScatterOp op, Value array, Value flags, bool wanted, Builder& builder) {
  const llvm::ArrayRef<int64_t> shape = ShapeOf(op.getUpdates()[0]);
  const auto varying = VaryingDims(flags);
  Value flag = varying && varying->none()
                   ? KeepDims(builder, flags, *varying)
                   : builder.Create<GatherOp>(TypeOf(flags).clone(shape), builder.Reshape(flags, ShapeOf(array)),
                                              op.getStarts(), op.getStartDims(), op.getDims());
  llvm::SmallVector<Value> starts = SignedStarts(op, builder);
  Dims start_dims(op.getStartDims());
  if (starts.empty()) {
    starts = {BuildZeros(builder, mlir::RankedTensorType::get({}, builder.op_builder().getI32Type()))};
    start_dims = {0};
  }
  Value& start = starts[0];
  if (RankOf(flag) != RankOf(start)) {
    Value& scalar = RankOf(flag) == 0 ? flag : start;
    scalar = BroadcastScalar(builder, scalar, shape);
  }
  const Value outside = IntegerLike(start, -1, builder);
  start = builder.Map(Kind::select, {flag, wanted ? start : outside, wanted ? outside : start});
  return CloneAt(op, array, starts, start_dims, builder);
}

Value FoldSelectIntoUpdates(MapOp select, Builder& builder) {
  for (const bool wanted : {true, false}) {
    Value array = select.getInputs()[wanted ? 2 : 1];
    const Value old = WithoutReshapes(array);
    const auto updates =
        UpdatesIn(select.getInputs()[wanted ? 1 : 2], select, [&](Value base) { return WithoutReshapes(base) == old; });
    if (updates.empty()) continue;
    for (ScatterOp update : updates)
      array = UpdateWhere(update, builder.Reshape(array, ShapeOf(update.getResult(0))), select.getInputs()[0], wanted,
                          builder);
    return builder.Reshape(array, ShapeOf(select));
  }
  return {};
}

Value FoldViewIntoUpdates(const ViewMap& map, ViewOp op, Builder& builder) {
  if (!map.Rearranges(ShapeOf(op.getInput()))) return SliceUpdates(map, op, builder);
  return map.KeepsOrder() ? Value() : TransposeUpdates(map, op, builder);
}

// An array that is updated only to be read need not exist, if element i of the gather can meet update i alone.
Value FoldGatherIntoUpdates(GatherOp op, Builder& builder) {
  if (const Value chosen = GatherBeforeChoice(op, builder)) return chosen;
  auto scatter = OwnedProducer<ScatterOp>(op.getInput(), op);
  if (!scatter || scatter.getStartDims() != op.getStartDims() ||
      !llvm::all_of(scatter->getUsers(), llvm::IsaPred<GatherOp>)) {
    return {};
  }
  const int64_t rank = RankOf(op.getInput());
  const auto sizes = SizesIfApart(op, op.getDims(), op.getStartDims(), rank);
  if (!sizes || sizes != SizesIfApart(scatter.getUpdates()[0], scatter.getDims(), op.getStartDims(), rank)) return {};

  const auto shaped = [&](Value value) {
    return SizeOf(value) == SizeOf(op) ? builder.Reshape(value, ShapeOf(op))
                                       : BroadcastScalar(builder, value, ShapeOf(op));
  };
  const auto wide = [&](Value start) { return shaped(builder.Convert(start, builder.op_builder().getI64Type())); };
  Value meets = BuildConstant(builder, op.getType().clone(builder.op_builder().getI1Type()), llvm::APInt(1, 1));
  for (auto [written, read, dim] : llvm::zip(SignedStarts(scatter, builder), op.getStarts(), op.getStartDims())) {
    const Value clamped = SignedStart(read, ShapeOf(op.getInput())[dim] - 1, /*clamps=*/true, builder);
    meets = builder.Map(Kind::bit_and, {meets, builder.Map(Kind::eq, {wide(written), wide(clamped)})});
  }
  const auto old =
      llvm::map_to_vector(scatter.getInputs(), [&](Value input) { return GatherLike(op, input, builder); });
  const unsigned number = mlir::cast<mlir::OpResult>(op.getInput()).getResultNumber();
  const Replacement updated =
      InlineCombiner(scatter.getCombiner(), old, llvm::map_to_vector(scatter.getUpdates(), shaped), builder);
  return builder.Map(Kind::select, {meets, updated[number], old[number]});
}

Value FoldPadIntoUpdates(PadOp op, Builder& builder) {
  const auto fill = SplatOf(op.getFill());
  if (!fill || llvm::any_of(op.getInterior(), std::identity())) return {};
  const Updates updates = UpdatesOfSplat(op.getInput(), op, *fill);
  return updates.empty() ? Value()
                         : ShiftOnto(updates, BuildConstant(builder, op.getType(), *fill), op.getLow(), builder);
}

Value FoldConcatenateIntoUpdates(ConcatenateOp op, Builder& builder) {
  const auto fill = SplatUnder(op.getInputs()[0]);
  if (!fill) return {};
  llvm::SmallVector<Updates> updates;
  for (Value piece : op.getInputs()) {
    if (updates.emplace_back(UpdatesOfSplat(piece, op, *fill)).empty() && SplatOf(piece) != fill) return {};
  }
  Value array = BuildConstant(builder, op.getType(), *fill);
  Dims offsets(RankOf(op), 0);
  for (auto [piece, own] : llvm::zip(op.getInputs(), updates)) {
    array = ShiftOnto(own, array, offsets, builder);
    offsets[op.getDim()] += ShapeOf(piece)[op.getDim()];
  }
  return array;
}

}  // namespace ferry::hlo
