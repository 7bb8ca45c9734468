// A scatter that adds many narrow updates to a small array, or keeps their extremes, is cut into chunks, for threads.
// Each has an array of its own. The shapes alone decide the cut, so the thread count never changes a result.

#ifndef FERRY_COMPILER_CPU_SCHEDULE_SPLIT_SCATTER_H_
#define FERRY_COMPILER_CPU_SCHEDULE_SPLIT_SCATTER_H_

#include "compiler/cpu/target/target.h"
#include "compiler/kernel/nest.h"

namespace ferry::cpu {

// If `nest` is such a scatter, adds its phases to `kernel` and returns true.
bool ScheduleSplitScatter(const kernel::Nest& nest, const Target& target, kernel::Kernel& kernel);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_SCHEDULE_SPLIT_SCATTER_H_
