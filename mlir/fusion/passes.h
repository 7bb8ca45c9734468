// Groups hlo ops into kernels and orders them.

#ifndef FERRY_MLIR_FUSION_PASSES_H_
#define FERRY_MLIR_FUSION_PASSES_H_

#include <llvm/ADT/ArrayRef.h>

#include "mlir/function_pass.h"

namespace ferry {
namespace hlo {

// An attribute of each hlo.fusion, for people: why its last value is not computed inside its consumers.
inline constexpr char kWhyStored[] = "why_stored";
// An attribute of each hlo.while that is known to run a fixed number of times.
inline constexpr char kTrips[] = "trips";
// An attribute of each hlo.fusion that need not run, since only its result's memory is used.
inline constexpr char kUnread[] = "unread";

// A value this large is worth some extra work to keep out of memory.
inline constexpr int64_t kMinUncachedBytes = 4 << 20;
// Of a matrix that every row multiplies with. A row fusion packs it again for each few rows.
inline constexpr int64_t kMaxSharedFactor = 128 << 10;

extern const PassInfo kLayOutInvariants, kAlignProducts, kSinkSources, kFuse, kFuseRows, kMarkUnread, kAlternateBuffers,
    kSchedule, kRemoveBarriers;

}  // namespace hlo

// In the order in which they run; a pass may stand more than once.
llvm::ArrayRef<const PassInfo*> FusionPasses();

}  // namespace ferry

#endif  // FERRY_MLIR_FUSION_PASSES_H_
