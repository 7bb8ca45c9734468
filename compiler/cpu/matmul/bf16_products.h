// Makes a sum of products of bf16 fit the instruction that takes two steps at once. That flushes subnormals, so it may
// run only where none can arise; and there it gives the bits of the plain product.

#ifndef FERRY_COMPILER_CPU_MATMUL_BF16_PRODUCTS_H_
#define FERRY_COMPILER_CPU_MATMUL_BF16_PRODUCTS_H_

#include <optional>
#include <vector>

#include "compiler/cpu/target/target.h"
#include "compiler/kernel/kernel.h"
#include "compiler/kernel/nest.h"

namespace ferry::cpu {

struct PairedProduct {
  std::vector<kernel::Nest> checks;  // they run first
  kernel::Expr is_exact;             // reads what they store
  kernel::Nest product;
};

// Nothing if the matrix product `nest` does not suit. The checks store to buffers of `kind`.
std::optional<PairedProduct> PairBf16Products(const kernel::Nest& nest, const Target& target, kernel::Buffer::Kind kind,
                                              kernel::Kernel& kernel);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_MATMUL_BF16_PRODUCTS_H_
