#include "compiler/cpu/schedule/staged_chain.h"

#include <map>
#include <numeric>

#include <llvm/ADT/SetVector.h>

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
  int64_t accesses = 0;  // stores, and loads but those from small tables
};

using Numbers = llvm::SmallSetVector<size_t, 4>;

// Keeps the order of the ops, but for those that are the last to read a value, which go as early as they can. A
// polynomial's derivative then follows it step by step, and its terms do not all wait. The last "op" is the stores.
std::vector<size_t> ThriftyOrder(llvm::ArrayRef<Numbers> inputs) {
  std::vector<Numbers> readers(inputs.size());  // that have no place yet
  for (auto [op, read] : llvm::enumerate(inputs)) {
    for (const size_t input : read) readers[input].insert(op);
  }
  llvm::SetVector<size_t> order;
  const auto is_due = [&](size_t op) {
    return llvm::all_of(inputs[op], [&](size_t input) { return order.contains(input); }) &&
           llvm::any_of(inputs[op], [&](size_t input) { return readers[input].size() == 1; });
  };
  for (size_t next = 0; next < inputs.size(); ++next) {
    for (llvm::SmallVector<size_t> pending = {next}; !pending.empty();) {
      const size_t op = pending.pop_back_val();
      if (order.contains(op) || (op != next && !is_due(op))) continue;
      order.insert(op);
      llvm::append_range(pending, llvm::reverse(readers[op]));
      for (const size_t input : inputs[op]) {
        readers[input].remove(op);
        if (readers[input].size() == 1) pending.push_back(readers[input][0]);
      }
    }
  }
  return {order.begin(), order.end()};
}

Chain ChainOf(const Nest& nest) {
  Chain chain{.accesses = std::ssize(nest.stores)};
  llvm::DenseMap<Expr, int64_t> depths = {{nest.axes.back().variable, 0}};  // of what varies
  llvm::DenseMap<Expr, Numbers> made_of;                                    // the nearest ops
  const auto inputs_of = [&](llvm::ArrayRef<Expr> operands) {
    Numbers all;
    for (Expr operand : operands) all.insert_range(made_of[operand]);
    return all;
  };
  std::vector<Expr> ops;
  std::vector<Numbers> inputs;
  for (Expr node : Collect(nest.StoreRoots())) {
    int64_t depth = -1;
    for (Expr operand : node->operands) depth = std::max(depth, depths.lookup_or(operand, -1));
    if (depth < 0) continue;
    if (node->op == kernel::Op::kLoad)
      chain.accesses +=
          depth == 0 || (node->operands[0]->max - node->operands[0]->min) * BytesOf(node->type) > kL1Bytes;
    const bool is_op = node->type != kernel::Type::kIndex && node->type != kernel::Type::kBool &&
                       node->op != kernel::Op::kBitcast && (node->op != kernel::Op::kLoad || depth > 0);
    chain.depth = std::max(chain.depth, depths[node] = depth + is_op);
    Numbers read = inputs_of(node->operands);
    if (is_op) {
      inputs.push_back(std::exchange(read, {}));
      read.insert(ops.size());
      ops.push_back(node);
    }
    made_of[node] = std::move(read);
  }
  inputs.push_back(inputs_of(nest.StoreRoots()));
  const std::vector<size_t> order = ThriftyOrder(inputs);
  std::vector<size_t> last_uses(ops.size());
  for (auto [place, op] : llvm::enumerate(order)) {
    for (const size_t input : inputs[op]) last_uses[input] = place;
  }
  for (const size_t op : llvm::drop_end(order)) {
    chain.ops.push_back(ops[op]);
    chain.last_uses.push_back(last_uses[op]);
  }
  return chain;
}

struct Cuts {
  llvm::SmallVector<size_t> firsts;  // the first op of each stage but the first
  int64_t most_passing = 1;          // values, from one stage to later ones
};

// They lie where few values pass.
Cuts CutsOf(const Chain& chain) {
  const size_t least = kMinStageOps, count = chain.ops.size();
  std::vector<int64_t> passing(count + 2);
  for (auto [number, last] : llvm::enumerate(chain.last_uses)) ++passing[number + 1], --passing[last + 1];
  std::partial_sum(passing.begin(), passing.end(), passing.begin());
  Cuts cuts;
  for (size_t start = 0; start + 2 * least < count;) {
    const auto from = passing.begin() + static_cast<int64_t>(start + least);
    start = std::min_element(from, from + static_cast<int64_t>(std::min(least, count - start - 2 * least))) -
            passing.begin();
    if (passing[start] > kMaxPassingValues) continue;
    cuts.firsts.push_back(start);
    cuts.most_passing = std::max(cuts.most_passing, passing[start]);
  }
  return cuts;
}

// Only some stages touch memory, so they ask for the next tile's part of it to come during the others.
void PrefetchNextTile(Nest& stage, const kernel::Kernel& kernel) {
  const int64_t points = PointsOf(stage.axes);
  const auto fetching = [&](Expr value, int buffer, Expr index) {
    const bool streams = kernel.buffers[buffer].bytes >= kMinPrefetchedBytes &&
                         StrideOf(index, stage.axes[0].variable) == points / stage.axes[0].extent();
    return streams ? stage.builder->Prefetching(value, buffer, Plus(index, points)) : value;
  };
  kernel::Substitution reads;
  for (Expr node : Collect(stage.StoreRoots())) {
    if (node->op == kernel::Op::kLoad && !node->operands[0]->reads_memory)
      reads.Bind(node, fetching(node, static_cast<int>(node->immediate), node->operands[0]));
  }
  stage.Apply(reads);
  for (kernel::Store& store : stage.stores) store.value = fetching(store.value, store.buffer, store.index);
}

