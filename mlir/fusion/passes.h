// Groups hlo ops into kernels and orders them.

#ifndef FERRY_MLIR_FUSION_PASSES_H_
#define FERRY_MLIR_FUSION_PASSES_H_

#include <llvm/ADT/ArrayRef.h>

#include "mlir/function_pass.h"

namespace ferry {
namespace hlo {

extern const PassInfo kLayOutInvariants, kSinkSources, kFuse, kFuseRows, kSchedule;

}  // namespace hlo

// In the order in which they run; a pass may stand more than once.
llvm::ArrayRef<const PassInfo*> FusionPasses();

}  // namespace ferry

#endif  // FERRY_MLIR_FUSION_PASSES_H_
