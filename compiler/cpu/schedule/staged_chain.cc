#include "compiler/cpu/schedule/staged_chain.h"

#include <map>
#include <numeric>

#include "compiler/cpu/loops/loops.h"
#include "compiler/cpu/target/tuning.h"
#include "compiler/kernel/limits.h"

namespace ferry::cpu {
namespace {

using kernel::Expr;
using kernel::Nest;

// The ops that differ from lane to lane, in order. Loads, tests and indices are not among them: a stage makes those
// that it needs itself.
struct Chain {
  std::vector<Expr> ops;
  std::vector<size_t> last_uses;  // the number of an op, or past them all for a store
  int64_t depth = 0;
  int64_t accesses = 0;  // loads and stores
};

Chain ChainOf(const Nest& nest) {
  const std::vector<Expr> nodes = Collect(nest.StoreRoots());
  Chain chain{.accesses = std::ssize(nest.stores)};
  llvm::DenseMap<Expr, int64_t> depths = {{nest.axes.back().variable, 0}};  // of what varies
  llvm::DenseMap<Expr, size_t> numbers, last_uses;
  for (Expr node : nodes) {
    int64_t depth = -1;
    for (Expr operand : node->operands) depth = std::max(depth, depths.lookup_or(operand, -1));
    if (depth < 0) continue;
    chain.accesses += node->op == kernel::Op::kLoad;
    const bool is_op = node->type != kernel::Type::kIndex && node->type != kernel::Type::kBool &&
                       node->op != kernel::Op::kBitcast && (node->op != kernel::Op::kLoad || depth > 0);
    chain.depth = std::max(chain.depth, depths[node] = depth + is_op);
    if (!is_op) continue;
    numbers[node] = chain.ops.size();
    chain.ops.push_back(node);
  }
  for (Expr root : nest.StoreRoots()) last_uses[root] = chain.ops.size();
  for (Expr node : llvm::reverse(nodes)) {
    const size_t use = numbers.lookup_or(node, last_uses.lookup(node));
    for (Expr operand : node->operands) last_uses[operand] = std::max(last_uses.lookup(operand), use);
  }
  for (Expr op : chain.ops) chain.last_uses.push_back(last_uses.lookup(op));
  return chain;
}

// The first op of each stage but the first, where few values pass.
llvm::SmallVector<size_t> CutsOf(const Chain& chain) {
  const size_t least = kMinStageOps, count = chain.ops.size();
  std::vector<int64_t> passing(count + 2);
  for (auto [number, last] : llvm::enumerate(chain.last_uses)) ++passing[number + 1], --passing[last + 1];
  std::partial_sum(passing.begin(), passing.end(), passing.begin());
  llvm::SmallVector<size_t> cuts;
  for (size_t start = 0; start + 2 * least < count;) {
    const auto from = passing.begin() + static_cast<int64_t>(start + least);
    start = std::min_element(from, from + static_cast<int64_t>(std::min(least, count - start - 2 * least))) -
            passing.begin();
    if (passing[start] <= kMaxPassingValues) cuts.push_back(start);
  }
  return cuts;
}

// Only some stages touch memory, so they ask for the next tile's part of it to come during the others.
void PrefetchNextTile(Nest& stage, const kernel::Kernel& kernel) {
  const kernel::Axis axis = stage.axes[0];
  const auto fetching = [&](Expr value, int buffer, Expr index) {
    const bool streams = kernel.buffers[buffer].bytes >= kMinPrefetchedBytes && StrideOf(index, axis.variable) == 1;
    return streams ? stage.builder->Prefetching(value, buffer, Plus(index, axis.extent())) : value;
  };
  kernel::Substitution reads;
  for (Expr node : Collect(stage.StoreRoots())) {
    if (node->op == kernel::Op::kLoad && !node->operands[0]->reads_memory)
      reads.Bind(node, fetching(node, static_cast<int>(node->immediate), node->operands[0]));
  }
  stage.Apply(reads);
  for (kernel::Store& store : stage.stores) store.value = fetching(store.value, store.buffer, store.index);
}

// `nest` has one axis.
void AppendStages(Nest nest, const Target& target, kernel::Kernel& kernel, kernel::Block& block) {
  const Chain chain = ChainOf(nest);
  const Expr slot = nest.axes[0].variable, always = kernel.builder.Bool(true);
  llvm::DenseMap<Expr, Expr> stored;
  std::multimap<size_t, int> buffers;  // by the last op that reads what they hold
  const auto append = [&](kernel::Stores stores) {
    kernel::Substitution reads;
    for (auto [value, load] : stored) reads.Bind(value, load);
    Nest stage{.builder = nest.builder, .axes = nest.axes, .stores = std::move(stores)};
    stage.Apply(reads);
    Plan plan = ChoosePlan(stage, target);
    // Its iterations overlap by themselves.
    if (plan.vector_axis) plan.tiles[plan.vector_axis] = std::min(plan.lanes, plan.TileOf(stage.axes[0]));
    PrefetchNextTile(stage, kernel);
    AppendLoops(stage, plan, 0, block);
  };
  for (size_t first = 0; const size_t end : CutsOf(chain)) {
    kernel::Stores stores;
    for (size_t number = std::exchange(first, end); number < end; ++number) {
      if (chain.last_uses[number] < end) continue;
      const int64_t bytes = nest.axes[0].extent() * BytesOf(chain.ops[number]->type);
      const auto spent = std::find_if(buffers.begin(), buffers.lower_bound(end),
                                      [&](const auto& each) { return kernel.buffers[each.second].bytes == bytes; });
      const int buffer = spent != buffers.lower_bound(end) ? buffers.extract(spent).mapped()
                                                           : kernel.AddBuffer(kernel::Buffer::Kind::kPrivate, bytes);
      buffers.emplace(chain.last_uses[number], buffer);
      stores.push_back({buffer, slot, chain.ops[number], always});
    }
    append(stores);
    for (const kernel::Store& each : stores)
      stored[each.value] = kernel.builder.Load(each.buffer, each.value->type, slot, always);
  }
  append(nest.stores);
}

// In points. One that divides the axis saves the code for a rest.
int64_t TileOf(int64_t extent, int64_t lanes) {
  for (int64_t vectors = kMaxStagedVectors; vectors >= kMinStagedVectors; --vectors) {
    if (extent % (vectors * lanes) == 0) return vectors * lanes;
  }
  return std::min(kMaxStagedVectors, extent / lanes) * lanes;
}

bool GainsByStages(const Nest& nest, const Plan& plan) {
  const auto is_plain = [&](const kernel::Axis& axis) {
    return !axis.ordered && (axis.variable == plan.vector_axis || plan.TileOf(axis) == 1);
  };
  if (!nest.accumulators.empty() || !nest.limits.empty() || nest.axes.empty() || !llvm::all_of(nest.axes, is_plain) ||
      plan.cycles < kMinStagedCycles || plan.transposed_axis || plan.vector_axis != nest.axes.back().variable ||
      nest.axes.back().extent() < kMinStagedVectors * plan.lanes) {
    return false;
  }
  const Chain chain = ChainOf(nest);
  return chain.depth >= kMinStagedDepth && std::ssize(chain.ops) >= kMinOpsPerAccess * chain.accesses &&
         !CutsOf(chain).empty();
}

}  // namespace

std::optional<StagedTiles> ScheduleStagedChain(const Nest& nest, const Plan& plan, const Target& target,
                                               kernel::Kernel& kernel, bool threads, Sink sink) {
  if (!GainsByStages(nest, plan)) return std::nullopt;
  const int64_t extent = nest.axes.back().extent(), tile = TileOf(extent, plan.lanes), rest = extent % tile;
  Nest tiles = nest;
  tiles.Split(tiles.Restrict(plan.vector_axis, 0, extent - rest), tile);
  const auto outer = llvm::to_vector(llvm::ArrayRef(tiles.axes).drop_back());
  const auto counts =
      llvm::map_to_vector(outer, [&](const kernel::Axis& axis) { return kernel.builder.Index(axis.extent()); });
  kernel::Block block;
  AppendJoinedLoop(block, counts, kernel.builder,
                   [&](Expr /*number*/, llvm::ArrayRef<Expr> digits, kernel::Block& body) {
                     for (auto [axis, digit] : llvm::zip(outer, digits)) tiles.Replace(axis.variable, {}, digit);
                     AppendStages(std::move(tiles), target, kernel, body);
                   });
  sink(std::move(block), threads && PointsOf(outer) > 1 && plan.cycles >= kMinParallelCycles, {});
  StagedTiles staged{.cycles = plan.cycles * static_cast<double>(extent - rest) / static_cast<double>(extent)};
  if (rest > 0) staged.rest.emplace(nest).Restrict(plan.vector_axis, extent - rest, rest);
  return staged;
}

}  // namespace ferry::cpu
