// Works back from masks to the elements of each value that anything needs, so that kernels cost only those: the real
// size of a padded array, or the filled part of a cache.

#ifndef FERRY_MLIR_FUSION_DEMAND_H_
#define FERRY_MLIR_FUSION_DEMAND_H_

#include <mlir/IR/BuiltinOps.h>

#include "mlir/hlo/analysis/limit.h"

namespace ferry::hlo {

struct Demand {
  llvm::SmallVector<mlir::Value> Sizes() const {
    return llvm::map_to_vector(llvm::concat<const Limit>(results, steps),
                               [](const Limit& limit) { return limit.size; });
  }

  Limits results;  // what is outside them may be anything
  Limits steps;    // of a dot or a reduce, in the order of its summed dimensions; those outside must be left out
};
// Only of the ops that have limits.
using Demands = llvm::DenseMap<mlir::Operation*, Demand>;

// Also removes the masks that the limits replace, so the program is right only with them.
Demands FindDemands(mlir::ModuleOp module);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_FUSION_DEMAND_H_
