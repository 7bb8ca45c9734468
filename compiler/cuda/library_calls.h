// The ops that NVIDIA's libraries run, and their commands.

#ifndef FERRY_COMPILER_CUDA_LIBRARY_CALLS_H_
#define FERRY_COMPILER_CUDA_LIBRARY_CALLS_H_

#include <mlir/IR/BuiltinOps.h>

#include "proto/cuda.pb.h"

namespace ferry::cuda {

// Replaces the dots that cuBLASLt or cuDNN should run by ops that fusion leaves alone: cuda.matmul and
// cuda.convolution. The changes of layout that they need become views, which fuse with their neighbours.
void ChooseLibraries(mlir::ModuleOp module);

// For such an op, an FFT or a factorization. `slices` holds those of its operands and then its results.
proto::cuda::Command LibraryCommand(mlir::Operation* op, llvm::ArrayRef<proto::cuda::Slice> slices);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_LIBRARY_CALLS_H_
