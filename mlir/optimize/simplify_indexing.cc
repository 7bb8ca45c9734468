// Simplifies gathers and scatters by what is known of their starts.

#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/core/progression.h"
#include "mlir/optimize/simplify.h"
#include "mlir/optimize/updates.h"

namespace ferry::hlo {
namespace {

using llvm::ArrayRef;
using mlir::Value;

// The value of a start after clamping, if that is known.
std::optional<int64_t> KnownStart(Value start, int64_t limit) {
  if (limit == 0) return 0;
  const auto splat = SplatOf(start);
  return splat ? std::optional(ClampStart(*splat, ElementTypeOf(start), limit)) : std::nullopt;
}

// If the start moves in even steps, and is never clamped or dropped.
std::optional<Progression> ProgressionWithin(Value start, int64_t limit) {
  const std::optional<Progression> even = ProgressionOf(start);
  if (!even) return std::nullopt;
  const auto [least, most] = even->RangeIn(ShapeOf(start));
  return least >= 0 && most <= limit ? even : std::nullopt;
}

// If each start is known, or is such a progression, as those of sliding windows do.
std::optional<ViewMap> AsView(GatherOp op, ArrayRef<int64_t> limits) {
  ViewMap map = {Dims(ShapeOf(op)), Dims(op.getDims()), Dims(RankOf(op), 1), Dims(limits.size(), 0)};
  map.Canonicalize();
  for (auto [start, dim] : llvm::zip(op.getStarts(), op.getStartDims())) {
    if (const std::optional<int64_t> known = KnownStart(start, limits[dim])) {
      map.offsets[dim] = *known;
      continue;
    }
    const std::optional<Progression> even = ProgressionWithin(start, limits[dim]);
    if (!even) return std::nullopt;
    map.offsets[dim] = even->first;
    for (auto [step, own_dim, own_step] : llvm::zip(even->steps, map.dims, map.steps)) {
      if (step == 0) continue;
      if (own_dim != -1) return std::nullopt;  // a diagonal
      own_dim = dim;
      own_step = step;
    }
  }
  return map;
}

struct Starts {
  llvm::SmallVector<Value> values;
  Dims dims;
};

// Leaves out the starts that are 0, and gives rank 0 to those that are the same for every element.
template <typename Op>
Starts SimplifyStarts(Op op, ArrayRef<int64_t> limits, bool clamps, Builder& builder) {
  Starts starts;
  for (auto [start, dim] : llvm::zip(op.getStarts(), op.getStartDims())) {
    const auto splat = SplatOf(start);
    if (clamps ? KnownStart(start, limits[dim]) == 0 : splat && splat->isZero()) continue;
    const auto varying = VaryingDims(start);
    const bool uniform = RankOf(start) > 0 && varying && varying->none();
    starts.values.push_back(uniform ? KeepDims(builder, start, *varying) : start);
    starts.dims.push_back(dim);
  }
  return starts;
}

llvm::SmallVector<Value> ReshapeStarts(mlir::ValueRange starts, ArrayRef<int64_t> shape, Builder& builder) {
  return llvm::map_to_vector(starts,
                             [&](Value start) { return RankOf(start) ? builder.Reshape(start, shape) : start; });
}

// The update of one row has a leading dimension of size 1, and a view that adds it.
Replacement DropUnitDimsOfUpdates(ScatterOp op, Builder& builder) {
  Dims shape, dims;
  for (auto [size, dim] : llvm::zip(ShapeOf(op.getUpdates()[0]), op.getDims())) {
    if (size == 1) continue;
    shape.push_back(size);
    dims.push_back(dim);
  }
  const auto updates = llvm::map_to_vector(op.getUpdates(), [&](Value v) { return builder.Reshape(v, shape); });
  const auto starts = ReshapeStarts(op.getStarts(), shape, builder);
  auto simpler = mlir::cast<ScatterOp>(builder.op_builder().clone(*op));
  simpler.getUpdatesMutable().assign(updates);
  simpler.getStartsMutable().assign(starts);
  simpler.setDims(dims);
  return Replacement(simpler.getResults());
}

// Updates whose places follow each other along their last dimension, as in the gradient of sliding windows, become
// windows, which move as vectors. No two of one window collide, so the order of those that do stays.
Replacement JoinIntoWindows(ScatterOp op, ArrayRef<int64_t> limits, Builder& builder) {
  constexpr int64_t kMinWindow = 8;  // shorter ones that overlap wait longer for each other's stores than elements do
  int64_t along = std::ssize(op.getDims()) - 1;
  while (along >= 0 && op.getDims()[along] != -1) --along;
  if (along < 0 || ShapeOf(op.getUpdates()[0])[along] < kMinWindow) return {};
  const auto moves = [&](Value start) {
    const auto varying = VaryingDims(start);
    return RankOf(start) > 0 && (!varying || varying->test(along));
  };
  if (llvm::count_if(op.getStarts(), moves) != 1) return {};
  const int64_t number = llvm::find_if(op.getStarts(), moves) - op.getStarts().begin(), dim = op.getStartDims()[number];
  const Value start = op.getStarts()[number];
  if (llvm::is_contained(op.getDims(), dim)) return {};
  const std::optional<Progression> even = ProgressionWithin(start, limits[dim]);
  if (!even || std::abs(even->steps[along]) != 1) return {};
  const int64_t step = even->steps[along];

  ViewMap ascending = ViewMap::Identity(ShapeOf(start));
  ascending.steps[along] = step;
  ascending.offsets[along] = step > 0 ? 0 : ShapeOf(start)[along] - 1;
  ViewMap firsts = ascending;
  firsts.dims[along] = -1;
  const auto updates = llvm::map_to_vector(op.getUpdates(), [&](Value v) { return BuildView(builder, v, ascending); });
  const Value window_start = BuildView(builder, start, firsts);
  Dims dims(op.getDims());
  dims[along] = dim;
  auto joined = mlir::cast<ScatterOp>(builder.op_builder().clone(*op));
  joined.getUpdatesMutable().assign(updates);
  joined.getStartsMutable()[number].set(window_start);
  joined.setDims(dims);
  return Replacement(joined.getResults());
}

// Whether `value` is computed from `source` by ops that a kernel would inline.
bool IsComputedFrom(Value value, Value source) {
  constexpr size_t kMaxSearch = 64;
  llvm::SmallSetVector<Value, 16> seen;
  seen.insert(value);
  for (size_t i = 0; i < seen.size() && i < kMaxSearch; ++i) {
    mlir::Operation* op = seen[i].getDefiningOp();
    if (mlir::isa_and_present<MapOp, ViewOp, ReshapeOp, PadOp, ConcatenateOp>(op)) seen.insert_range(op->getOperands());
  }
  return seen.contains(source);
}

// The corner of the box that a scatter changes, if that is known and inside the input.
std::optional<Dims> KnownCorner(ScatterOp op, ArrayRef<int64_t> limits) {
  if (!llvm::equal(op.getDims(), llvm::seq<int64_t>(std::ssize(limits)))) return std::nullopt;
  Dims corner(limits.size(), 0);
  for (auto [start, dim] : llvm::zip(op.getStarts(), op.getStartDims())) {
    const auto splat = SplatOf(start);
    if (!splat) return std::nullopt;
    corner[dim] = ClampStart(*splat, ElementTypeOf(start), limits[dim]);
    if (!op.getClamp() && *splat != static_cast<uint64_t>(corner[dim])) return std::nullopt;
  }
  return corner;
}

// A stencil that updates the interior of its own input would be stored first and then copied in. Making the array anew,
// with its old borders around the new interior, takes one pass.
Value RebuildAroundUpdate(ScatterOp op, ArrayRef<int64_t> limits, Builder& builder) {
  const Value input = op.getInputs()[0], update = op.getUpdates()[0];
  if (op.getNumResults() > 1 || SizeOf(update) < SizeOf(input) / 2) return {};
  const std::optional<Dims> corner = KnownCorner(op, limits);
  if (!corner || !IsComputedFrom(update, input)) return {};
  llvm::SmallVector<Value> boxes = {input};  // each is narrowed to the update along one more dimension
  for (auto [dim, size] : llvm::enumerate(ShapeOf(update)))
    boxes.push_back(builder.Slice(boxes.back(), dim, (*corner)[dim], size));
  Value result = InlineCombiner(op.getCombiner(), boxes.back(), update, builder)[0];
  for (int64_t dim = RankOf(input) - 1; dim >= 0; --dim) {
    const int64_t first = (*corner)[dim], end = first + ShapeOf(update)[dim];
    const Value before = builder.Slice(boxes[dim], dim, 0, first);
    const Value after = builder.Slice(boxes[dim], dim, end, ShapeOf(input)[dim] - end);
    result = builder.Create<ConcatenateOp>(boxes[dim].getType(), mlir::ValueRange{before, result, after}, dim);
  }
  return result;
}

}  // namespace

Dims StartLimits(Value whole, Value window, ArrayRef<int64_t> dims) {
  Dims limits(ShapeOf(whole));
  for (int64_t& limit : limits) --limit;
  for (auto [dim, size] : llvm::zip(dims, ShapeOf(window))) {
    if (dim != -1) limits[dim] -= size - 1;
  }
  return limits;
}

Value Simplify(GatherOp op, Builder& builder) {
  const Dims limits = StartLimits(op.getInput(), op, op.getDims());
  if (const std::optional<ViewMap> map = AsView(op, limits)) return BuildView(builder, op.getInput(), *map);

  const Starts starts = SimplifyStarts(op, limits, /*clamps=*/true, builder);
  if (llvm::equal(starts.values, op.getStarts())) return FoldGatherIntoUpdates(op, builder);
  return builder.Create<GatherOp>(op.getType(), op.getInput(), starts.values, starts.dims, op.getDims());
}

Value FoldViewIntoGather(const ViewMap& map, GatherOp gather, Builder& builder) {
  // A smaller window would be clamped differently.
  if (!map.Rearranges(ShapeOf(gather)) || !map.KeepsOrder()) return {};
  const Dims dims = llvm::map_to_vector<6>(map.dims, [&](int64_t r) { return r == -1 ? -1 : gather.getDims()[r]; });
  return builder.Create<GatherOp>(gather.getType().clone(map.shape), gather.getInput(),
                                  ReshapeStarts(gather.getStarts(), map.shape, builder), gather.getStartDims(), dims);
}

std::optional<ViewMap> CoveringMap(ScatterOp op, llvm::ArrayRef<int64_t> box) {
  const Value update = op.getUpdates()[0];
  if (llvm::product_of(box) != SizeOf(update)) return std::nullopt;
  ViewMap map = {Dims(box), Dims(box.size(), -1), Dims(box.size(), 1), Dims(RankOf(update), 0)};
  for (auto [r, dim] : llvm::enumerate(op.getDims())) {
    if (dim != -1) map.dims[dim] = r;
  }
  map.Canonicalize();
  return map.Rearranges(ShapeOf(update)) ? std::optional(map) : std::nullopt;
}

Replacement Simplify(ScatterOp op, Builder& builder) {
  if (SizeOf(op.getUpdates()[0]) == 0) return Replacement(op.getInputs());
  if (const auto map = op.getStarts().empty() ? CoveringMap(op, ShapeOf(op.getResult(0))) : std::nullopt) {
    const auto updates = llvm::map_to_vector(op.getUpdates(), [&](Value v) { return BuildView(builder, v, *map); });
    return InlineCombiner(op.getCombiner(), op.getInputs(), updates, builder);
  }
  if (const Value update = op.getUpdates()[0];
      update.getDefiningOp<ViewOp>() && llvm::is_contained(ShapeOf(update), 1)) {
    return DropUnitDimsOfUpdates(op, builder);
  }

  const Dims limits = StartLimits(op.getInputs()[0], op.getUpdates()[0], op.getDims());
  if (const Value rebuilt = RebuildAroundUpdate(op, limits, builder)) return ReplaceWith(rebuilt);
  if (Replacement joined = JoinIntoWindows(op, limits, builder); !joined.empty()) return joined;
  const Starts starts = SimplifyStarts(op, limits, op.getClamp(), builder);
  if (llvm::equal(starts.values, op.getStarts())) return SeparateUpdates(op, builder);
  auto simpler = mlir::cast<ScatterOp>(builder.op_builder().clone(*op));
  simpler.getStartsMutable().assign(starts.values);
  simpler.setStartDims(starts.dims);
  return Replacement(simpler.getResults());
}

}  // namespace ferry::hlo
