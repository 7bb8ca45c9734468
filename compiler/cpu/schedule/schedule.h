// Schedules a loop nest for a CPU.

#ifndef FERRY_COMPILER_CPU_SCHEDULE_SCHEDULE_H_
#define FERRY_COMPILER_CPU_SCHEDULE_SCHEDULE_H_

#include "compiler/cpu/target/target.h"
#include "compiler/kernel/nest.h"

namespace ferry::cpu {

// Adds phases to `kernel`, on several threads where that pays.
void Schedule(kernel::Nest nest, const Target& target, kernel::Kernel& kernel);

// Adds statements for one thread to `block`, and returns a rough count of their cycles.
double ScheduleSerial(kernel::Nest nest, const Target& target, kernel::Kernel& kernel, kernel::Block& block);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_SCHEDULE_SCHEDULE_H_
