// Finds loops that have short steps and do not depend on each other, such as the two directions of a recurrent
// layer, so that the driver can run them at the same time.

#ifndef FERRY_COMPILER_CPU_OVERLAP_H_
#define FERRY_COMPILER_CPU_OVERLAP_H_

#include <mlir/IR/Block.h>

namespace ferry::cpu {

// Beside hlo::kOverlapping: how many threads the loops keep busy, by their lengths.
inline constexpr char kBusyThreads[] = "busy_threads";

// In a scheduled block that has no buffers yet. Moves such loops next to each other, and marks them hlo::kOverlapping.
void OverlapLoops(mlir::Block& block);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_OVERLAP_H_
