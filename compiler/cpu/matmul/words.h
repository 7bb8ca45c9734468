// Puts the narrow factors of neighbouring steps of a product into 32-bit words.

#ifndef FERRY_COMPILER_CPU_MATMUL_WORDS_H_
#define FERRY_COMPILER_CPU_MATMUL_WORDS_H_

#include <vector>

#include "compiler/kernel/nest.h"

namespace ferry::cpu {

// Each step of `axis` then takes `count` steps of old: their factors' low bits, in an i32, with the first lowest.
void GroupSteps(kernel::Nest& nest, kernel::Expr axis, int count);

// Those of `axes` that `operand` depends on.
std::vector<kernel::Axis> AxesOf(kernel::Expr operand, std::vector<kernel::Axis> axes);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_MATMUL_WORDS_H_
