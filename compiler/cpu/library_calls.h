// Says how the CPU runs the hlo ops that are routines of runtime/library.

#ifndef FERRY_COMPILER_CPU_LIBRARY_CALLS_H_
#define FERRY_COMPILER_CPU_LIBRARY_CALLS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <mlir/IR/Operation.h>

namespace ferry::cpu {

// A call of an abi::LibraryKernel on the op's operands, its results and a workspace.
struct LibraryCall {
  std::string symbol;
  std::vector<int64_t> parameters;
  int64_t workspace_bytes = 0;
  int64_t worker_scratch_bytes = 0;
};

// Nothing if `op` is not such an op.
std::optional<LibraryCall> AsLibraryCall(mlir::Operation* op);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_LIBRARY_CALLS_H_
