// The stablehlo dialect's attributes and types, for code that needs none of its op classes.

#ifndef FERRY_MLIR_DIALECTS_STABLEHLO_ATTRIBUTES_H_
#define FERRY_MLIR_DIALECTS_STABLEHLO_ATTRIBUTES_H_

#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/IR/TensorEncoding.h>

#include "mlir/dialects/stablehlo/dialect.h.inc"
#include "mlir/dialects/stablehlo/enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "mlir/dialects/stablehlo/attributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "mlir/dialects/stablehlo/types.h.inc"

#endif  // FERRY_MLIR_DIALECTS_STABLEHLO_ATTRIBUTES_H_
