#include "mlir/optimize/passes.h"

#include <array>

namespace ferry {

llvm::ArrayRef<const PassInfo*> OptimizationPasses() {
  static constexpr std::array kPasses = {
      &kCarryConditions,  // while the two copies are still alike
      &kFoldConstants,
      &kCse,
      &kSimplifyControlFlow,
      &kSimplify,
      &kCse,
      // Again, since loops now see the constants and views that they used to carry.
      &kSimplifyControlFlow,
      &kTransposeProducts,
      &kHoistInvariants,
      &kBatchMaps,
      &kSimplify,
      &kSkipZeroSums,
      &kKeepFills,
      &kCse,
      // These two come after the last CSE, which would undo the first and which the second relies on.
      &kSinkBroadcasts,
      &kContract,
      &kThinStacks,  // whose copies then round as their originals do
  };
  return kPasses;
}

}  // namespace ferry
