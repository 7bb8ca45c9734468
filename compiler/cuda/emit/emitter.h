// Emits a phase of a kernel as LLVM IR for NVPTX.

#ifndef FERRY_COMPILER_CUDA_EMIT_EMITTER_H_
#define FERRY_COMPILER_CUDA_EMIT_EMITTER_H_

#include <llvm/IR/IRBuilder.h>

#include "compiler/kernel/named_kernel.h"

namespace ferry::cuda {

// NVPTX's address spaces.
inline constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3, kConstantSpace = 4;

struct PhaseOf {
  const NamedKernel* named = nullptr;
  size_t number = 0;

  const kernel::Phase& get() const { return named->kernel.phases[number]; }
  std::string symbol() const { return named->SymbolOf(number); }
  auto operator<=>(const PhaseOf&) const = default;
};

// A CUDA kernel that takes the addresses of the phase's kernel::ParametersOf.
void DefineLaunch(PhaseOf phase, llvm::Module& module);

// The rest is for bundle.h.

// A comment in the PTX says how many bytes each address is good for. The simulator holds the kernel to that.
llvm::Function& DeclareKernel(const std::string& symbol, llvm::ArrayRef<llvm::Type*> types,
                              llvm::ArrayRef<int64_t> argument_bytes, int64_t threads, llvm::Module& module);

struct Parameter {
  llvm::Value* address;
  bool is_read_only;  // while the kernel runs, so that loads may go through the read-only cache
};
void EmitTask(PhaseOf phase, llvm::ArrayRef<Parameter> parameters, llvm::Value* task, llvm::Value* thread,
              llvm::IRBuilder<>& ir);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_EMIT_EMITTER_H_
