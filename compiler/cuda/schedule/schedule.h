// Schedules a loop nest for a GPU. Each kind of nest has a file: points.cc, reduce.cc, scan.cc and scatter.cc.

#ifndef FERRY_COMPILER_CUDA_SCHEDULE_SCHEDULE_H_
#define FERRY_COMPILER_CUDA_SCHEDULE_SCHEDULE_H_

#include "compiler/cuda/schedule/team.h"

namespace ferry::cuda {

// Adds the launches that do `nest` on the whole device.
void Schedule(kernel::Nest nest, kernel::Kernel& kernel);

// Writes the code with which `team` does `nest`, in a kernel that may do more. The caller puts barriers around it.
void WriteNest(kernel::Nest nest, const Team& team);

// The parts of these two, for normalized nests. One that is split is done by the returned nests, in order.

void WritePoints(kernel::Nest nest, const Team& team);

std::vector<kernel::Nest> SplitLongReduction(kernel::Nest nest, kernel::Kernel& kernel);
void WriteReduction(kernel::Nest nest, const Team& team);

std::vector<kernel::Nest> SplitLongScan(kernel::Nest nest, kernel::Kernel& kernel);
void WriteScan(kernel::Nest nest, const Team& team);

// For scatters whose updates may collide. The first adds nothing, and returns false, if the second is the better.
bool ScheduleAtomicScatter(const kernel::Nest& nest, kernel::Kernel& kernel);
void WriteOrderedScatter(kernel::Nest nest, const Team& team);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_SCHEDULE_SCHEDULE_H_
