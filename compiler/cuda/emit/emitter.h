// Emits a kernel's phases as LLVM IR for NVPTX.

#ifndef FERRY_COMPILER_CUDA_EMIT_EMITTER_H_
#define FERRY_COMPILER_CUDA_EMIT_EMITTER_H_

#include "compiler/kernel/named_kernel.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace ferry::cuda {

// Each phase becomes a CUDA kernel that takes the addresses of its kernel::ParametersOf.
void DefineLaunches(const NamedKernel& named, llvm::Module& module);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_EMIT_EMITTER_H_
