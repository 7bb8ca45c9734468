// Chooses the roles of a matrix product's axes and the sizes of its blocks, by a model of their cost.

#ifndef FERRY_COMPILER_CPU_MATMUL_MATMUL_BLOCKING_H_
#define FERRY_COMPILER_CPU_MATMUL_MATMUL_BLOCKING_H_

#include <optional>
#include <vector>

#include <llvm/Support/MathExtras.h>

#include "compiler/cpu/target/target.h"
#include "compiler/kernel/nest.h"

namespace ferry::cpu {

inline int64_t Ceil(int64_t value, int64_t divisor) { return llvm::divideCeilSigned(value, divisor); }

// A nest seen as C[batch, row, column] = sum(A[batch, row, k] * B[batch, k, column]). Columns go in vectors.
struct MatmulRoles {
  kernel::Expr a, b;
  std::vector<kernel::Axis> batch, rows;
  kernel::Axis column;
  int64_t max_exact_depth = INT64_MAX;  // if A and B are integers held as floats, how many products sum exactly
};

struct MatmulBlocking {
  MatmulRoles roles;
  int64_t typical_tasks;              // all of them, unless a run decides the sizes
  int64_t tile_rows, tile_columns;    // in registers
  int64_t block_rows, block_columns;  // of one task
  int64_t max_depth;                  // of k, for which B is packed at a time
  bool packs_b;
  bool prefetches_b;  // it comes from beyond L2, in runs too short for the hardware to follow
};

// Each way to give the axes their roles; none if the nest is not a large matrix product.
std::vector<MatmulRoles> FindMatmulRoles(const kernel::Nest& nest, const Target& target);

MatmulBlocking ChooseMatmulBlocking(const kernel::Nest& nest, const Target& target, int threads);

// Of what follows the sums, in all.
double EpilogueCycles(const kernel::Nest& nest, const Target& target);

// Null unless it has exactly one.
kernel::Expr SoleLoadOf(kernel::Expr operand);
// The stride along `variable` of the loads in `operand`; nothing if it varies, or if they differ.
std::optional<int64_t> LoadStride(kernel::Expr operand, kernel::Expr variable);
// Whether those loads together leave no gaps along `variable`.
bool RunsAlong(kernel::Expr operand, kernel::Expr variable);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_MATMUL_MATMUL_BLOCKING_H_
