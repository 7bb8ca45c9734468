// The schedule for large matrix products and convolutions: cache blocks, packed panels and a register tile.

#ifndef FERRY_COMPILER_CPU_MATMUL_H_
#define FERRY_COMPILER_CPU_MATMUL_H_

#include "compiler/cpu/target.h"
#include "compiler/kernel/nest.h"

namespace ferry::cpu {

// Whether a normalized nest is a sum of products that is large enough, in every direction, to repay packing.
bool IsMatmul(const kernel::Nest& nest, const Target& target);
double MatmulCycles(const kernel::Nest& nest, const Target& target);

// Returns the number of independent tasks; if there are several, their loop is the one statement added.
int64_t AppendMatmul(const kernel::Nest& nest, const Target& target, int threads, kernel::Kernel& kernel,
                     kernel::Block& block);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_MATMUL_H_
