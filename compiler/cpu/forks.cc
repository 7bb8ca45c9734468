#include "compiler/cpu/forks.h"

#include <llvm/ADT/IntEqClasses.h>

#include "compiler/cpu/library_calls.h"
#include "compiler/cpu/schedule/lower_fusion.h"
#include "compiler/cpu/target/tuning.h"
#include "compiler/report/cost.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/hlo/ir/ops.h"

namespace ferry::cpu {
namespace {

using mlir::Operation;

struct Step {
  enum Kind : uint8_t { kSerial, kParallel, kUndecided };

  Operation* op;
  Kind kind;
  double runs;
  double cycles, bytes;  // of one run; the cycles are those beyond what repays a fork
};

std::optional<Step> AsStep(Operation* op, const BufferAssignment& buffers, KernelTable& kernels) {
  if (mlir::isa<hlo::ForEachOp>(op)) return Step{op, Step::kParallel, hlo::RunsOf(op).assumed, 0, CostOf(op).bytes};
  if (!HasKernel(op, buffers)) {
    if (!IsLibraryCall(op)) return std::nullopt;
    // An FFT's plan does not say, and its tables are too costly to make twice.
    const bool is_serial = !mlir::isa<hlo::FftOp>(op) && PlanLibraryCall(op).is_serial;
    return Step{op, is_serial ? Step::kSerial : Step::kParallel, hlo::RunsOf(op).assumed, 0, CostOf(op).bytes};
  }
  const kernel::Kernel& kernel = kernels.CallOf(op).named->kernel;
  Step step{op, Step::kSerial, hlo::RunsOf(op).assumed, kernel.cycles - kForkCycles, CostOf(op).bytes};
  if (kernel.is_parallel())
    step.kind = step.cycles < kCyclesPerMovedByte * step.bytes ? Step::kUndecided : Step::kParallel;
  return step;
}

// What is never written may be in every core's cache at once.
bool MovesBetweenCores(const Slot& slot) {
  return (slot.kind == Slot::Kind::kArena || slot.kind == Slot::Kind::kResult) && slot.bytes <= kMaxCachedBytes;
}

}  // namespace

llvm::DenseSet<Operation*> FindNeedlessForks(mlir::func::FuncOp function, const BufferAssignment& buffers,
                                             KernelTable& kernels) {
  std::vector<Step> steps;
  std::vector<llvm::SmallVector<unsigned, 2>> users(buffers.slots.size());
  function.walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    const std::optional<Step> step = AsStep(op, buffers, kernels);
    if (!step) return mlir::WalkResult::advance();
    for (mlir::Value value : llvm::concat<mlir::Value>(op->getOperands(), op->getResults())) {
      auto& list = users[buffers.SlotOf(value)];
      if (list.empty() || list.back() != steps.size()) list.push_back(steps.size());
    }
    steps.push_back(*step);
    return mlir::WalkResult::skip();
  });

  // Undecided steps that share an array are decided together.
  llvm::IntEqClasses groups(steps.size());
  std::vector<double> gains(steps.size());  // cycles that forking saves, less those that it costs
  for (auto [slot, list] : llvm::zip(buffers.slots, users)) {
    const auto* first = llvm::find_if(list, [&](unsigned user) { return steps[user].kind == Step::kUndecided; });
    if (first == list.end() || !MovesBetweenCores(slot)) continue;
    double touched[3] = {};
    for (const unsigned user : list) {
      touched[steps[user].kind] += steps[user].runs * std::min<double>(steps[user].bytes, slot.bytes);
      if (steps[user].kind == Step::kUndecided) groups.join(*first, user);
    }
    const auto shared_with = [&](Step::Kind kind) { return std::min(touched[kind], touched[Step::kUndecided]); };
    // What moves to another core must move back for the next run.
    gains[*first] += 2 * kCyclesPerMovedByte * (shared_with(Step::kParallel) - shared_with(Step::kSerial));
  }
  groups.compress();
  std::vector<double> group_gains(groups.getNumClasses());
  for (auto [number, step] : llvm::enumerate(steps))
    group_gains[groups[number]] += gains[number] + step.runs * step.cycles;

  llvm::DenseSet<Operation*> needless;
  for (auto [number, step] : llvm::enumerate(steps)) {
    if (step.kind == Step::kUndecided && group_gains[groups[number]] < 0) needless.insert(step.op);
  }
  return needless;
}

}  // namespace ferry::cpu
