// Makes a sum of products of bytes fit the instructions that multiply and add several neighbouring steps at once.

#ifndef FERRY_COMPILER_CPU_MATMUL_BYTE_PRODUCTS_H_
#define FERRY_COMPILER_CPU_MATMUL_BYTE_PRODUCTS_H_

#include <vector>

#include "compiler/cpu/target/target.h"
#include "compiler/kernel/nest.h"

namespace ferry::cpu {

// Whether an i32 is a byte that has been widened, or a choice between one and zero; and then whether it has a sign.
std::optional<bool> SignednessOfByte(kernel::Expr value);

// Nests that do the work of the matrix product `nest`, with its bytes grouped into words; none if it does not suit.
// What they pass on is in a buffer of `kind`.
std::vector<kernel::Nest> GroupByteProducts(kernel::Nest nest, const Target& target, kernel::Buffer::Kind kind,
                                            kernel::Kernel& kernel);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_MATMUL_BYTE_PRODUCTS_H_
