// A scatter of single elements updates them one by one. What leads up to the updates can still run in vectors, for a
// batch of them at a time.

#ifndef FERRY_COMPILER_CPU_SCHEDULE_STAGED_SCATTER_H_
#define FERRY_COMPILER_CPU_SCHEDULE_STAGED_SCATTER_H_

#include "compiler/cpu/target/target.h"
#include "compiler/kernel/nest.h"

namespace ferry::cpu {

// Whether `nest` is such a scatter, with enough work to repay passing it through memory.
bool IsStagedScatter(const kernel::Nest& nest);

// Adds statements for one thread to `block`, and returns a rough count of their cycles.
double AppendStagedScatter(const kernel::Nest& nest, const Target& target, kernel::Kernel& kernel,
                           kernel::Block& block);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_SCHEDULE_STAGED_SCATTER_H_
