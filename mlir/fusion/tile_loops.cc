// A loop over a batch of independent members, as vmap makes, runs all its trips for one tile of the batch, and then for
// the next. A tile stays in cache, ends when its own members do, and is a task for a thread (outline_trips.cc).
//
//   results = for each tile: stack(loop(that tile of the inits and inputs))

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "mlir/fusion/independent_dims.h"
#include "mlir/fusion/passes.h"
#include "mlir/fusion/work.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/hlo/build/batch.h"
#include "mlir/lowering/core/emitter.h"
#include "mlir/lowering/core/entry.h"
#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/dead_code.h"
#include "mlir/optimize/updates.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::OpOperand;
using mlir::Value;

constexpr int64_t kTileElements = 256;            // of a typical array; fewer leave the CPU too little to overlap
constexpr int64_t kWaitingTileElements = 64;      // likewise, if the members decide when the loop ends
constexpr double kWantedTiles = 64;               // for the cores of a large machine
constexpr int64_t kMinTileElements = 16;          // where there would else be one tile
constexpr double kMinProductRows = 8;             // that share a matrix; fewer wait for its loads
constexpr double kMinRowsOfColdMatrix = 64;       // if it changes with the trip, or the matrices exceed the next
constexpr int64_t kMaxCachedFactors = 256 << 10;  // bytes
constexpr double kWorkPerSharedWork = 4;          // less loses too much to what each tile repeats
constexpr double kWorkPerCopy = 2;                // likewise, to cutting and joining the arrays
constexpr double kCopiedBytesPerCycle = 16;
constexpr int64_t kMaxTileBytes = 16 << 20;    // of what each thread holds, and of what all tiles hold of the same
constexpr int64_t kMaxJoinedBytes = 64 << 20;  // which are held twice

// A scan's input is not copied for the sake of the row that a trip reads. Its gather gets another start.
bool ReadsInPlace(OpOperand& use, int64_t dim) {
  auto gather = mlir::dyn_cast<GatherOp>(use.getOwner());
  return gather && use.getOperandNumber() == 0 && !llvm::is_contained(gather.getStartDims(), dim);
}

// What a loop does along one dimension. Cycles are for the whole loop.
struct Profile {
  double cycles = 0, shared_cycles = 0, step_cycles = 0;
  double member_elements = 0;  // of a typical array
  bool is_in_lanes = false;    // some members are too narrow to fill vectors by themselves
  int64_t member_rows = 0;     // the fewest that a member has in a product with a shared matrix
  bool has_cold_matrix = false;
  bool has_large_shared_step = false;
  double stacked_bytes = 0;               // of the results that are made of tiles
  double interleaved_bytes = 0;           // of those whose tiles must be transposed to join them
  double cut_bytes = 0, whole_bytes = 0;  // of the arrays that tiles copy a part of, and of the results that each has
};

