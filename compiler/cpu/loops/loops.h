// Writes out the loops, vectors and unrolled copies that a plan asks for.

#ifndef FERRY_COMPILER_CPU_LOOPS_LOOPS_H_
#define FERRY_COMPILER_CPU_LOOPS_LOOPS_H_

#include "compiler/cpu/loops/plan.h"

namespace ferry::cpu {

// The first `joined_axes` axes become one loop; if they are several, their tiles divide them.
void AppendLoops(const kernel::Nest& nest, const Plan& plan, size_t joined_axes, kernel::Block& block);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_LOOPS_LOOPS_H_
