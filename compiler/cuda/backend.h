// The CUDA back end: from scheduled hlo with its buffers to kernels and the commands that launch them.

#ifndef FERRY_COMPILER_CUDA_BACKEND_H_
#define FERRY_COMPILER_CUDA_BACKEND_H_

#include "compiler/buffers/buffer_assignment.h"
#include "compiler/cuda/target/target.h"
#include "compiler/report/dump.h"
#include "mlir/io/diagnostics.h"
#include "proto/executable.pb.h"

namespace ferry::cuda {

// Fills in all of `executable` but its signature.
absl::Status GenerateCode(mlir::func::FuncOp function, const BufferAssignment& buffers, const Target& target,
                          const DiagnosticCollector& diagnostics, Dump& dump, proto::Executable& executable);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_BACKEND_H_