Profile ProfileOf(WhileOp loop, const IndependentDim& batch, const FusionSizes& sizes) {
  Profile profile;
  double runs_in_all = 0, narrow_cycles = 0, trip_cycles = 0;
  int64_t factor_bytes = 0;
  const auto has_batch = [&](OpOperand& use) {
    return batch.of_values.contains(use.get()) || batch.of_inputs.contains(&use);
  };
  ForEachStep(loop, [&](Operation* op, double runs) {
    if (llvm::none_of(op->getResults(), [&](Value each) { return batch.of_values.contains(each); }) &&
        llvm::none_of(op->getOpOperands(), has_batch))
      profile.has_large_shared_step |= IsTooLargeForEachThread(op, sizes);
    const double cycles = CyclesOf(op, sizes);
    if (cycles == 0) return;
    auto scatter = mlir::dyn_cast<ScatterOp>(op);
    const Value result = op->getResult(0);
    if (!batch.of_values.contains(result)) {
      (llvm::any_of(op->getOpOperands(), has_batch) ? profile.cycles : profile.shared_cycles) += runs * cycles;
      return;
    }
    profile.cycles += runs * cycles;
    trip_cycles += cycles;
    runs_in_all += runs;
    const Value made = scatter ? scatter.getUpdates()[0] : result;
    profile.member_elements += runs * static_cast<double>(SizeOf(made)) / static_cast<double>(batch.size);
    if (llvm::product_of(ShapeOf(result).drop_front(batch.of_values.lookup(result) + 1)) < sizes.batch_lanes)
      narrow_cycles += runs * cycles;
    auto dot = mlir::dyn_cast<DotOp>(op);
    if (!dot || has_batch(dot.getLhsMutable()) == has_batch(dot.getRhsMutable())) return;
    Value matrix = has_batch(dot.getLhsMutable()) ? dot.getRhs() : dot.getLhs();
    const int64_t rows = SizeOf(dot) * llvm::product_of(dot.getContractedShape()) / SizeOf(matrix) / batch.size;
    profile.member_rows = profile.member_rows == 0 ? rows : std::min(rows, profile.member_rows);
    factor_bytes += BytesOf(matrix);
    if (auto view = matrix.getDefiningOp<ViewOp>()) matrix = view.getInput();
    profile.has_cold_matrix |=
        factor_bytes > kMaxCachedFactors || loop->isAncestor(matrix.getParentBlock()->getParentOp());
  });
  llvm::SmallDenseSet<Value> inputs;
  for (auto [use, dim] : batch.of_inputs) {
    if (!SplatOf(use->get()) && !ReadsInPlace(*use, dim) && inputs.insert(use->get()).second)
      profile.cut_bytes += static_cast<double>(BytesOf(use->get()));
  }
  for (const Value result : loop.getResults()) {
    const auto bytes = static_cast<double>(BytesOf(result));
    (batch.of_values.contains(result) ? profile.stacked_bytes : profile.whole_bytes) += bytes;
    if (batch.of_values.lookup(result) > 0) profile.interleaved_bytes += bytes;
  }
  profile.cut_bytes += profile.stacked_bytes;
  profile.member_elements /= std::max(runs_in_all, 1.0);
  profile.is_in_lanes = 8 * narrow_cycles > profile.cycles;
  profile.step_cycles = trip_cycles / 2;  // fusion leaves few kernels
  return profile;
}

// Zero if the loop is better left whole.
int64_t ChooseTile(WhileOp loop, const IndependentDim& batch, const FusionSizes& sizes) {
  const Profile profile = ProfileOf(loop, batch, sizes);
  if (profile.cycles == 0 || profile.has_large_shared_step) return 0;
  const auto size = static_cast<double>(batch.size);
  double least = std::max(
      {kMinTileElements / profile.member_elements, size * kWorkPerSharedWork * profile.shared_cycles / profile.cycles,
       size * profile.whole_bytes / kMaxTileBytes, profile.is_in_lanes ? static_cast<double>(sizes.batch_lanes) : 1});
  double best = std::max(least, kTileElements / profile.member_elements);
  // A tile of a loop that waits for its slowest member regains by ending sooner what it loses by being small.
  if (loop.walk([](WhileOp each) { return mlir::WalkResult(mlir::success(KnownTrips(each).has_value())); })
          .wasInterrupted())
    best = std::clamp(size / kWantedTiles, std::max(least, kWaitingTileElements / profile.member_elements), best);
  if (profile.member_rows > 0) {
    const double rows = profile.has_cold_matrix ? kMinRowsOfColdMatrix : kMinProductRows;
    least = std::max(least, rows / static_cast<double>(profile.member_rows));
    best = std::max(best, 2 * rows / static_cast<double>(profile.member_rows));
  }
  if (2 * least > size) return 0;
  const auto members = [](double count) { return static_cast<int64_t>(llvm::PowerOf2Ceil(std::ceil(count))); };
  // A member that two tiles have would be summed twice.
  const auto fits = [&](int64_t tile) {
    return 2 * tile <= batch.size && (batch.sums.empty() || batch.size % tile == 0);
  };
  int64_t tile = members(best);
  while (tile > members(least) && !fits(tile)) tile /= 2;

  const int64_t tiles = batch.size / tile;
  const double copied =
      profile.cut_bytes + 2 * profile.interleaved_bytes + static_cast<double>(tiles) * profile.whole_bytes;
  const double joined = batch.size % tile == 0 ? profile.interleaved_bytes : profile.stacked_bytes;
  const bool gains = fits(tile) && joined <= kMaxJoinedBytes &&
                     profile.cut_bytes <= static_cast<double>(tiles * kMaxTileBytes) &&
                     profile.cycles >= kWorkPerCopy * copied / kCopiedBytesPerCycle &&
                     AreWorthThreads(tiles, profile.cycles, profile.step_cycles, sizes);
  return gains ? tile : 0;
}

