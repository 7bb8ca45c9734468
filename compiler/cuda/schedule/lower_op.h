// Makes the kernels for one op that stands by itself.

#ifndef FERRY_COMPILER_CUDA_SCHEDULE_LOWER_OP_H_
#define FERRY_COMPILER_CUDA_SCHEDULE_LOWER_OP_H_

#include "compiler/codegen/op_nests.h"

namespace ferry::cuda {

// Whether `op` runs on generated kernels, and not on a library.
bool IsGenerated(mlir::Operation* op);

// A KernelTable::Schedule.
void LowerOp(mlir::Operation* op, const BufferMap& buffers, kernel::Kernel& kernel);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_SCHEDULE_LOWER_OP_H_
