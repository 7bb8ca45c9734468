#include "compiler/cpu/parts.h"

#include "compiler/cpu/target/tuning.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/ir/ops.h"
#include "mlir/hlo/ir/overlap.h"
#include "runtime/os/abi.h"

namespace ferry::cpu {

using mlir::Operation;

int64_t CountSteps(Operation& op) {
  if (!hlo::IsControlFlow(&op)) return mlir::isa<hlo::ConstantOp, hlo::ReshapeOp, hlo::ViewOp>(op) ? 0 : 1;
  int64_t steps = 1;
  for (mlir::Region& region : op.getRegions()) {
    for (Operation& inner : region.front()) steps += CountSteps(inner);
  }
  return steps;
}

namespace {

// A part may keep shared locals on its stack, so it cannot call other parts.
bool HoldsOverlap(Operation& op) {
  return op.walk([](hlo::WhileOp loop) { return mlir::WalkResult(mlir::failure(loop->hasAttr(hlo::kOverlapping))); })
      .wasInterrupted();
}

class Cutter {
 public:
  explicit Cutter(const BufferAssignment& buffers) : buffers_(buffers) {}

  // `part` is the first op of the part that holds `block`, or null. A loop or branch that is too long is in none.
  void Cut(mlir::Block& block, Operation* part) {
    int64_t total = 0, in_part = 0;
    for (Operation& op : block) total += part ? 0 : CountSteps(op);
    parts_.is_long |= total > kMaxPartSteps;
    const bool is_outermost = mlir::isa<mlir::func::FuncOp>(block.getParentOp());
    Operation* current = part;
    int64_t overlapping = 0;  // ops from this one on
    for (Operation& op : block) {
      overlapping += std::ssize(hlo::OverlappingFrom(&op));
      if (overlapping > 0) {
        --overlapping;
        Visit(op, &op);
        current = nullptr;
        continue;
      }
      if (is_outermost && hlo::HoldsLoop(&op) && CountSteps(op) <= kMaxPartSteps && !HoldsOverlap(op)) {
        parts_.ends[&op] = op.getNextNode();
        Visit(op, &op);
        current = nullptr;
        continue;
      }
      if (total > kMaxPartSteps) {
        const int64_t steps = CountSteps(op);
        in_part += steps;
        if (steps > kMaxPartSteps || HoldsOverlap(op) || &op == &block.back()) {
          current = nullptr;
        } else if (!current || in_part > kMaxPartSteps) {
          current = &op;
          in_part = steps;
        }
        if (current) parts_.ends[current] = op.getNextNode();
      }
      Visit(op, current);
    }
  }

  Parts Finish() && { return std::move(parts_); }

 private:
  void Visit(Operation& op, Operation* part) {
    for (mlir::Value value : llvm::concat<mlir::Value>(op.getOperands(), op.getResults())) {
      const int number = buffers_.SlotOf(value);
      const Slot& slot = buffers_.slots[number];
      if (slot.kind != Slot::Kind::kLocal || first_users_.try_emplace(number, part).first->second == part) continue;
      if (parts_.arena_positions.try_emplace(number, parts_.arena_bytes).second) {
        parts_.arena_bytes += llvm::alignTo(slot.bytes, abi::kAlignment);
      }
    }
    if (!hlo::IsControlFlow(&op)) return;
    for (mlir::Region& region : op.getRegions()) Cut(region.front(), part);
  }

  const BufferAssignment& buffers_;
  llvm::DenseMap<int, Operation*> first_users_;
  Parts parts_;
};

}  // namespace

Parts CutIntoParts(mlir::func::FuncOp function, const BufferAssignment& buffers) {
  Cutter cutter(buffers);
  cutter.Cut(function.front(), nullptr);
  return std::move(cutter).Finish();
}

}  // namespace ferry::cpu
