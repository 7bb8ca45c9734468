// LLVM turns a store of a choice between a new value and the old one into a masked store. That of AVX2 takes dozens of
// cycles on AMD's CPUs, and a load of what it wrote waits on any.

#ifndef FERRY_COMPILER_CPU_EMIT_BLENDED_STORES_H_
#define FERRY_COMPILER_CPU_EMIT_BLENDED_STORES_H_

#include <llvm/Pass.h>

namespace ferry::cpu {

// A pass that keeps such stores whole. It must follow SROA, or their arrays would stay in memory.
llvm::Pass* CreateKeepBlendedStoresPass();

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_EMIT_BLENDED_STORES_H_
