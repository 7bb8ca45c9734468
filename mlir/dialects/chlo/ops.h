// The chlo dialect. Its classes and accessors are named as in the StableHLO project.

#ifndef FERRY_MLIR_DIALECTS_CHLO_OPS_H_
#define FERRY_MLIR_DIALECTS_CHLO_OPS_H_

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "mlir/dialects/chlo/dialect.h.inc"
#include "mlir/dialects/stablehlo/attributes.h"
#define GET_ATTRDEF_CLASSES
#include "mlir/dialects/chlo/attributes.h.inc"
#define GET_OP_CLASSES
#include "mlir/dialects/chlo/ops.h.inc"

namespace ferry::chlo {

// The result dimensions of a broadcast_* op that those of `operand` become.
llvm::SmallVector<int64_t> PlacementOf(mlir::Operation* op, mlir::Value operand);

mlir::LogicalResult VerifyBroadcast(mlir::Operation* op);

}  // namespace ferry::chlo

#endif  // FERRY_MLIR_DIALECTS_CHLO_OPS_H_
