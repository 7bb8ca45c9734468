// Rough times of ops that are not fused yet, from their shapes alone.

#ifndef FERRY_MLIR_FUSION_WORK_H_
#define FERRY_MLIR_FUSION_WORK_H_

#include "mlir/fusion/sizes.h"
#include "mlir/hlo/ir/ops.h"

namespace ferry::hlo {

// Of one run on one thread, if it fills vectors. Zero for a loop or a branch, and for what only moves an address.
double CyclesOf(mlir::Operation* op, const FusionSizes& sizes);

// Calls `visit` for each op in the regions of a loop or a branch, and in theirs, with how often it runs.
void ForEachStep(mlir::Operation* op, llvm::function_ref<void(mlir::Operation*, double runs)> visit);

// Whether `op` makes an array of which tasks should not hold one each. People map to save memory.
bool IsTooLargeForEachThread(mlir::Operation* op, const FusionSizes& sizes);

// Whether `pieces` tasks, which take `cycles` together, use threads better than the steps in them do by themselves, of
// which the longest takes `step_cycles`.
bool AreWorthThreads(int64_t pieces, double cycles, double step_cycles, const FusionSizes& sizes);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_FUSION_WORK_H_
