#include "compiler/cpu/schedule/schedule.h"

#include "compiler/cpu/loops/loops.h"
#include "compiler/cpu/loops/plan.h"
#include "compiler/cpu/matmul/bf16_products.h"
#include "compiler/cpu/matmul/byte_products.h"
#include "compiler/cpu/matmul/matmul.h"
#include "compiler/cpu/matmul/matmul_blocking.h"
#include "compiler/cpu/schedule/shared_scatter.h"
#include "compiler/cpu/schedule/short_rows.h"
#include "compiler/cpu/schedule/split_scatter.h"
#include "compiler/cpu/schedule/staged_chain.h"
#include "compiler/cpu/schedule/staged_scatter.h"
#include "compiler/cpu/schedule/tasks.h"
#include "compiler/cpu/target/tuning.h"
#include "compiler/kernel/limits.h"
#include "compiler/kernel/transforms.h"

namespace ferry::cpu {
namespace {

using kernel::Axis;
using kernel::Block;
using kernel::Expr;
using kernel::Nest;

auto FindAxis(Nest& nest, Expr variable) {
  return llvm::find_if(nest.axes, [&](const Axis& axis) { return axis.variable == variable; });
}

// A transposing loop touches a cache line for each lane. Returning to those lines soon uses the rest of each.
void BlockTransposition(Nest& nest, Plan& plan) {
  const auto partner = FindAxis(nest, plan.transposed_axis), vector = FindAxis(nest, plan.vector_axis);
  if (partner > vector || vector == nest.axes.end()) return;
  const int64_t lanes = plan.TileOf(*vector), position = partner - nest.axes.begin();
  const int64_t block =
      vector->extent() % lanes == 0 ? lanes * kernel::TileFor(vector->extent() / lanes, kTransposedBlock / lanes) : 0;
  if (block == 0 || vector->extent() % block != 0) {
    std::rotate(partner, partner + 1, vector + 1);
    return;
  }
  const auto [outer, inner] = nest.Split(plan.vector_axis, block);
  plan.tiles[plan.vector_axis = inner] = lanes;
  // The partner moves in to just outside the block.
  std::rotate(nest.axes.begin() + position, nest.axes.begin() + position + 1, FindAxis(nest, inner));
}

// Returns how many leading axes make up the parallel loop, or zero.
size_t Parallelize(Nest& nest, const Plan& plan) {
  if (plan.cycles < kMinParallelCycles || nest.axes.empty() ||
      llvm::any_of(nest.axes, [](const Axis& axis) { return axis.ordered; })) {
    return 0;
  }
  auto even = [&](const Axis& axis) { return axis.extent() % plan.TileOf(axis) == 0; };
  size_t joined = 1;
  int64_t tasks = plan.TripsOf(nest.axes[0]);
  // An axis with a limit may have a single trip.
  const auto surely_enough = [&] {
    int64_t sure = 1;
    for (const Axis& axis : llvm::ArrayRef(nest.axes).take_front(joined))
      sure *= TripsWithin(nest.limits, {axis.variable, plan.TileOf(axis), plan.TripsOf(axis)}, nest.axes)->min;
    return sure >= kEnoughTasks;
  };
  for (; joined < nest.axes.size() && !surely_enough() && even(nest.axes[0]) && even(nest.axes[joined]); ++joined) {
    if (plan.cycles / tasks / plan.TripsOf(nest.axes[joined]) < kMinJoinedCycles) break;
    tasks *= plan.TripsOf(nest.axes[joined]);
  }
  const auto longest =
      llvm::max_element(nest.axes, [&](const Axis& a, const Axis& b) { return plan.TripsOf(a) < plan.TripsOf(b); });
  if (tasks < kFewTasks && plan.TripsOf(*longest) > tasks) {
    std::rotate(nest.axes.begin(), longest, longest + 1);
    return 1;
  }
  return tasks > 1 ? joined : 0;
}

// Whether to cut each row at its borders in turn. Passes of their own over the borders would fetch the rows again, and
// from another thread's cache.
bool CutsRowByRow(const Nest& nest, const Target& target) {
  if (nest.axes.size() < 2 || !nest.accumulators.empty() || !nest.limits.empty() ||
      nest.axes[0].extent() < kMinCutRows || PointsOf(nest.axes) < kMinUncachedPoints ||
      PointsOf(nest.axes) / nest.axes[0].extent() < kMinCutRowPoints ||
      llvm::any_of(nest.axes, [](const Axis& axis) { return axis.ordered; }) || Partition(nest).size() == 1) {
    return false;
  }
  const Plan plan = ChoosePlan(nest, target);
  return plan.vector_axis != nest.axes[0].variable && plan.transposed_axis != nest.axes[0].variable &&
         !RunsInStages(nest, plan, target);
}

double SchedulePieces(Nest nest, const Target& target, kernel::Kernel& kernel, bool threads, Sink sink) {
  double cycles = 0;
  for (Nest& piece : JoinRowsOrPartition(std::move(nest), target)) {
    Plan plan = ChoosePlan(piece, target);
    if (std::optional<StagedTiles> staged = ScheduleStagedChain(piece, plan, target, kernel, threads, sink)) {
      cycles += staged->cycles;
      if (!staged->rest) continue;
      piece = *std::move(staged->rest);
      plan = ChoosePlan(piece, target);
    }
    if (plan.transposed_axis) BlockTransposition(piece, plan);
    const size_t joined = threads ? Parallelize(piece, plan) : 0;
    Block block;
    AppendLoops(piece, plan, joined, block);
    sink(std::move(block), joined > 0, {});
    cycles += plan.cycles;
  }
  return cycles;
}

double ScheduleMatmul(const Nest& nest, const Target& target, kernel::Kernel& kernel, bool threads, Sink sink) {
  const double cycles = MatmulCycles(nest, target) + EpilogueCycles(nest, target);
  const auto serially = [&](Nest part, Block& into) { ScheduleSerial(std::move(part), target, kernel, into); };
  const auto tasks_for = [&](int count) { return MatmulTasks(nest, target, count); };
  threads &= cycles >= kMinParallelCycles;
  for (const Cut& cut : threads ? CutsFor(target, tasks_for) : llvm::SmallVector<Cut>{{1}}) {
    Block block;
    const int64_t tasks = AppendMatmul(nest, target, cut.threads, serially, kernel, block);
    sink(std::move(block), threads && tasks > 1, cut.pools);
  }
  return cycles;
}

double ScheduleMatmulIf(Expr condition, const Nest& nest, const Target& target, kernel::Kernel& kernel, bool threads,
                        Sink sink) {
  return ScheduleMatmul(nest, target, kernel, threads, [&](Block block, bool parallel, kernel::PoolSizes pools) {
    Block& work = parallel ? std::get<kernel::Loop>(block[0]).body : block;
    work = {kernel::If{condition, std::move(work)}};
    sink(std::move(block), parallel, pools);
  });
}

double ScheduleWhole(Nest nest, const Target& target, kernel::Kernel& kernel, bool threads, Sink sink) {
  if (IsMatmul(nest, target)) {
    const auto kind = threads ? kernel::Buffer::Kind::kWorkspace : kernel::Buffer::Kind::kPrivate;
    if (std::vector<Nest> nests = GroupByteProducts(nest, target, kind, kernel); !nests.empty()) {
      double cycles = 0;
      for (Nest& each : nests) cycles += ScheduleWhole(std::move(each), target, kernel, threads, sink);
      return cycles;
    }
    std::optional<PairedProduct> paired = PairBf16Products(nest, target, kind, kernel);
    if (!paired) return ScheduleMatmul(nest, target, kernel, threads, sink);
    for (Nest& check : paired->checks) {
      Normalize(check);
      threads ? Schedule(std::move(check), target, kernel)
              : static_cast<void>(ScheduleWhole(std::move(check), target, kernel, threads, sink));
    }
    ScheduleMatmulIf(~paired->is_exact, nest, target, kernel, threads, sink);
    return ScheduleMatmulIf(paired->is_exact, paired->product, target, kernel, threads, sink);
  }
  if (IsStagedScatter(nest)) {
    Block block;
    const double cycles = AppendStagedScatter(nest, target, kernel, block);
    sink(std::move(block), /*parallel=*/false, {});
    return cycles;
  }
  if (const std::optional<double> cycles = ScheduleSharedScatter(nest, target, kernel, threads, sink)) return *cycles;
  if (!CutsRowByRow(nest, target)) return SchedulePieces(std::move(nest), target, kernel, threads, sink);
  double cycles = 0;
  for (Nest& piece : PartitionOutermost(std::move(nest))) {
    auto take_row = [](Nest& part, Expr row) { part.Replace(part.axes[0].variable, {}, row); };
    cycles += CutsRowByRow(piece, target)
                  ? ScheduleInTasks(piece, piece.axes[0].extent(), take_row, target, kernel, threads, sink)
                  : SchedulePieces(std::move(piece), target, kernel, threads, sink);
  }
  return cycles;
}

// There is work for `most` chunks of the least size, but past `most_small` of them they should be larger.
int64_t ChunksAmong(int64_t most, int64_t most_small) {
  const auto large = static_cast<int64_t>(llvm::bit_floor<uint64_t>(most / kLargeChunkRatio));
  return std::min(most, std::clamp(large, most_small, kMaxChunks));
}

// Into how many chunks to cut a reduction that has too few results to occupy the threads, or whose vectors would walk
// down long columns. It depends on the shapes alone, so that the thread count never changes a result.
int64_t ChunksFor(const Nest& nest, const Target& target) {
  if (nest.reduced.empty() || nest.reduced[0].ordered) return 1;
  const int64_t points = PointsOf(nest.axes), steps = PointsOf(nest.reduced);
  if (IsMatmul(nest, target)) {
    const int64_t depth = std::max(kProductChunkDepth, points / kResultsPerChunkStep), most = steps / depth;
    // Chunks of a triangle are even, as its blocks are not.
    const bool gains_early = depth == kProductChunkDepth || IsTriangle(nest);
    const bool is_deep = most >= (gains_early ? kMinChunksOfSmallProduct : kMinChunksOfProduct);
    return is_deep && points <= kMaxChunkedProduct ? ChunksAmong(most, kMaxSmallChunks / 2) : 1;
  }
  if (points > kMaxChunkedPoints || steps < kMinChunkedSteps) return 1;
  const Plan plan = ChoosePlan(nest, target);
  const bool along_rows =
      llvm::any_of(nest.reduced, [&](const Axis& axis) { return axis.variable == plan.vector_axis; });
  if (plan.cycles < kMinParallelCycles || (along_rows && points > kMaxChunkedRows)) return 1;
  return ChunksAmong(steps / (along_rows ? kRowChunkSteps : kColumnChunkSteps), kMaxSmallChunks);
}

const char* WhySerial(const Nest& nest) {
  const auto is_ordered = [](const Axis& axis) { return axis.ordered; };
  if (llvm::any_of(nest.axes, is_ordered)) return "its updates may collide, so they are applied in order";
  if (llvm::any_of(nest.reduced, is_ordered)) return "its steps must run in order, and it has too few rows to share";
  return "it has too few independent tiles to share";
}

}  // namespace

void Schedule(Nest nest, const Target& target, kernel::Kernel& kernel) {
  Normalize(nest);
  if (ScheduleSplitScatter(nest, target, kernel)) return;
  kernel.why_serial = WhySerial(nest);
  std::vector<Nest> nests;
  if (const int64_t chunks = ChunksFor(nest, target); chunks > 1) {
    auto axis = llvm::find_if(nest.reduced, [&](const Axis& each) { return each.extent() >= chunks; });
    if (axis == nest.reduced.end()) axis = nest.reduced.begin();
    const Expr variable = axis->variable;
    nests = SplitReduction(std::move(nest), variable, chunks, kernel);
    llvm::for_each(nests, kernel::Normalize);
  } else {
    nests.push_back(std::move(nest));
  }
  for (Nest& each : nests) {
    kernel.cycles += ScheduleWhole(std::move(each), target, kernel, /*threads=*/true,
                                   [&](Block block, bool parallel, kernel::PoolSizes pools) {
                                     kernel.AddPhases(std::move(block), parallel, kMaxPhaseCode, pools);
                                   });
  }
}

double ScheduleSerial(Nest nest, const Target& target, kernel::Kernel& kernel, Block& block) {
  Normalize(nest);
  return ScheduleWhole(std::move(nest), target, kernel, /*threads=*/false,
                       [&](Block statements, bool /*parallel*/, kernel::PoolSizes) {
                         llvm::move(statements, std::back_inserter(block));
                       });
}

}  // namespace ferry::cpu
