// The vhlo dialect. dialect.td says what it holds.

#ifndef FERRY_MLIR_DIALECTS_VHLO_DIALECT_H_
#define FERRY_MLIR_DIALECTS_VHLO_DIALECT_H_

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>

#include "mlir/dialects/vhlo/dialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "mlir/dialects/vhlo/attributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "mlir/dialects/vhlo/types.h.inc"
#define GET_OP_CLASSES
#include "mlir/dialects/vhlo/ops.h.inc"

#endif  // FERRY_MLIR_DIALECTS_VHLO_DIALECT_H_
