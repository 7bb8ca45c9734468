#include "mlir/fusion/work.h"

#include <llvm/ADT/TypeSwitch.h>

#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/analysis/counted_loop.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;

constexpr double kInstructionsPerCycle = 2;
constexpr double kRoutineCost = 64;     // instructions for each vector of a library routine's operand
constexpr double kPiecesPerThread = 4;  // fewer balance worse than a step that is shared
constexpr double kEnoughPieces = 256;
constexpr int64_t kMaxBytesOfThread = 2 << 20;

template <typename Op>
double InstructionsOfIndexing(Op op, mlir::Value window, int64_t lanes) {
  const bool by_lanes = llvm::any_of(op.getStarts(), RankOf) && ShapeOf(window).back() > 0 && op.getDims().back() < 0;
  return static_cast<double>(SizeOf(window)) * (by_lanes ? 2.0 * static_cast<double>(lanes) : 1);
}

void ForEachStep(Operation* op, Runs of_op, llvm::function_ref<void(Operation*, double)> visit) {
  const Runs runs = RunsInside(op, of_op);
  for (mlir::Region& region : op->getRegions()) {
    for (Operation& inner : region.front().without_terminator()) {
      visit(&inner, runs.assumed);
      if (IsControlFlow(&inner)) ForEachStep(&inner, runs, visit);
    }
  }
}

}  // namespace

double CyclesOf(Operation* op, const FusionSizes& sizes) {
  const auto size = [](mlir::Value value) { return static_cast<double>(SizeOf(value)); };
  const double lane_instructions =
      llvm::TypeSwitch<Operation*, double>(op)
          .Case<ConstantOp, IotaOp, ViewOp, ReshapeOp, BarrierOp, WhileOp, CaseOp>([](auto) { return 0; })
          .Case([&](MapOp map) { return size(map) * InfoOf(map.getKind()).cost; })
          .Case<PadOp, ConcatenateOp>(size)
          .Case<ReduceOp, ScanOp>([&](auto) { return 2 * size(op->getOperand(0)) * op->getNumResults(); })
          .Case([&](DotOp dot) { return size(dot) * static_cast<double>(llvm::product_of(dot.getContractedShape())); })
          .Case([&](GatherOp gather) { return InstructionsOfIndexing(gather, gather, sizes.batch_lanes); })
          .Case([&](ScatterOp each) { return InstructionsOfIndexing(each, each.getUpdates()[0], sizes.batch_lanes); })
          .Default([&](Operation*) {
            if (op->getNumOperands() == 0 || RankOf(op->getOperand(0)) == 0) return 0.0;
            const bool is_cubic = !mlir::isa<ArgsortOp, FftOp>(op);
            const double row = is_cubic ? static_cast<double>(ShapeOf(op->getOperand(0)).back()) : 0;
            return size(op->getOperand(0)) * (kRoutineCost + row);
          });
  return std::ceil(lane_instructions / static_cast<double>(sizes.batch_lanes)) / kInstructionsPerCycle;
}

void ForEachStep(Operation* op, llvm::function_ref<void(Operation*, double)> visit) { ForEachStep(op, {}, visit); }

bool IsTooLargeForEachThread(Operation* op, const FusionSizes& sizes) {
  return llvm::any_of(op->getResults(), [](mlir::Value result) { return BytesOf(result) > kMaxBytesOfThread; }) &&
         (IsControlFlow(op) || CyclesOf(op, sizes) > 0);
}

bool AreWorthThreads(int64_t pieces, double cycles, double step_cycles, const FusionSizes& sizes) {
  const double threads_of_step = std::floor(step_cycles / sizes.min_shared_cycles);
  return cycles >= 2 * sizes.min_shared_cycles &&
         static_cast<double>(pieces) >= std::clamp(kPiecesPerThread * threads_of_step, 2.0, kEnoughPieces);
}

}  // namespace ferry::hlo
