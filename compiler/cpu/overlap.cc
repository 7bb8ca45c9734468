#include "compiler/cpu/overlap.h"

#include <mlir/IR/Builders.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "compiler/buffers/liveness.h"
#include "compiler/cpu/library_calls.h"
#include "compiler/cpu/parts.h"
#include "compiler/cpu/target/tuning.h"
#include "compiler/report/cost.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/hlo/ir/overlap.h"

namespace ferry::cpu {
namespace {

using mlir::Operation;

// Roughly. Infinite if a step is better shared among the threads.
double CyclesOf(Operation& op) {
  if (mlir::isa<hlo::ForEachOp>(op)) return INFINITY;
  if (!hlo::IsControlFlow(&op)) {
    const Cost cost = CostOf(&op);
    const double cycles = std::max(cost.flops / kFlopsPerCycle, cost.bytes / kBytesPerCycle);
    const double most = IsLibraryCall(&op) ? kMinParallelCycles : kMaxOverlappedKernelCycles;
    return cycles > most ? INFINITY : cycles + kStepCycles * (cycles > 0);
  }
  double cycles = 0;
  for (mlir::Region& region : op.getRegions()) {
    for (Operation& inner : region.front()) cycles += CyclesOf(inner);
  }
  auto loop = mlir::dyn_cast<hlo::WhileOp>(op);
  return loop ? cycles * hlo::KnownTrips(loop).value_or(kOverlappedUnknownTrips) : cycles;
}

// Zero for an op that is not worth a thread of its own, or cannot have one.
double OverlappableCycles(Operation& op) {
  if (!mlir::isa<hlo::WhileOp>(op) || CountSteps(op) > kMaxPartSteps || !mlir::isMemoryEffectFree(&op)) return 0;
  const double cycles = CyclesOf(op);
  return std::isfinite(cycles) && cycles >= kMinOverlappedCycles ? cycles : 0;
}

// Loops, and what must wait for them. Running those later keeps their inputs alive, and may cost a copy of each.
class Overlap {
 public:
  Overlap(Operation& first, double cycles) : loops_{&first}, longest_(cycles) { Delay(first); }

  // For each later op in turn. Returns whether it is worth going on.
  bool Consider(Operation& op) {
    if (op.hasTrait<mlir::OpTrait::IsTerminator>() || !mlir::isMemoryEffectFree(&op)) return false;
    if (llvm::any_of(hlo::InputsOf(&op), [&](mlir::Value input) { return delayed_.contains(input.getDefiningOp()); })) {
      Delay(op);
      return true;
    }
    const double cycles = OverlappableCycles(op);
    if (cycles == 0) return true;
    Delay(op);
    hidden_cycles_ += std::min(cycles, longest_);
    longest_ = std::max(cycles, longest_);
    if (held_bytes_ > std::min<double>(kMaxHeldBytes, kHeldBytesPerCycle * hidden_cycles_)) return false;
    loops_.push_back(&op);
    busy_threads_ = static_cast<int64_t>(kIdleShare + (longest_ + hidden_cycles_) / longest_);
    return true;
  }

  bool is_alone() const { return loops_.size() == 1; }

  // Returns the last loop.
  Operation* Gather() {
    Operation *last = loops_.back(), *end = last;
    for (Operation* op : delayed_) {
      if (op == last) break;
      llvm::is_contained(loops_, op) ? op->moveBefore(last) : op->moveAfter(std::exchange(end, op));
    }
    mlir::Builder builder(last);
    loops_[0]->setDiscardableAttr(hlo::kOverlapping, builder.getI64IntegerAttr(std::ssize(loops_)));
    loops_[0]->setDiscardableAttr(kBusyThreads, builder.getI64IntegerAttr(busy_threads_));
    return last;
  }

 private:
  void Delay(Operation& op) {
    delayed_.insert(&op);
    for (mlir::Value input : hlo::InputsOf(&op)) {
      input = SourceOf(input);
      auto argument = mlir::dyn_cast<mlir::BlockArgument>(input);
      const bool stays_anyway = argument ? mlir::isa<mlir::func::FuncOp>(argument.getOwner()->getParentOp())
                                         : mlir::isa<hlo::ConstantOp>(input.getDefiningOp());
      if (!stays_anyway && !delayed_.contains(input.getDefiningOp()) && held_.insert(input).second)
        held_bytes_ += static_cast<double>(hlo::BytesOf(input));
    }
  }

  llvm::SmallVector<Operation*> loops_;
  llvm::SetVector<Operation*> delayed_;  // in order, with the loops
  llvm::DenseSet<mlir::Value> held_;
  double held_bytes_ = 0;
  int64_t busy_threads_ = 1;
  double longest_, hidden_cycles_ = 0;  // of the longest loop, and of all the others
};

// Returns the last of the loops that run together with `first`, or null.
Operation* OverlapFrom(Operation& first) {
  const double cycles = OverlappableCycles(first);
  if (cycles == 0) return nullptr;
  Overlap overlap(first, cycles);
  Operation* op = first.getNextNode();
  for (int64_t seen = 0; seen < kOverlapLookahead && overlap.Consider(*op); ++seen) op = op->getNextNode();
  return overlap.is_alone() ? nullptr : overlap.Gather();
}

}  // namespace

void OverlapLoops(mlir::Block& block) {
  for (Operation* op = &block.front(); op != &block.back();) {
    Operation* next = op->getNextNode();
    if (Operation* last = OverlapFrom(*op)) {
      next = last->getNextNode();
    } else if (hlo::IsControlFlow(op)) {
      for (mlir::Region& region : op->getRegions()) OverlapLoops(region.front());
    }
    op = next;
  }
}

}  // namespace ferry::cpu
