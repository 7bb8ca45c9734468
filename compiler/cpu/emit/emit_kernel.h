// Emits kernels as LLVM IR: as tasks for the thread pool, or inline in the driver.

#ifndef FERRY_COMPILER_CPU_EMIT_EMIT_KERNEL_H_
#define FERRY_COMPILER_CPU_EMIT_EMIT_KERNEL_H_

#include <string>

#include <llvm/IR/IRBuilder.h>

#include "compiler/cpu/target/target.h"
#include "compiler/kernel/named_kernel.h"

namespace ferry::cpu {

// The abi::Task of one phase. It gets the kernel's workspace after its arguments, and its private buffers lie in its
// scratch.
llvm::Function* DeclareTask(llvm::Module& module, const std::string& name);

// A part of a kernel's code that can lie in a module of its own.
struct KernelPart {
  const NamedKernel* named;
  size_t phase;
  enum Variant : uint8_t { kOnly, kNarrow, kWide } variant;  // see subnormals.h
};

std::vector<KernelPart> PartsOf(const NamedKernel& named, const Target& target);
// It adds expressions to the kernel, so one thread at a time may define its parts.
void DefinePart(const KernelPart& part, const Target& target, llvm::Module& module);

// For a kernel that has one serial phase, and no buffers but its arguments.
void EmitInline(const kernel::Kernel& kernel, llvm::ArrayRef<llvm::Value*> arguments, const Target& target,
                llvm::IRBuilder<>& ir);
// An index that reads only the kernel's arguments.
llvm::Value* EmitIndex(kernel::Expr index, const kernel::Kernel& kernel, llvm::ArrayRef<llvm::Value*> arguments,
                       const Target& target, llvm::IRBuilder<>& ir);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_EMIT_EMIT_KERNEL_H_
