// Scatters whose updates may collide. Each task applies, in their order, the updates of its own share of the array.

#ifndef FERRY_COMPILER_CPU_SCHEDULE_SHARED_SCATTER_H_
#define FERRY_COMPILER_CPU_SCHEDULE_SHARED_SCATTER_H_

#include <optional>

#include "compiler/cpu/schedule/tasks.h"

namespace ferry::cpu {

// Whether a step along `axis` is longer than what one update covers in it, so that the updates' places lie within.
bool HoldsThePlaces(kernel::Expr axis, const kernel::Nest& nest);

// Returns the cycles, or nothing if `nest` is no scatter that can be shared.
std::optional<double> ScheduleSharedScatter(const kernel::Nest& nest, const Target& target, kernel::Kernel& kernel,
                                            bool threads, Sink sink);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_SCHEDULE_SHARED_SCATTER_H_
