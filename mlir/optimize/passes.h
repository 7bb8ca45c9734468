// The rewrites of hlo that serve every device.

#ifndef FERRY_MLIR_OPTIMIZE_PASSES_H_
#define FERRY_MLIR_OPTIMIZE_PASSES_H_

#include <llvm/ADT/ArrayRef.h>

#include "mlir/function_pass.h"

namespace ferry {

// In the order in which they run; a pass may stand more than once.
llvm::ArrayRef<const PassInfo*> OptimizationPasses();

}  // namespace ferry

#endif  // FERRY_MLIR_OPTIMIZE_PASSES_H_
