// The ops that NVIDIA's libraries run, and their commands.

#ifndef FERRY_COMPILER_CUDA_LIBRARIES_LIBRARY_CALLS_H_
#define FERRY_COMPILER_CUDA_LIBRARIES_LIBRARY_CALLS_H_

#include "mlir/fusion/target.h"
#include "proto/cuda.pb.h"

namespace ferry::cuda {

// It gives large dots to cuBLASLt and cuDNN. `architecture` is 90 for sm_90.
hlo::Target FusionTarget(unsigned architecture);

// For an hlo.matmul, an hlo.convolution, an hlo.attention, an FFT or a factorization. `slices` holds those of its
// operands and then its results.
proto::cuda::Command LibraryCommand(mlir::Operation* op, llvm::ArrayRef<proto::cuda::Slice> slices);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_LIBRARIES_LIBRARY_CALLS_H_
