// The passes from StableHLO to scheduled hlo, in named phases.

#ifndef FERRY_MLIR_PHASES_H_
#define FERRY_MLIR_PHASES_H_

#include <array>

#include "mlir/differentiate/passes.h"
#include "mlir/fusion/passes.h"
#include "mlir/lowering/passes.h"
#include "mlir/optimize/passes.h"
#include "mlir/partition/passes.h"
#include "mlir/weights/passes.h"

namespace ferry {

struct Phase {
  const char* name;  // ferry-opt's flag
  const char* summary;
  llvm::ArrayRef<const PassInfo*> (*passes)();
};

inline constexpr std::array kPhases = {
    Phase{"ferry-differentiate", "Lower StableHLO to hlo, and differentiate that", DifferentiationPasses},
    Phase{"ferry-lower", "From StableHLO to hlo", LoweringPasses},
    Phase{"ferry-partition", "Make the program that each of several devices runs", PartitionPasses},
    Phase{"ferry-optimize", "Simplify hlo", OptimizationPasses},
    Phase{"ferry-weights", "Choose the forms of products with constant weights", WeightPasses},
    Phase{"ferry-fuse", "Group hlo into kernels and order them", FusionPasses},
};

}  // namespace ferry

#endif  // FERRY_MLIR_PHASES_H_
