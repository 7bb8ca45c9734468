// Which composites are lowered as the op of the same name, because that is shorter or more exact than their
// decomposition.

#ifndef FERRY_MLIR_LOWERING_CORE_COMPOSITES_H_
#define FERRY_MLIR_LOWERING_CORE_COMPOSITES_H_

#include <mlir/IR/TypeUtilities.h>

#include "mlir/dialects/stablehlo/ops.h"

namespace ferry::lowering {

inline bool IsNative(stablehlo::CompositeOp op) {
  static constexpr llvm::StringLiteral kNames[] = {"chlo.acos",  "chlo.acosh", "chlo.asin", "chlo.asinh",
                                                   "chlo.atanh", "chlo.cosh",  "chlo.erf",  "chlo.sinh"};
  if (!llvm::is_contained(kNames, op.getName()) || op->getNumOperands() != 1 ||
      op->getOperandTypes() != op->getResultTypes()) {
    return false;
  }
  const mlir::Type element = mlir::getElementTypeOrSelf(op->getResult(0));
  return mlir::isa<mlir::FloatType>(element) || (mlir::isa<mlir::ComplexType>(element) && op.getName() != "chlo.erf");
}

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_CORE_COMPOSITES_H_
