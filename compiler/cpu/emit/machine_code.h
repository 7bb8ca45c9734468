// Runs LLVM: a few scalar passes, then instruction selection. Vectors and unrolling are already explicit.

#ifndef FERRY_COMPILER_CPU_EMIT_MACHINE_CODE_H_
#define FERRY_COMPILER_CPU_EMIT_MACHINE_CODE_H_

#include <string>

#include <llvm/IR/Module.h>
#include <llvm/Support/CodeGen.h>

#include "compiler/cpu/target/target.h"

namespace ferry::cpu {

// kQuick takes a fraction of the time, for code that gives the same results several times more slowly.
enum class Effort { kQuick, kFull };

// Returns a relocatable object or assembly text, and removes the module's functions. Modules of different contexts may
// be compiled at the same time.
std::string CompileModule(llvm::Module& module, const Target& target, llvm::CodeGenFileType kind,
                          Effort effort = Effort::kFull);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_EMIT_MACHINE_CODE_H_
