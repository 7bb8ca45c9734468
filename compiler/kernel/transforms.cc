#include "compiler/kernel/transforms.h"

#include <llvm/Support/MathExtras.h>

#include "compiler/kernel/terms.h"

namespace ferry::kernel {
namespace {

std::vector<Expr> NodesWithLimits(const Nest& nest) {
  std::vector<Expr> roots = nest.Roots();
  llvm::append_range(roots, llvm::concat<const Expr>(nest.limits, nest.step_limits));
  return Collect(roots);
}

bool SplitAtDivision(Nest& nest) {
  auto is_axis = [&](Expr term) {
    return llvm::any_of(llvm::concat<Axis>(nest.axes, nest.reduced),
                        [&](const Axis& axis) { return axis.variable == term; });
  };
  for (Expr node : NodesWithLimits(nest)) {
    if (node->op != Op::kFloorDiv && node->op != Op::kFloorMod) continue;
    for (auto [term, coefficient] : Terms(node->operands[0]).terms) {
      const int64_t inner = node->immediate / std::gcd(node->immediate, coefficient), extent = term->max + 1;
      if (inner > 1 && inner < extent && extent % inner == 0 && is_axis(term)) {
        nest.Split(term, inner);
        return true;
      }
    }
  }
  return false;
}

void MergeNeighbours(Nest& nest, std::vector<Axis>& axes) {
  if (axes.size() < 2) return;
  // Every use of an axis, as a sum.
  std::vector<Terms> uses;
  for (const Store& store : nest.stores) uses.emplace_back(store.index);
  for (Expr node : NodesWithLimits(nest)) {
    for (Expr operand : node->operands) {
      if (operand->type == Type::kIndex && node->op != Op::kAffine) uses.emplace_back(operand);
    }
  }
  Substitution substitution;
  std::vector<Axis> merged;
  for (size_t first = 0, last = 0; first < axes.size(); first = ++last) {
    auto continues = [&](const Axis& outer, const Axis& inner) {
      return outer.ordered == inner.ordered && llvm::all_of(uses, [&](const Terms& use) {
               return use.CoefficientOf(outer.variable) == use.CoefficientOf(inner.variable) * inner.extent();
             });
    };
    for (; last + 1 < axes.size() && continues(axes[last], axes[last + 1]); ++last) {
      substitution.Bind(axes[last].variable, nest.builder->Index(0));
    }
    merged.push_back(axes[last]);
    if (last == first) continue;
    merged.back().variable =
        nest.builder->IndexVariable(0, PointsOf(llvm::ArrayRef(axes).slice(first, last - first + 1)) - 1);
    substitution.Bind(axes[last].variable, merged.back().variable);
  }
  if (merged.size() == axes.size()) return;
  axes = std::move(merged);
  nest.Apply(substitution);
}

// The places along `axis` where a bounds check starts or stops being certain, in order.
std::vector<int64_t> EdgesOf(llvm::ArrayRef<Expr> nodes, const Axis& axis) {
  std::vector<int64_t> edges;
  for (Expr node : nodes) {
    if (node->op != Op::kIsNegative) continue;
    Expr index = node->operands[0];
    int64_t step = Terms(index).CoefficientOf(axis.variable);
    if (step == 0) continue;
    if (step < 0) {
      index = Plus(Times(index, -1), -1);  // negative just when the original is not
      step = -step;
    }
    const Expr rest = index - Times(axis.variable, step);
    if (rest->max - rest->min > step * axis.extent() / 4) continue;
    for (int64_t bound : {rest->min, rest->max}) {
      const int64_t edge = llvm::divideCeilSigned(-bound, step);
      if (edge > 0 && edge < axis.extent()) edges.push_back(edge);
    }
  }
  llvm::sort(edges);
  edges.erase(llvm::unique(edges), edges.end());
  return edges;
}

// Whether a choice between two computed values depends on where along `axis` it is made.
bool ChoosesAlong(llvm::ArrayRef<Expr> nodes, const Axis& axis) {
  return llvm::any_of(nodes, [&](Expr node) {
    return node->op == Op::kSelect && node->operands[0]->op == Op::kIsNegative && !node->operands[1]->is_constant() &&
           !node->operands[2]->is_constant() && Terms(node->operands[0]->operands[0]).CoefficientOf(axis.variable) != 0;
  });
}

void PartitionInto(Nest nest, bool outermost_only, int64_t& budget, std::vector<Nest>& pieces) {
  Normalize(nest);
  const std::vector<Expr> nodes = Collect(nest.Roots());
  auto size_of = [](const Nest& piece) { return std::ssize(Collect(piece.Roots())); };
  bool innermost = true;
  for (const Axis& axis : llvm::reverse(nest.axes)) {
    if (axis.ordered || axis.extent() <= kTinyExtent) continue;
    // Along an outer axis, a pad costs only a scalar test.
    const bool worthwhile = std::exchange(innermost, false) || ChoosesAlong(nodes, axis);
    if (outermost_only && &axis != nest.axes.data()) continue;
    const std::vector<int64_t> edges = worthwhile ? EdgesOf(nodes, axis) : std::vector<int64_t>();
    if (edges.empty()) continue;
    const int64_t edge = edges[edges.size() / 2];
    Nest low = nest, high = nest;
    low.Restrict(axis.variable, 0, edge);
    high.Restrict(axis.variable, edge, axis.extent() - edge);
    const int64_t growth = size_of(low) + size_of(high) - std::ssize(nodes);
    if (growth > budget) continue;
    budget -= growth;
    PartitionInto(std::move(low), outermost_only, budget, pieces);
    PartitionInto(std::move(high), outermost_only, budget, pieces);
    return;
  }
  pieces.push_back(std::move(nest));
}

std::vector<Nest> Partition(Nest nest, bool outermost_only) {
  constexpr int64_t kFreeGrowth = 150;
  int64_t budget = kFreeGrowth + 2 * std::ssize(Collect(nest.Roots()));
  std::vector<Nest> pieces;
  PartitionInto(std::move(nest), outermost_only, budget, pieces);
  return pieces;
}

// Whether `variable` is a digit of `index`: the other terms move it by whole periods of it, or by less than one step.
bool IsDigitOf(Expr variable, Expr index) {
  const Terms sum(index);
  const int64_t step = sum.CoefficientOf(variable), period = step * (variable->max + 1);
  if (step <= 0) return false;
  int64_t spread = 0;
  for (auto [term, coefficient] : sum.terms) {
    if (term != variable && coefficient % period != 0) spread += std::abs(coefficient) * (term->max - term->min);
  }
  return spread < step;
}

}  // namespace

void Normalize(Nest& nest) {
  while (SplitAtDivision(nest)) {
  }
  MergeNeighbours(nest, nest.axes);
  MergeSteps(nest);
}

void MergeSteps(Nest& nest) { MergeNeighbours(nest, nest.reduced); }

std::vector<Nest> Partition(Nest nest) { return Partition(std::move(nest), /*outermost_only=*/false); }
std::vector<Nest> PartitionOutermost(Nest nest) { return Partition(std::move(nest), /*outermost_only=*/true); }

Expr IndependentAxis(const Nest& nest) {
  for (const Axis& axis : nest.axes) {
    auto is_digit = [&](const Store& store) { return IsDigitOf(axis.variable, store.index); };
    if (!axis.ordered && llvm::all_of(nest.stores, is_digit)) return axis.variable;
  }
  return {};
}

std::vector<Nest> SplitReduction(Nest nest, Expr axis, int64_t chunks, Kernel& kernel) {
  Builder& builder = kernel.builder;
  const int64_t extent = axis->max + 1, length = TileFor(extent, llvm::divideCeilSigned(extent, chunks));
  const int64_t whole = extent / length, parts = llvm::divideCeilSigned(extent, length), points = PointsOf(nest.axes);
  Expr point = builder.Index(0);
  for (const Axis& outer : nest.axes) point = Times(point, outer.extent()) + outer.variable;

  Nest total = nest;
  total.reduced.clear();
  total.step_limits.clear();
  const Expr part = total.AddReducedAxis(parts);
  // Where nothing is stored, the total is made of what happens to be in the workspace.
  Expr guard = nest.stores[0].guard;
  const auto is_read = [read = Collect(guard)](const Accumulator& sum) { return llvm::is_contained(read, sum.value); };
  if (!llvm::all_equal(llvm::map_range(nest.stores, std::mem_fn(&Store::guard))) ||
      llvm::any_of(nest.accumulators, is_read))
    guard = builder.Bool(true);
  nest.stores.clear();
  for (Accumulator& accumulator : total.accumulators) {
    const Type type = accumulator.value->type, stored = type == Type::kBool ? Type::kI8 : type;
    const int buffer = kernel.AddBuffer(Buffer::Kind::kWorkspace, parts * points * BytesOf(stored));
    const Expr index = Times(part, points) + point, loaded = builder.Load(buffer, stored, index, builder.Bool(true));
    nest.stores.push_back({buffer, index, builder.Cast(Op::kConvertU, accumulator.value, stored), guard});
    accumulator.input = type == stored ? loaded : Apply(Op::kNe, {loaded, builder.Int(stored, 0)});
    accumulator.factor = {};
  }

  std::vector<Nest> nests;
  auto add_parts = [&](int64_t first, int64_t count, int64_t steps) {
    Nest& partial = nests.emplace_back(nest);
    const Expr chunk = builder.IndexVariable(0, count - 1), step = builder.IndexVariable(0, steps - 1);
    if (count > 1) partial.axes.insert(partial.axes.begin(), {chunk});
    partial.Replace(axis, step, Times(Plus(chunk, first), length) + step);
    partial.Replace(part, {}, Plus(chunk, first));
  };
  add_parts(0, whole, length);
  if (parts > whole) add_parts(whole, 1, extent % length);
  nests.push_back(std::move(total));
  return nests;
}

int64_t TileFor(int64_t extent, int64_t limit) {
  constexpr int64_t kMaxTries = 1024;
  if (extent <= limit) return extent;
  for (int64_t tile = limit; 2 * tile > limit && limit - tile < kMaxTries; --tile) {
    if (extent % tile == 0) return tile;
  }
  return limit;
}

}  // namespace ferry::kernel
