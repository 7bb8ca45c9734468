#include "mlir/lowering/passes.h"

namespace ferry {

llvm::ArrayRef<const PassInfo*> LoweringPasses() { return {}; }

}  // namespace ferry
