// Finds the kernels that take so little of a run that optimizing their code would never be noticed.

#ifndef FERRY_COMPILER_CPU_COLD_KERNELS_H_
#define FERRY_COMPILER_CPU_COLD_KERNELS_H_

#include <llvm/ADT/DenseSet.h>

#include "compiler/buffers/buffer_assignment.h"
#include "compiler/codegen/kernel_table.h"
#include "compiler/cpu/target/target.h"

namespace ferry::cpu {

// Of those that need code. Together they take a small share of the run, or less than a framework's dispatch.
llvm::DenseSet<const NamedKernel*> FindColdKernels(mlir::func::FuncOp function, const BufferAssignment& buffers,
                                                   const Target& target, KernelTable& kernels);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_COLD_KERNELS_H_
