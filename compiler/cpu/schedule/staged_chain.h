// A long elementwise formula is a chain of ops that each wait for the one before, and too long for the CPU to look
// ahead into the next vector's. So it runs in short stages, each of which goes through a tile of vectors in turn.

#ifndef FERRY_COMPILER_CPU_SCHEDULE_STAGED_CHAIN_H_
#define FERRY_COMPILER_CPU_SCHEDULE_STAGED_CHAIN_H_

#include "compiler/cpu/loops/plan.h"
#include "compiler/cpu/schedule/tasks.h"

namespace ferry::cpu {

// If that suits the nest, schedules its whole tiles and returns their cycles. `nest` is then left with the rest of its
// points, or with no stores.
std::optional<double> ScheduleStagedChain(kernel::Nest& nest, const Plan& plan, const Target& target,
                                          kernel::Kernel& kernel, bool threads, Sink sink);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_SCHEDULE_STAGED_CHAIN_H_
