// Gives the entry function the signature that a Request asks for.

#ifndef FERRY_MLIR_DIFFERENTIATE_REQUEST_H_
#define FERRY_MLIR_DIFFERENTIATE_REQUEST_H_

#include "mlir/differentiate/activity.h"
#include "mlir/differentiate/passes.h"

namespace ferry::differentiate {

// On the module, between Ask and Answer.
inline constexpr llvm::StringLiteral kRequestAttribute = "ferry.request";

// Adds hlo.derivative ops to the lowered function, if anything was asked.
LogicalResult Answer(mlir::func::FuncOp function);

}  // namespace ferry::differentiate

#endif  // FERRY_MLIR_DIFFERENTIATE_REQUEST_H_
