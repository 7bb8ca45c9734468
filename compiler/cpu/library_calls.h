// Says how the CPU runs the hlo ops that are routines of runtime/library.

#ifndef FERRY_COMPILER_CPU_LIBRARY_CALLS_H_
#define FERRY_COMPILER_CPU_LIBRARY_CALLS_H_

#include <optional>

#include <mlir/IR/Operation.h>

#include "runtime/library/plan.h"

namespace ferry::cpu {

// A call of an abi::LibraryKernel on the op's operands, its results and a workspace. Nothing if `op` is not such an op.
std::optional<library::Call> AsLibraryCall(mlir::Operation* op);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_LIBRARY_CALLS_H_
