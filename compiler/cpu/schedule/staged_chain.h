// A long elementwise formula is a chain of ops that each wait for the one before, and too long for the CPU to look
// ahead into the next vector's. So it runs in short stages, each of which goes through a tile of vectors in turn.

#ifndef FERRY_COMPILER_CPU_SCHEDULE_STAGED_CHAIN_H_
#define FERRY_COMPILER_CPU_SCHEDULE_STAGED_CHAIN_H_

#include "compiler/cpu/loops/plan.h"
#include "compiler/cpu/schedule/tasks.h"

namespace ferry::cpu {

struct StagedTiles {
  double cycles;
  std::optional<kernel::Nest> rest;  // the points that fill no tile
};

// Schedules the nest's whole tiles, if that suits it.
std::optional<StagedTiles> ScheduleStagedChain(const kernel::Nest& nest, const Plan& plan, const Target& target,
                                               kernel::Kernel& kernel, bool threads, Sink sink);

// Whether it would.
bool RunsInStages(const kernel::Nest& nest, const Plan& plan, const Target& target);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_SCHEDULE_STAGED_CHAIN_H_
