// Reductions, and the dots that no library takes. Each thread of a tile folds a share of the steps of a few results;
// shuffles and shared memory then join the shares. The order depends on the shapes alone, so the bits never vary.

#include "compiler/cuda/schedule/schedule.h"
#include "compiler/cuda/target/tuning.h"
#include "compiler/kernel/transforms.h"

namespace ferry::cuda {
namespace {

using kernel::Axis;
using kernel::Expr;
using kernel::Nest;

int64_t PowerBelow(int64_t value) {
  return static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::max<int64_t>(value, 1)));
}

struct Layout {
  bool along_rows = false;   // neighbouring threads take neighbouring steps, and otherwise neighbouring results
  int64_t sharers = 1;       // threads for each result
  std::vector<Axis> copies;  // the results that one thread computes side by side
  std::vector<Axis> lanes;   // the steps that it takes at once

  int64_t ResultsPerTile(TeamSize team) const { return team.threads / sharers; }
  int64_t SharersInWarp(TeamSize team) const {
    return along_rows ? std::min<int64_t>(sharers, kWarpThreads)
                      : std::clamp<int64_t>(kWarpThreads / ResultsPerTile(team), 1, sharers);
  }
};

bool MoveLast(std::vector<Axis>& axes, Expr variable) {
  const auto axis = llvm::find_if(axes, [&](const Axis& each) { return each.variable == variable; });
  if (axis == axes.end()) return false;
  std::rotate(axis, axis + 1, axes.end());
  return true;
}

// An axis along which a factor of the product stays the same, so that several of its rows can share those loads.
Expr RowAxisOfProduct(const Nest& nest) {
  const kernel::Accumulator& sum = nest.accumulators[0];
  if (!sum.factor) return {};
  for (const Axis& axis : llvm::reverse(llvm::drop_end(nest.axes))) {
    const auto ignores = [&](Expr factor) { return !llvm::is_contained(Collect(factor), axis.variable); };
    if (axis.extent() % kProductRows == 0 && (ignores(sum.input) || ignores(sum.factor))) return axis.variable;
  }
  return {};
}

// Takes the layout's axes out of `nest`.
Layout ChooseLayout(Nest& nest, TeamSize team) {
  Layout layout;
  const int64_t results = PointsOf(nest.axes), steps = PointsOf(nest.reduced);
  const bool any_order = llvm::none_of(nest.reduced, [](const Axis& axis) { return axis.ordered; });
  std::vector<Axis> candidates = nest.axes;
  if (any_order) llvm::append_range(candidates, nest.reduced);
  const Expr coalesced = CoalescedAxis(nest, candidates);
  if (!coalesced || team.threads == 1) return layout;
  layout.along_rows = MoveLast(nest.reduced, coalesced);
  MoveLast(nest.axes, coalesced);

  int64_t bytes = 0;  // of one result, with room for alignment
  for (const kernel::Accumulator& each : nest.accumulators) bytes += std::max(BytesOf(each.value->type), 2);
  int64_t width = std::gcd(VectorWidth(nest, results * steps / kMinStepsPerThread, team), coalesced->max + 1);
  int64_t most = any_order ? std::min<int64_t>(PowerBelow(steps / kMinStepsPerThread), team.threads) : 1;
  if (layout.along_rows) {
    layout.lanes = {PeelLanes(nest, coalesced, width)};
    most = std::min(most, PowerBelow(steps / width));
    if (bytes * team.threads / kWarpThreads > kScratchBytes / 2) most = std::min<int64_t>(most, kWarpThreads);
    const int64_t least = steps >= kWarpThreads ? std::min<int64_t>(most, kWarpThreads) : 1;
    layout.sharers = std::clamp(PowerBelow(team.capacity() / results), least, most);
    return layout;
  }

  // A tile keeps a warp's width of results, so that its loads stay whole.
  while (width > 1 && (results / width < kWarpThreads || width * bytes * team.threads > kScratchBytes ||
                       (team.scope == Scope::kBlock && results / width < team.threads))) {
    width /= 2;
  }
  most = std::min(most, team.threads / std::min<int64_t>(kWarpThreads, llvm::PowerOf2Ceil(results / width)));
  if (bytes * team.threads > kScratchBytes) most = 1;
  layout.sharers = std::clamp<int64_t>(PowerBelow(team.capacity() * width / results), 1, most);
  if (const Expr rows = RowAxisOfProduct(nest); rows && results >= team.capacity() * width * 2) {
    layout.copies.push_back(PeelLanes(nest, rows, kProductRows));
  }
  layout.copies.push_back(PeelLanes(nest, coalesced, width));
  return layout;
}

class ReductionWriter {
 public:
  ReductionWriter(Nest nest, const Team& team)
      : nest_(std::move(nest)), layout_(ChooseLayout(nest_, team)), team_(team), writer_(team.writer()) {
    kernel::Builder& builder = writer_.builder();
    const int64_t inner = layout_.along_rows ? layout_.sharers : layout_.ResultsPerTile(team);
    sharer_ = builder.FloorMod(team.thread(), inner);
    member_ = builder.FloorDiv(team.thread(), inner);
    if (!layout_.along_rows) std::swap(sharer_, member_);
  }

  void Write() {
    const int64_t results = PointsOf(nest_.axes), per_tile = layout_.ResultsPerTile(team_);
    team_.ForEachTile(llvm::divideCeilSigned(results, per_tile), [&](Expr tile) {
      // Threads past the last result keep the inits, and take part in shuffles and barriers all the same.
      const auto if_inside = [&](llvm::function_ref<void(const Point&)> body) {
        writer_.IfBelow(Times(tile, per_tile) + member_, results,
                        [&](Expr result) { body(Point().With(nest_.axes, result)); });
      };
      partials_.clear();
      for (int64_t copy = 0; copy < PointsOf(layout_.copies); ++copy)
        partials_.emplace_back(writer_, InitsOf(nest_, {}));
      if_inside([&](const Point& point) { Fold(point); });
      JoinInWarp();
      if (layout_.SharersInWarp(team_) < layout_.sharers) writer_.WithScratch([&] { JoinWarps(); });
      writer_.If(IsBelow(sharer_, 1), [&] { if_inside([&](const Point& point) { StoreResults(point); }); });
    });
  }

