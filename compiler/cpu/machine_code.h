// Runs LLVM: a few scalar passes, then instruction selection. Vectors and unrolling are already explicit.

#ifndef FERRY_COMPILER_CPU_MACHINE_CODE_H_
#define FERRY_COMPILER_CPU_MACHINE_CODE_H_

#include <string>

#include <llvm/IR/Module.h>

#include "compiler/cpu/target.h"

namespace ferry::cpu {

// Returns a relocatable object. Modules of different contexts may be compiled at the same time.
std::string CompileModule(llvm::Module& module, const Target& target);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_MACHINE_CODE_H_
