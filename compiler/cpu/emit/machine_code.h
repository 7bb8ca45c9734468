// Runs LLVM: a few scalar passes, then instruction selection. Vectors and unrolling are already explicit.

#ifndef FERRY_COMPILER_CPU_EMIT_MACHINE_CODE_H_
#define FERRY_COMPILER_CPU_EMIT_MACHINE_CODE_H_

#include <string>

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/CodeGen.h>

#include "compiler/cpu/target/target.h"

namespace ferry::cpu {

// kQuick takes a fraction of the time, for code that gives the same results several times more slowly.
enum class Effort { kQuick, kFull };

// A module with a context of its own, so that a thread may compile it while others compile the rest.
struct LoneModule {
  LoneModule() { context.setDiscardValueNames(true); }

  llvm::LLVMContext context;
  llvm::Module module{"ferry", context};
};

// Returns a relocatable object or assembly text, and removes the module's functions. Modules of different contexts may
// be compiled at the same time.
std::string CompileModule(llvm::Module& module, const Target& target, llvm::CodeGenFileType kind,
                          Effort effort = Effort::kFull);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_EMIT_MACHINE_CODE_H_
