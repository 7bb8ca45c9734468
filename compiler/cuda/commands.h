// Turns a scheduled function into the tree of commands that a GPU runs.

#ifndef FERRY_COMPILER_CUDA_COMMANDS_H_
#define FERRY_COMPILER_CUDA_COMMANDS_H_

#include "compiler/codegen/kernel_table.h"
#include "proto/executable.pb.h"

namespace ferry::cuda {

// Fills in the executable's commands, transfers, constants and arena size, and gives the kernels of each module. On
// failure it has emitted a diagnostic.
using Modules = std::vector<std::vector<const NamedKernel*>>;
mlir::FailureOr<Modules> WriteCommands(mlir::func::FuncOp function, const BufferAssignment& buffers,
                                       KernelTable& kernels, proto::Executable& executable);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_COMMANDS_H_
