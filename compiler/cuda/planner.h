// Turns a scheduled function into the plan of what a GPU does.

#ifndef FERRY_COMPILER_CUDA_PLANNER_H_
#define FERRY_COMPILER_CUDA_PLANNER_H_

#include "compiler/codegen/kernel_table.h"
#include "compiler/cuda/plan.h"
#include "proto/executable.pb.h"

namespace ferry::cuda {

// Also fills in the executable's transfers and arena size. On failure it has emitted a diagnostic.
mlir::FailureOr<Plan> MakePlan(mlir::func::FuncOp function, const BufferAssignment& buffers, KernelTable& kernels,
                               proto::Executable& executable);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_PLANNER_H_
