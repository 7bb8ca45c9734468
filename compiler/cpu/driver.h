// Emits the program's entry: native control flow around calls of kernels, library routines and the host.

#ifndef FERRY_COMPILER_CPU_DRIVER_H_
#define FERRY_COMPILER_CPU_DRIVER_H_

#include <llvm/IR/Module.h>

#include "compiler/buffers/buffer_assignment.h"
#include "compiler/codegen/kernel_table.h"
#include "compiler/cpu/target/target.h"
#include "compiler/report/steps.h"
#include "proto/executable.pb.h"

namespace ferry::cpu {

// Also fills in the executable's transfers, constants and memory sizes. With `steps`, the code marks them as it runs.
void EmitDriver(mlir::func::FuncOp function, const BufferAssignment& buffers, const StepNumbers* steps,
                const Target& target, KernelTable& kernels, llvm::Module& module, proto::Executable& executable);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_DRIVER_H_