// `nest` is one tile.
void AppendStages(Nest nest, const Target& target, kernel::Kernel& kernel, kernel::Block& block) {
  const Chain chain = ChainOf(nest);
  const Cuts cuts = CutsOf(chain);
  const Expr slot = OffsetIn(kernel.builder, nest.axes), always = kernel.builder.Bool(true);
  llvm::DenseMap<Expr, Expr> stored;
  std::multimap<size_t, int> buffers;  // by the last op that reads what they hold
  const auto append = [&](kernel::Stores stores) {
    kernel::Substitution reads;
    for (auto [value, load] : stored) reads.Bind(value, load);
    Nest stage{.builder = nest.builder, .axes = nest.axes, .stores = std::move(stores)};
    stage.Apply(reads);
    Plan plan = ChoosePlan(stage, target);
    // Its iterations overlap by themselves.
    if (plan.vector_axis) plan.tiles[plan.vector_axis] = std::min(plan.lanes, plan.tiles[plan.vector_axis]);
    PrefetchNextTile(stage, kernel);
    AppendLoops(stage, plan, 0, block);
  };
  for (size_t first = 0; const size_t end : cuts.firsts) {
    kernel::Stores stores;
    for (size_t number = std::exchange(first, end); number < end; ++number) {
      if (chain.last_uses[number] < end) continue;
      const int64_t bytes = PointsOf(nest.axes) * BytesOf(chain.ops[number]->type);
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

// A tile is `length` of the axis `number`, and all of the axis after it, if there is one.
struct Tile {
  size_t number;
  int64_t length;
};

// In units of `unit` points, each of `vectors` vectors. One that divides the axis saves the code for a rest, which is
// worth some excess.
int64_t LengthOf(int64_t extent, int64_t unit, int64_t vectors, int64_t vectors_that_fit) {
  const int64_t least = std::max<int64_t>(llvm::divideCeilSigned(kMinStagedVectors, vectors), 2);
  const int64_t limit = kMaxStagedVectors / vectors, most = std::clamp(vectors_that_fit / vectors, least, limit);
  std::optional<int64_t> dividing;
  for (int64_t units = least; units <= std::min(dividing ? most : 2 * most, limit); ++units) {
    if (extent % (units * unit) == 0) dividing = units;
  }
  return dividing.value_or(std::min(most, extent / unit)) * unit;
}

// Nothing unless the nest gains by stages.
std::optional<Tile> ChooseTile(const Nest& nest, const Plan& plan, const Target& target) {
  const auto is_plain = [&](const kernel::Axis& axis) {
    return !axis.ordered && (axis.variable == plan.vector_axis || plan.TileOf(axis) == 1);
  };
  if (!nest.accumulators.empty() || !nest.limits.empty() || nest.axes.empty() || !llvm::all_of(nest.axes, is_plain) ||
      plan.cycles < kMinStagedCycles || plan.transposed_axis || plan.vector_axis != nest.axes.back().variable) {
    return std::nullopt;
  }
  // Short rows, such as the channels of an image, are taken several at a time.
  const bool by_rows = nest.axes.back().extent() < kMinStagedVectors * plan.lanes;
  if (by_rows && (nest.axes.size() == 1 || nest.axes.end()[-2].extent() < kMinStagedVectors)) return std::nullopt;
  const Chain chain = ChainOf(nest);
  const Cuts cuts = CutsOf(chain);
  const auto [min_depth, ops_per_access] =
      target.vector_registers < 32 ? kStagedWithFewRegisters : kStagedWithManyRegisters;
  if (chain.depth < min_depth || std::ssize(chain.ops) < ops_per_access * chain.accesses || cuts.firsts.empty())
    return std::nullopt;
  const size_t number = nest.axes.size() - 1 - by_rows;
  return Tile{number, LengthOf(nest.axes[number].extent(), by_rows ? 1 : plan.lanes,
                               by_rows ? llvm::divideCeilSigned(nest.axes.back().extent(), plan.lanes) : 1,
                               kMaxPassingBytes / (cuts.most_passing * target.vector_bytes))};
}

}  // namespace

bool RunsInStages(const Nest& nest, const Plan& plan, const Target& target) {
  return ChooseTile(nest, plan, target).has_value();
}

std::optional<StagedTiles> ScheduleStagedChain(const Nest& nest, const Plan& plan, const Target& target,
                                               kernel::Kernel& kernel, bool threads, Sink sink) {
  const std::optional<Tile> tile = ChooseTile(nest, plan, target);
  if (!tile) return std::nullopt;
  const kernel::Axis cut = nest.axes[tile->number];
  const int64_t extent = cut.extent(), rest = extent % tile->length;
  Nest tiles = nest;
  tiles.Split(tiles.Restrict(cut.variable, 0, extent - rest), tile->length);
  const auto outer = llvm::to_vector(llvm::ArrayRef(tiles.axes).drop_back(nest.axes.size() - tile->number));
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
  if (rest > 0) staged.rest.emplace(nest).Restrict(cut.variable, extent - rest, rest);
  return staged;
}

}  // namespace ferry::cpu
