// Schedules a loop nest for a CPU.

#ifndef FERRY_COMPILER_CPU_SCHEDULE_H_
#define FERRY_COMPILER_CPU_SCHEDULE_H_

#include "compiler/cpu/target.h"
#include "compiler/kernel/nest.h"

namespace ferry::cpu {

// Less work than this, in cycles, is not worth a fork and a join.
inline constexpr double kMinParallelCycles = 24000;

// Adds phases to `kernel`, on several threads where that pays.
void Schedule(kernel::Nest nest, const Target& target, kernel::Kernel& kernel);

// Adds statements for one thread to `block`, and returns a rough count of their cycles.
double ScheduleSerial(kernel::Nest nest, const Target& target, kernel::Kernel& kernel, kernel::Block& block);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_SCHEDULE_H_
