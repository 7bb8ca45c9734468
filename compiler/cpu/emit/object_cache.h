// Remembers the machine code of small modules for as long as the process lives, so that programs share kernels.

#ifndef FERRY_COMPILER_CPU_EMIT_OBJECT_CACHE_H_
#define FERRY_COMPILER_CPU_EMIT_OBJECT_CACHE_H_

#include <string>

#include "compiler/cpu/emit/machine_code.h"

namespace ferry::cpu {

// The object that CompileModule gives. Thread-safe.
std::string CompileModuleOnce(llvm::Module& module, const Target& target, Effort effort);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_EMIT_OBJECT_CACHE_H_
