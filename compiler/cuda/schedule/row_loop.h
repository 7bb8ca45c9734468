// Runs a counted loop over many independent rows, such as a vmap of an integrator, as one kernel: each thread takes a
// row through all the trips, in registers.

#ifndef FERRY_COMPILER_CUDA_SCHEDULE_ROW_LOOP_H_
#define FERRY_COMPILER_CUDA_SCHEDULE_ROW_LOOP_H_

#include <vector>

#include "compiler/buffers/buffer_assignment.h"
#include "compiler/cuda/schedule/writer.h"
#include "mlir/hlo/ir/ops.h"

namespace ferry::cuda {

// How many such rows the loop has; zero if it is not such a loop.
int64_t IndependentRows(hlo::WhileOp loop);

// Returns the slot of each of the kernel's arguments.
std::vector<int> LowerRowLoop(hlo::WhileOp loop, int64_t rows, const BufferAssignment& buffers, kernel::Kernel& kernel);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_SCHEDULE_ROW_LOOP_H_
