// The stablehlo dialect. Its classes and accessors are named as in the StableHLO project.

#ifndef FERRY_MLIR_DIALECTS_STABLEHLO_OPS_H_
#define FERRY_MLIR_DIALECTS_STABLEHLO_OPS_H_

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/SymbolTable.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "mlir/dialects/stablehlo/attributes.h"
#include "mlir/dialects/stablehlo/type_kinds.h"

namespace ferry::stablehlo {

// What every op's builder does.
void BuildOp(mlir::OperationState& state, mlir::TypeRange types, mlir::ValueRange operands,
             llvm::ArrayRef<mlir::NamedAttribute> attributes, unsigned regions);

}  // namespace ferry::stablehlo

#define GET_OP_CLASSES
#include "mlir/dialects/stablehlo/ops.h.inc"

#endif  // FERRY_MLIR_DIALECTS_STABLEHLO_OPS_H_
