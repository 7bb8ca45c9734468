// Chooses how a loop nest runs on a CPU: which axis goes in vectors, and how much of each is unrolled.

#ifndef FERRY_COMPILER_CPU_LOOPS_PLAN_H_
#define FERRY_COMPILER_CPU_LOOPS_PLAN_H_

#include <llvm/ADT/DenseMap.h>

#include "compiler/cpu/target/target.h"
#include "compiler/kernel/nest.h"

namespace ferry::cpu {

// Axes are named by their variables.
struct Plan {
  kernel::Expr vector_axis;  // null for scalar code
  int64_t lanes = 1;         // of one register
  // How many points of an axis one iteration does: in lanes along the vector axis, unrolled along the others.
  llvm::SmallDenseMap<kernel::Expr, int64_t, 8> tiles;
  kernel::Expr transposed_axis;  // along which a load is contiguous that is far from it along the vector axis
  bool sums_in_blocks = false;   // a long float reduction restarts now and then, so that its rounding errors stay small
  int64_t chains = 1;            // sets of accumulators that take the unrolled steps of a reduction in turn
  double cycles = 0;             // a rough estimate, for the whole nest

  int64_t TileOf(const kernel::Axis& axis) const { return tiles.lookup_or(axis.variable, 1); }
  int64_t TripsOf(const kernel::Axis& axis) const { return axis.extent() / TileOf(axis); }
};

Plan ChoosePlan(const kernel::Nest& nest, const Target& target);

// How many rows of one factor can share a pass over the other.
int64_t MaxThinRows(const Target& target);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_LOOPS_PLAN_H_
