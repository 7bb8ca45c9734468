// Makes the kernels for one op that stands by itself.

#ifndef FERRY_COMPILER_CUDA_LOWER_OP_H_
#define FERRY_COMPILER_CUDA_LOWER_OP_H_

#include <mlir/IR/Operation.h>

#include "compiler/cuda/writer.h"

namespace ferry::cuda {

// Whether `op` runs on generated kernels, and not on a library.
bool IsGenerated(mlir::Operation* op);

// `arguments` numbers the buffer of each operand and then each result, from zero up in order of first appearance.
void LowerOp(mlir::Operation* op, llvm::ArrayRef<int> arguments, Routine& routine);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_LOWER_OP_H_
