#include "compiler/cuda/schedule/schedule.h"

#include "compiler/cuda/target/tuning.h"
#include "compiler/kernel/transforms.h"

namespace ferry::cuda {
namespace {

using kernel::Expr;
using kernel::Nest;
using kernel::Op;

bool MayCollide(const Nest& nest) {
  return llvm::any_of(nest.axes, [](const kernel::Axis& axis) { return axis.ordered; });
}

// A thread would compute every piece of a concatenation. A pad costs it only a test.
bool Concatenates(const Nest& nest) {
  return llvm::any_of(Collect(nest.Roots()), [](Expr node) {
    return node->op == Op::kSelect && node->operands[0]->op == Op::kIsNegative && !node->operands[1]->is_constant() &&
           !node->operands[2]->is_constant();
  });
}

}  // namespace

void WriteNest(Nest nest, const Team& team) {
  if (MayCollide(nest)) return WriteOrderedScatter(std::move(nest), team);
  Normalize(nest);
  if (nest.is_scan) return WriteScan(std::move(nest), team);
  if (!nest.accumulators.empty()) return WriteReduction(std::move(nest), team);
  if (!Concatenates(nest)) return WritePoints(std::move(nest), team);
  for (Nest& piece : Partition(std::move(nest))) WritePoints(std::move(piece), team);
}

void Schedule(Nest nest, kernel::Kernel& kernel) {
  std::vector<Nest> nests;
  if (MayCollide(nest)) {
    if (!ScheduleAtomicScatter(nest, kernel)) nests.push_back(std::move(nest));
  } else {
    Normalize(nest);
    const auto split = nest.is_scan ? SplitLongScan : SplitLongReduction;
    nests = split(std::move(nest), kernel);
  }
  for (Nest& each : nests) {
    Writer::AddLaunch(kernel, kBlockThreads,
                      [&](Writer& writer) { WriteNest(std::move(each), Team(writer, Scope::kGrid)); });
  }
}

}  // namespace ferry::cuda
