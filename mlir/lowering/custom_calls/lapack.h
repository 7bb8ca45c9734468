// Lowers the lapack_*_ffi custom calls of programs that JAX exported for the CPU.
//
// Their layouts say how LAPACK wants the matrices in memory. They do not change the values, so they play no part here.

#ifndef FERRY_MLIR_LOWERING_CUSTOM_CALLS_LAPACK_H_
#define FERRY_MLIR_LOWERING_CUSTOM_CALLS_LAPACK_H_

#include <optional>

#include "mlir/lowering/core/emitter.h"

namespace ferry::lowering {

struct LapackCall {
  Values operands;
  // The number or letter that an option such as `uplo` holds, or 0.
  llvm::function_ref<int64_t(llvm::StringRef)> option;
  // Whether the program asks more of the last result, LAPACK's `info`, than whether it is 0.
  bool reads_status = false;
};

// Gives nothing if the operands or options do not fit.
using LapackRule = std::optional<Values> (*)(Emitter& b, const LapackCall& call);

// Null for any other target.
LapackRule FindLapackRule(llvm::StringRef target);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_CUSTOM_CALLS_LAPACK_H_
