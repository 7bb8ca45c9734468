// Removes what neither a function's results nor its effects depend on.

#ifndef FERRY_MLIR_OPTIMIZE_DEAD_CODE_H_
#define FERRY_MLIR_OPTIMIZE_DEAD_CODE_H_

#include <mlir/IR/BuiltinOps.h>

namespace ferry::hlo {

// Besides whole ops, it removes single results of while, case, reduce, scan and scatter, with all that feeds them.
void RemoveDeadCode(mlir::ModuleOp module);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_OPTIMIZE_DEAD_CODE_H_
