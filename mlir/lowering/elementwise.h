// The elementwise ops, for the rules of ops that apply them.

#ifndef FERRY_MLIR_LOWERING_ELEMENTWISE_H_
#define FERRY_MLIR_LOWERING_ELEMENTWISE_H_

#include "mlir/lowering/term.h"
#include "mlir/stablehlo/attributes.h"

namespace ferry::lowering {

// Of an op that is one hlo.map.
Kind KindOfOp(llvm::StringRef name);

Term Compare(stablehlo::ComparisonDirection direction, bool total_order, const Term& lhs, const Term& rhs);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_ELEMENTWISE_H_