class Tiler {
 public:
  Tiler(WhileOp loop, IndependentDim batch, int64_t tile)
      : loop_(loop),
        batch_(std::move(batch)),
        tile_(tile),
        tiles_(llvm::divideCeilSigned(batch_.size, tile)),
        ops_(loop),
        builder_(ops_, loop.getLoc()) {}

  void Run() {
    llvm::SmallVector<Value> inits = {Number(0)};
    for (const Value result : loop_.getResults()) {
      const auto found = batch_.of_values.find(result);
      const mlir::RankedTensorType row =
          found == batch_.of_values.end() ? TypeOf(result) : CutType(result, found->second);
      inits.push_back(BuildZeros(builder_, BatchOf(row, tiles_)));
    }
    auto outer = builder_.Create<WhileOp>(mlir::ValueRange(inits).getTypes(), inits);
    outer->setDiscardableAttr(kTiles, ops_.getUnitAttr());
    for (auto [result, stack] : llvm::zip(loop_.getResults(), outer.getResults().drop_front())) {
      mlir::OpOperand& init = loop_->getOpOperand(result.getResultNumber());
      const bool is_sum = llvm::is_contained(batch_.sums, result.getResultNumber());
      result.replaceAllUsesWith(is_sum ? builder_.Map(Kind::add, {init.get(), builder_.Sum(stack, {0})})
                                       : Joined(stack, result));
    }

    const llvm::SmallVector<mlir::Location> places(inits.size(), loop_.getLoc());
    mlir::Block* condition = ops_.createBlock(&outer.getCondition(), {}, outer.getResultTypes(), places);
    builder_.Create<YieldOp>(builder_.Map(Kind::lt, {condition->getArgument(0), Number(tiles_)}));
    mlir::Block* body = ops_.createBlock(&outer.getBody(), {}, outer.getResultTypes(), places);
    const Value counter = body->getArgument(0);
    // The last tile moves back, and repeats some members.
    start_ = builder_.Map(Kind::min, {builder_.Map(Kind::mul, {counter, Number(tile_)}), Number(batch_.size - tile_)});
    loop_->moveBefore(body, body->end());
    CutLoop();

    ops_.setInsertionPointToEnd(body);
    llvm::SmallVector<Value> next = {builder_.Map(Kind::add, {counter, Number(1)})};
    for (auto [stack, result] : llvm::zip(body->getArguments().drop_front(), loop_.getResults()))
      next.push_back(WithRow(stack, counter, result));
    builder_.Create<YieldOp>(next);
  }

 private:
  Value Number(int64_t value) {
    return BuildConstant(builder_, mlir::RankedTensorType::get({}, ops_.getI64Type()), llvm::APInt(64, value));
  }

  mlir::RankedTensorType CutType(Value value, int64_t dim) const {
    Dims shape(ShapeOf(value));
    shape[dim] = tile_;
    return TypeOf(value).clone(shape);
  }

  // The whole of which `stack` holds the tiles.
  Value Joined(Value stack, Value whole) {
    const auto found = batch_.of_values.find(whole);
    if (found == batch_.of_values.end()) return builder_.Reshape(builder_.Slice(stack, 0, 0, 1), ShapeOf(whole));
    const int64_t dim = found->second, repeated = tiles_ * tile_ - batch_.size;
    Dims order = llvm::to_vector<6>(llvm::seq(RankOf(stack))), shape(ShapeOf(whole));
    std::rotate(order.begin(), order.begin() + 1, order.begin() + dim + 1);
    shape[dim] += repeated;
    const Value all = builder_.Reshape(builder_.Transpose(stack, order), shape);
    if (repeated == 0) return all;
    const int64_t before = shape[dim] - tile_;
    const Value pieces[] = {builder_.Slice(all, dim, 0, before),
                            builder_.Slice(all, dim, before + repeated, tile_ - repeated)};
    return builder_.Create<ConcatenateOp>(whole.getType(), pieces, dim);
  }

  Value WithRow(Value stack, Value row, Value update) {
    const Dims dims = llvm::to_vector<6>(llvm::seq<int64_t>(1, RankOf(stack)));
    auto scatter = builder_.Create<ScatterOp>(stack.getType(), stack, update, row, Dims{0}, dims, /*clamp=*/true,
                                              /*unique=*/true);
    BuildCombiner(scatter, builder_, [](Value /*old*/, Value given) { return given; });
    return scatter.getResult(0);
  }

