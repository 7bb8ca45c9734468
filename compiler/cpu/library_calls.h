// Says how the CPU runs the hlo ops that are routines of runtime/library.

#ifndef FERRY_COMPILER_CPU_LIBRARY_CALLS_H_
#define FERRY_COMPILER_CPU_LIBRARY_CALLS_H_

#include <mlir/IR/Operation.h>

#include "runtime/library/plan.h"

namespace ferry::cpu {

bool IsLibraryCall(mlir::Operation* op);

// For such an op, a call of an abi::LibraryKernel on its operands, its results and a workspace.
library::Call PlanLibraryCall(mlir::Operation* op);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_LIBRARY_CALLS_H_