 private:
  void Fold(const Point& result) {
    const auto step = [&](const Point& point) {
      kernel::Stores stores;
      for (auto [copy, partial] : llvm::enumerate(partials_)) {
        Values values = partial.values();
        for (int64_t lane = 0; lane < PointsOf(layout_.lanes); ++lane) {
          const Point at = point.With(layout_.copies, static_cast<int64_t>(copy)).With(layout_.lanes, lane);
          values = Combine(nest_, values, InputsOf(nest_, at));
        }
        partial.AppendStores(values, stores);
      }
      writer_.Store(stores);
    };
    const int64_t code = std::ssize(Collect(nest_.StepRoots())) * std::ssize(partials_) * PointsOf(layout_.lanes);
    if (layout_.sharers == 1) return Walk(writer_, nest_.reduced, code, result, step);

    // Whole rounds need no test, which lets ptxas issue the loads of several together.
    const int64_t steps = PointsOf(nest_.reduced), rounds = steps / layout_.sharers;
    const auto take = [&](Expr round) {
      writer_.IfBelow(Times(round, layout_.sharers) + sharer_, steps,
                      [&](Expr position) { step(result.With(nest_.reduced, position)); });
    };
    rounds <= kMaxUnrolledCode / code ? writer_.Unroll(rounds, take) : writer_.For(rounds, take);
    take(writer_.builder().Index(rounds));
  }

  void JoinInWarp() {
    const int64_t spacing = layout_.along_rows ? 1 : layout_.ResultsPerTile(team_);
    for (int64_t distance = 1; distance < layout_.SharersInWarp(team_); distance *= 2) {
      for (const Registers& partial : partials_) {
        const Values other = llvm::map_to_vector(partial.values(), [&](Expr value) {
          return writer_.Shuffle(value, Writer::Lane::kXor, static_cast<int>(distance * spacing));
        });
        partial.Set(Combine(nest_, partial.values(), other));
      }
    }
  }

  void JoinWarps() {
    kernel::Builder& builder = writer_.builder();
    const int64_t in_warp = layout_.SharersInWarp(team_), warps = layout_.sharers / in_warp;
    const int64_t per_tile = layout_.ResultsPerTile(team_), copies = std::ssize(partials_);
    const auto buffers = llvm::map_to_vector(partials_[0].values(), [&](Expr value) {
      return writer_.NewShared(copies * warps * per_tile * BytesOf(value->type));
    });
    const auto place = [&](size_t copy, Expr warp) {
      return Times(Plus(warp, static_cast<int64_t>(copy) * warps), per_tile) + member_;
    };
    writer_.If(IsBelow(builder.FloorMod(sharer_, in_warp), 1), [&] {
      kernel::Stores stores;
      for (auto [copy, partial] : llvm::enumerate(partials_)) {
        for (auto [buffer, value] : llvm::zip(buffers, partial.values())) {
          stores.push_back(StoreOf(buffer, place(copy, builder.FloorDiv(sharer_, in_warp)), value));
        }
      }
      writer_.Store(stores);
    });
    writer_.Barrier();
    writer_.If(IsBelow(sharer_, 1), [&] {
      writer_.For(warps - 1, [&](Expr earlier) {
        for (auto [copy, partial] : llvm::enumerate(partials_)) {
          Values other;
          for (auto [buffer, value] : llvm::zip(buffers, partial.values())) {
            other.push_back(LoadOf(buffer, place(copy, Plus(earlier, 1)), value->type));
          }
          partial.Set(Combine(nest_, partial.values(), other));
        }
      });
    });
    writer_.Barrier();
  }

  void StoreResults(const Point& result) {
    kernel::Stores stores;
    for (auto [copy, partial] : llvm::enumerate(partials_)) {
      AppendStores(nest_, result.With(layout_.copies, static_cast<int64_t>(copy)), partial.values(), stores);
    }
    writer_.Store(stores);
  }

  Nest nest_;
  const Layout layout_;
  const Team& team_;
  Writer& writer_;
  Expr member_;                      // which of the tile's results this thread works on
  Expr sharer_;                      // and its number among the threads that do
  std::vector<Registers> partials_;  // for each copy
};

}  // namespace

std::vector<Nest> SplitLongReduction(Nest nest, kernel::Kernel& kernel) {
  if (nest.reduced.empty() || nest.reduced[0].ordered) return {std::move(nest)};
  Nest rest = nest;
  const Layout layout = ChooseLayout(rest, GridSize());
  const int64_t steps = PointsOf(rest.reduced) / layout.sharers;
  const int64_t chunks = std::min(kDeviceThreads / (PointsOf(rest.axes) * layout.sharers), steps / kChunkSteps);
  if (steps < kMinSplitSteps || chunks < kMinChunks) return {std::move(nest)};
  auto axis = llvm::find_if(nest.reduced, [&](const Axis& each) { return each.extent() >= chunks; });
  if (axis == nest.reduced.end()) axis = std::ranges::max_element(nest.reduced, {}, &Axis::extent);
  const Expr variable = axis->variable;
  return SplitReduction(std::move(nest), variable, chunks, kernel);
}

void WriteReduction(Nest nest, const Team& team) { ReductionWriter(std::move(nest), team).Write(); }

}  // namespace ferry::cuda
