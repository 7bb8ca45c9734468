// Emits kernels as LLVM IR: as tasks for the thread pool, or inline in the driver.

#ifndef FERRY_COMPILER_CPU_EMIT_KERNEL_H_
#define FERRY_COMPILER_CPU_EMIT_KERNEL_H_

#include <string>

#include <llvm/IR/IRBuilder.h>

#include "compiler/cpu/target.h"
#include "compiler/kernel/kernel.h"

namespace ferry::cpu {

// Where the buffers that are not arguments go. The shared ones lie in a workspace, which a task gets after its
// arguments, and the private ones in its scratch.
struct KernelMemory {
  explicit KernelMemory(const kernel::Kernel& kernel);

  std::vector<int64_t> offsets;  // of each buffer
  int64_t workspace_bytes = 0;
  int64_t scratch_bytes = 0;
};

// The abi::Task for one phase of the kernel called `name`.
llvm::Function* DeclareTask(llvm::Module& module, const std::string& name, size_t phase);

void DefineTasks(const kernel::Kernel& kernel, const std::string& name, const Target& target, llvm::Module& module);

// For a kernel that has one serial phase, and no buffers but its arguments.
void EmitInline(const kernel::Kernel& kernel, llvm::ArrayRef<llvm::Value*> arguments, const Target& target,
                llvm::IRBuilder<>& ir);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_EMIT_KERNEL_H_
