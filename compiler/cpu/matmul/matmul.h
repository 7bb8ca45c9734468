// The schedule for large matrix products and convolutions: cache blocks, packed panels and a register tile.

#ifndef FERRY_COMPILER_CPU_MATMUL_MATMUL_H_
#define FERRY_COMPILER_CPU_MATMUL_MATMUL_H_

#include "compiler/cpu/target/target.h"
#include "compiler/kernel/nest.h"

namespace ferry::cpu {

// Whether a normalized nest is a sum of products that is large enough, in every direction, to repay packing.
bool IsMatmul(const kernel::Nest& nest, const Target& target);
// Whether it stores only the results on one side of a line, as a matrix times its own transpose does.
inline bool IsTriangle(const kernel::Nest& nest) { return nest.stores[0].guard->op == kernel::Op::kIsNegative; }
double MatmulCycles(const kernel::Nest& nest, const Target& target);

// For the nests that pack the factors and store the results.
using SerialSchedule = llvm::function_ref<void(kernel::Nest, kernel::Block&)>;

// The number of independent tasks that suit so many threads.
int64_t MatmulTasks(const kernel::Nest& nest, const Target& target, int threads);

// Returns that number; if there are several, their loop is the one statement added.
int64_t AppendMatmul(const kernel::Nest& nest, const Target& target, int threads, SerialSchedule schedule,
                     kernel::Kernel& kernel, kernel::Block& block);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_MATMUL_MATMUL_H_
