// The rewrites of hlo that serve every device. None changes a NaN, an infinity, a signed zero or a subnormal, and all
// take time in proportion to the program.

#ifndef FERRY_MLIR_OPTIMIZE_PASSES_H_
#define FERRY_MLIR_OPTIMIZE_PASSES_H_

#include <llvm/ADT/ArrayRef.h>

#include "mlir/pass/function_pass.h"

namespace ferry {

extern const PassInfo kBatchMaps;
extern const PassInfo kCarryConditions;
extern const PassInfo kContract;
extern const PassInfo kCse;
extern const PassInfo kFoldConstants;
extern const PassInfo kHoistInvariants;
extern const PassInfo kKeepFills;
extern const PassInfo kSimplify;
extern const PassInfo kSimplifyControlFlow;
extern const PassInfo kSinkBroadcasts;
extern const PassInfo kSkipZeroSums;
extern const PassInfo kThinStacks;
extern const PassInfo kTransposeProducts;

// In the order in which they run; a pass may stand more than once.
llvm::ArrayRef<const PassInfo*> OptimizationPasses();

}  // namespace ferry

#endif  // FERRY_MLIR_OPTIMIZE_PASSES_H_
