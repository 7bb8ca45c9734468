#include "mlir/optimize/passes.h"

namespace ferry {

llvm::ArrayRef<const PassInfo*> OptimizationPasses() { return {}; }

}  // namespace ferry
