// Moves work that is the same in every iteration in front of its loop. What leaves a loop must be stored and read back,
// so views and ops that inflate their inputs stay, unless something that leaves needs them.

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

#include "mlir/hlo/analysis/access.h"
#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/core/trip_count.h"
#include "mlir/optimize/passes.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

// A result of this size may always be stored.
constexpr int64_t kSmallBytes = 4096;
// How much larger than its inputs the result of an op may be, if it takes more than an instruction per element.
constexpr int64_t kMaxGrowth = 4;
// A result that stays in cache is read faster than an op of this cost makes it.
constexpr int64_t kCachedBytes = 256 << 10;
constexpr int kHighCost = 8;
// Of a table that a trip would make whole and then read in part.
constexpr int64_t kMaxTableBytes = 16 << 20;

bool IsTableOf(mlir::OpOperand& use) {
  return mlir::isa<GatherOp>(use.getOwner()) && use.getOperandNumber() == 0 && BytesOf(use.get()) <= kMaxTableBytes;
}

class Hoister {
 public:
  Hoister(WhileOp loop, mlir::Block& block) : loop_(loop), block_(block) {}

  // A loop that would never have run must not run now: it might not end.
  void Run(bool surely_runs) {
    for (Operation& op : block_.without_terminator()) {
      const bool invariant = llvm::all_of(InputsOf(&op), [&](Value input) { return IsInvariant(input); });
      if (invariant && mlir::isMemoryEffectFree(&op) && (surely_runs || !HoldsLoop(&op))) Weigh(&op);
    }
    for (Operation* op : llvm::reverse(invariant_)) {
      if (!leaving_.contains(op)) continue;
      for (Value input : InputsOf(op)) leaving_.insert(input.getDefiningOp());
    }
    for (Operation* op : invariant_) {
      if (leaving_.contains(op)) op->moveBefore(loop_);
    }
  }

 private:
  bool IsInvariant(Value value) const { return value.getParentBlock() != &block_ || footprints_.contains(value); }

  // The bytes that a kernel reads to get `value`.
  int64_t Footprint(Value value) const {
    if (const auto found = footprints_.find(value); found != footprints_.end()) return found->second;
    if (SplatOf(value) || value.getDefiningOp<IotaOp>()) return 0;
    auto view = value.getDefiningOp<ViewOp>();
    return view ? std::min(BytesOf(value), BytesOf(view.getInput())) : BytesOf(value);
  }

  void Weigh(Operation* op) {
    int64_t read = 0, written = 0;
    for (Value input : InputsOf(op)) read += Footprint(input);
    for (Value result : op->getResults()) written += BytesOf(result);
    auto map = mlir::dyn_cast<MapOp>(op);
    const bool cheap = map ? InfoOf(map.getKind()).cost <= 1 : mlir::isa<PadOp, ConcatenateOp>(op);
    bool leaves = written <= std::max(kSmallBytes, cheap ? read : read * kMaxGrowth);
    leaves |= map && InfoOf(map.getKind()).cost >= kHighCost && written <= kCachedBytes;
    // With one use in this block, a gather computes only the elements that it reads.
    leaves |= llvm::any_of(op->getUses(), IsTableOf) && (!op->hasOneUse() || op->isUsedOutsideOfBlock(&block_));
    if (mlir::isa<ViewOp, ReshapeOp, IotaOp>(op)) leaves = false;
    if (mlir::isa<ConstantOp>(op)) leaves = !SplatOf(op->getResult(0));

    invariant_.push_back(op);
    if (leaves) leaving_.insert(op);
    for (Value result : op->getResults())
      footprints_[result] = leaves ? BytesOf(result) : std::min(read, BytesOf(result));
  }

  WhileOp loop_;
  mlir::Block& block_;
  llvm::SmallVector<Operation*> invariant_;  // in the block's order
  llvm::DenseSet<Operation*> leaving_;
  llvm::DenseMap<Value, int64_t> footprints_;  // of the results of invariant_
};

mlir::LogicalResult HoistInvariants(mlir::ModuleOp module) {
  // Inner loops come first, so that an op can leave several.
  module.walk([](WhileOp loop) {
    const Trips trips = CountTrips(loop);
    Hoister(loop, loop.getCondition().front()).Run(/*surely_runs=*/true);
    Hoister(loop, loop.getBody().front()).Run(trips == Trips::kOne || trips == Trips::kAtLeastOne);
  });
  return mlir::success();
}

}  // namespace
}  // namespace ferry::hlo

const ferry::PassInfo ferry::kHoistInvariants = {"hlo-hoist-invariants", "Move invariant work out of loops",
                                                 hlo::HoistInvariants};
