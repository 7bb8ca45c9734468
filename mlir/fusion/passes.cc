#include "mlir/fusion/passes.h"

namespace ferry {

llvm::ArrayRef<const PassInfo*> FusionPasses() { return {}; }

}  // namespace ferry
