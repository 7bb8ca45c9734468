#include "compiler/cpu/schedule/short_rows.h"

#include "compiler/cpu/loops/plan.h"
#include "compiler/cpu/schedule/staged_chain.h"
#include "compiler/cpu/target/tuning.h"
#include "compiler/kernel/transforms.h"

namespace ferry::cpu {
namespace {

using kernel::Axis;
using kernel::Expr;
using kernel::Nest;

// Of the rows that are counted by the axis `number`, takes `groups` of `size` from `first` on. Each group is one axis.
Nest JoinRows(Nest nest, size_t number, int64_t first, int64_t groups, int64_t size) {
  const std::vector<Axis> inner(nest.axes.begin() + number, nest.axes.end());
  auto extents = llvm::map_to_vector(inner, [](const Axis& axis) { return axis.extent(); });
  extents[0] = size;
  nest.axes.resize(number);
  const Expr start = Plus(Times(nest.AddAxis(groups), size), first);
  auto digits = Delinearize(nest.AddAxis(llvm::product_of(extents)), extents);
  digits[0] = start + digits[0];
  kernel::Substitution joined;
  for (auto [axis, digit] : llvm::zip(inner, digits)) joined.Bind(axis.variable, digit);
  nest.Apply(joined);
  return nest;
}

double CyclesOf(llvm::ArrayRef<Nest> nests, const Target& target) {
  double cycles = 0;
  for (const Nest& nest : nests) {
    const Plan plan = ChoosePlan(nest, target);
    cycles += plan.cycles * (RunsInStages(nest, plan, target) ? kStagedShare : 1);
  }
  return cycles;
}

}  // namespace

std::vector<Nest> JoinRowsOrPartition(Nest nest, const Target& target) {
  std::vector<Nest> pieces = Partition(nest);
  if (nest.axes.size() < 2 || !nest.accumulators.empty() || !nest.limits.empty() ||
      llvm::any_of(nest.axes, [](const Axis& axis) { return axis.ordered; })) {
    return pieces;
  }
  size_t number = nest.axes.size() - 1;
  int64_t row = 1;
  for (; number > 0 && row * nest.axes[number].extent() <= kMaxJoinedRow; --number) row *= nest.axes[number].extent();
  const int64_t rows = nest.axes[number].extent(), lanes = target.vector_bytes / 4;
  if (row == 1 || rows < lanes) return pieces;

  const double apart = CyclesOf(pieces, target);
  if (apart < kMinJoinedRowsCycles) return pieces;
  std::vector<Nest> joined = {JoinRows(nest, number, 0, rows / lanes, lanes)};
  if (const int64_t rest = rows % lanes) joined.push_back(JoinRows(nest, number, rows - rest, 1, rest));
  return CyclesOf(joined, target) < kMaxJoinedRowsShare * apart ? joined : pieces;
}

}  // namespace ferry::cpu
