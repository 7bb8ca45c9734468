// Finds the dimensions along which a loop's arrays never meet, as the members of a vmap do not.

#ifndef FERRY_MLIR_FUSION_INDEPENDENT_DIMS_H_
#define FERRY_MLIR_FUSION_INDEPENDENT_DIMS_H_

#include <vector>

#include "mlir/hlo/ir/ops.h"

namespace ferry::hlo {

// The loop can be run for any range of this dimension alone. What does not have it is the same for all ranges, or is
// a sum over it.
struct IndependentDim {
  int64_t size = 0;
  // Where it is in the values that the loop makes or holds, and in its results.
  llvm::MapVector<mlir::Value, int64_t> of_values;
  // Where it is in a constant or a value from outside, as one operand reads that. The loop's inits are among these.
  llvm::MapVector<mlir::OpOperand*, int64_t> of_inputs;
  // The numbers of the states that only gather sums over it. The ranges' sums must then be added up.
  llvm::SmallVector<unsigned> sums;
};

// Those that the loop's state has, in its order, but for any that few values have. None if the loop has effects.
std::vector<IndependentDim> FindIndependentDims(WhileOp loop);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_FUSION_INDEPENDENT_DIMS_H_
