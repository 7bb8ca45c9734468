// Groups hlo ops into kernels and orders them.

#ifndef FERRY_MLIR_FUSION_PASSES_H_
#define FERRY_MLIR_FUSION_PASSES_H_

#include <llvm/ADT/ArrayRef.h>

#include "mlir/fusion/target.h"
#include "mlir/pass/function_pass.h"

namespace ferry {
namespace hlo {

// An attribute of an op on constants whose result hlo-prepare keeps, whatever its size.
inline constexpr char kKept[] = "kept";
inline bool IsKept(mlir::Value value) { return value.getDefiningOp() && value.getDefiningOp()->hasAttr(kKept); }

// An attribute of the loops that hlo-tile-loops makes, whose trips must stay independent.
inline constexpr char kTiles[] = "tiles";

extern const PassInfo kCallAttention, kPadNarrow, kTileLoops, kOutlineTrips, kSplitMembers, kBatchLast, kBatchAhead,
    kBatchSums, kPrepare, kLayOutInvariants, kAlignProducts, kHalveProducts, kSelectUpdates, kSinkSources, kFuse,
    kCallLibraries, kFuseRows, kMarkUnread, kAlternateBuffers, kSchedule, kRemoveBarriers;

}  // namespace hlo

// In the order in which they run; a pass may stand more than once.
llvm::ArrayRef<const PassInfo*> FusionPasses();

}  // namespace ferry

#endif  // FERRY_MLIR_FUSION_PASSES_H_
