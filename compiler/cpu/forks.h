// Keeps cheap kernels on the calling thread where their arrays pass to or from serial kernels. Moving an array between
// the cores' caches costs more than a second core saves in filling it.

#ifndef FERRY_COMPILER_CPU_FORKS_H_
#define FERRY_COMPILER_CPU_FORKS_H_

#include <llvm/ADT/DenseSet.h>

#include "compiler/buffers/buffer_assignment.h"
#include "compiler/codegen/kernel_table.h"

namespace ferry::cpu {

// The ops whose kernels have parallel phases, and are better run without the thread pool.
llvm::DenseSet<mlir::Operation*> FindNeedlessForks(mlir::func::FuncOp function, const BufferAssignment& buffers,
                                                   KernelTable& kernels);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_FORKS_H_
