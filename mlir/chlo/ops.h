// The chlo dialect. Its classes and accessors are named as in the StableHLO project.

#ifndef FERRY_MLIR_CHLO_OPS_H_
#define FERRY_MLIR_CHLO_OPS_H_

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "mlir/chlo/dialect.h.inc"
#define GET_OP_CLASSES
#include "mlir/chlo/ops.h.inc"

#endif  // FERRY_MLIR_CHLO_OPS_H_
