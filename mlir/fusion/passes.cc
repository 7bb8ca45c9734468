#include "mlir/fusion/passes.h"

namespace ferry {

llvm::ArrayRef<const PassInfo*> FusionPasses() {
  static constexpr const PassInfo* kPasses[] = {
      &hlo::kCallAttention, &hlo::kPadNarrow,   &hlo::kTileLoops,    &hlo::kSplitMembers,     &hlo::kBatchLast,
      &hlo::kBatchAhead,    &hlo::kBatchSums,   &hlo::kPrepare,      &hlo::kLayOutInvariants, &hlo::kAlignProducts,
      &hlo::kSelectUpdates, &hlo::kSinkSources, &hlo::kOutlineTrips, &hlo::kHalveProducts,    &hlo::kFuse,
      &hlo::kCallLibraries, &hlo::kFuseRows,    &hlo::kMarkUnread,   &hlo::kAlternateBuffers, &hlo::kSchedule,
      &hlo::kRemoveBarriers};
  return kPasses;
}

}  // namespace ferry
