// Sorts types into the kinds that the StableHLO specification's constraints speak of.

#ifndef FERRY_MLIR_DIALECTS_STABLEHLO_TYPE_KINDS_H_
#define FERRY_MLIR_DIALECTS_STABLEHLO_TYPE_KINDS_H_

#include <mlir/IR/Types.h>

namespace ferry::stablehlo {

// A ranked tensor is of the kind of its elements.
enum TypeKind : unsigned {
  kInvalid = 0,
  kBoolean = 1 << 0,
  kSigned = 1 << 1,
  kUnsigned = 1 << 2,
  kFloat = 1 << 3,
  kComplex = 1 << 4,
  kQuantized = 1 << 5,  // per tensor
  kPerAxis = 1 << 6,
  kIndex = 1 << 7,
  kToken = 1 << 8,
  kTuple = 1 << 9,
  kBuffer = 1 << 10,
  kInteger = kSigned | kUnsigned,
  kPlain = kBoolean | kInteger | kFloat | kComplex,
};

TypeKind KindOfElement(mlir::Type element);
TypeKind KindOf(mlir::Type type);
inline bool IsOfKind(mlir::Type type, unsigned kinds) { return (KindOf(type) & kinds) != 0; }

}  // namespace ferry::stablehlo

#endif  // FERRY_MLIR_DIALECTS_STABLEHLO_TYPE_KINDS_H_
