// Runs a loop of small ops, or several small ops in a row, as one kernel of one block. Barriers take the place of
// launches, and values stay in shared memory and registers.

#ifndef FERRY_COMPILER_CUDA_SCHEDULE_RESIDENT_H_
#define FERRY_COMPILER_CUDA_SCHEDULE_RESIDENT_H_

#include <vector>

#include "compiler/buffers/buffer_assignment.h"
#include "compiler/cuda/schedule/writer.h"

namespace ferry::cuda {

// Stands for the stop flag among a kernel's slots.
inline constexpr int kStopFlagSlot = -1;

// Whether `op`, with all that it holds, is small enough for such a kernel.
bool FitsInBlock(mlir::Operation* op, const BufferAssignment& buffers);

// `ops` are neighbours, each idle or fitting; a loop comes alone. Returns the slot of each of the kernel's arguments.
std::vector<int> LowerResident(llvm::ArrayRef<mlir::Operation*> ops, const BufferAssignment& buffers,
                               kernel::Kernel& kernel);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_SCHEDULE_RESIDENT_H_
