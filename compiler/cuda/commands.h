// Turns a scheduled function into the tree of commands that a GPU runs, and writes the kernels that it launches.

#ifndef FERRY_COMPILER_CUDA_COMMANDS_H_
#define FERRY_COMPILER_CUDA_COMMANDS_H_

#include <deque>

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

#include "compiler/buffer_assignment.h"
#include "proto/executable.pb.h"

namespace ferry::cuda {

// Some of the kernels. Each has a context of its own, so that they compile in parallel.
struct KernelModule {
  llvm::LLVMContext context;
  llvm::Module module{"ferry", context};
};

// Fills in the executable's commands, transfers, constants and arena size. On failure it has emitted a diagnostic.
mlir::LogicalResult WriteCommands(mlir::func::FuncOp function, const BufferAssignment& buffers,
                                  std::deque<KernelModule>& modules, proto::Executable& executable);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_COMMANDS_H_