  Value TileOf(Value whole, int64_t dim) {
    return builder_.Create<GatherOp>(CutType(whole, dim), whole, start_, Dims{dim},
                                     llvm::to_vector<6>(llvm::seq(RankOf(whole))));
  }

  void CutInput(OpOperand& use, int64_t dim) {
    const Value whole = use.get();
    if (const auto splat = SplatOf(whole)) {
      ops_.setInsertionPoint(use.getOwner());
      const Value fill = BuildConstant(builder_, CutType(whole, dim), *splat);
      // Among them is the mark of a gradient's stack, which need not be filled.
      fill.getDefiningOp()->setDiscardableAttrs(whole.getDefiningOp()->getDiscardableAttrDictionary());
      return use.set(fill);
    }
    if (ReadsInPlace(use, dim)) {
      moved_gathers_.emplace_back(mlir::cast<GatherOp>(use.getOwner()), dim);
      return;
    }
    Value& known = cut_inputs_[{whole, dim}];
    ops_.setInsertionPoint(loop_);
    if (!known)
      known = TileOf(whole.getDefiningOp<ConstantOp>() ? ops_.clone(*whole.getDefiningOp())->getResult(0) : whole, dim);
    use.set(known);
  }

  void CutLoop() {
    ops_.setInsertionPoint(loop_);
    for (const unsigned sum : batch_.sums) loop_->setOperand(sum, BuildZeros(builder_, TypeOf(loop_.getResult(sum))));
    for (auto [use, dim] : batch_.of_inputs) CutInput(*use, dim);
    for (auto [gather, dim] : moved_gathers_) {
      gather.getStartsMutable().append(start_);
      Dims start_dims(gather.getStartDims());
      start_dims.push_back(dim);
      gather.setStartDims(start_dims);
    }
    for (auto [value, dim] : batch_.of_values) {
      value.setType(CutType(value, dim));
      auto iota = value.getDefiningOp<IotaOp>();
      if (!iota || std::cmp_not_equal(iota.getDim(), dim)) continue;
      ops_.setInsertionPoint(loop_);
      const Value numbers = TileOf(builder_.Create<IotaOp>(TypeOf(value).clone({batch_.size}), /*dim=*/0), 0);
      ops_.setInsertionPoint(iota);
      value.replaceAllUsesWith(builder_.Broadcast(numbers, ShapeOf(value), {dim}));
    }
  }

  WhileOp loop_;
  const IndependentDim batch_;
  const int64_t tile_, tiles_;
  mlir::OpBuilder ops_;
  lowering::Emitter builder_;
  Value start_;  // of this tile
  llvm::DenseMap<std::pair<Value, int64_t>, Value> cut_inputs_;
  llvm::SmallVector<std::pair<GatherOp, int64_t>> moved_gathers_;
};

// Returns whether it has tiled the loop.
bool TileLoop(WhileOp loop, const FusionSizes& sizes) {
  for (IndependentDim& batch : FindIndependentDims(loop)) {
    if (const int64_t tile = batch.size > 1 ? ChooseTile(loop, batch, sizes) : 0) {
      Tiler(loop, std::move(batch), tile).Run();
      return true;
    }
  }
  return false;
}

bool TileLoopsIn(mlir::Block& block, const FusionSizes& sizes) {
  bool has_tiled = false;
  for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (!IsControlFlow(op)) continue;
    if (auto loop = mlir::dyn_cast<WhileOp>(op); loop && TileLoop(loop, sizes)) {
      has_tiled = true;
      continue;
    }
    for (mlir::Region& region : op->getRegions()) has_tiled |= TileLoopsIn(region.front(), sizes);
  }
  return has_tiled;
}

mlir::LogicalResult TileLoops(mlir::ModuleOp module, const Target& target) {
  if (target.sizes.min_shared_cycles == 0) return mlir::success();
  bool has_tiled = false;
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    // The limits of sizes at run time would not pass into the tiles.
    if (!function->hasAttr(lowering::kSizesAttribute)) has_tiled |= TileLoopsIn(function.front(), target.sizes);
  }
  if (has_tiled) RemoveDeadCode(module);
  return mlir::success();
}

}  // namespace

const PassInfo kTileLoops{"hlo-tile-loops", "Run a loop over independent members for one tile of them at a time",
                          TileLoops};

}  // namespace ferry::hlo
