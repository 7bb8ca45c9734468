// The elementwise ops, for the rules of ops that apply them.

#ifndef FERRY_MLIR_LOWERING_OPS_ELEMENTWISE_H_
#define FERRY_MLIR_LOWERING_OPS_ELEMENTWISE_H_

#include "mlir/dialects/stablehlo/attributes.h"
#include "mlir/lowering/core/term.h"

namespace ferry::lowering {

// Of an op that is one hlo.map.
Kind KindOfOp(llvm::StringRef name);

using Order = std::optional<stablehlo::ComparisonType>;
Term Compare(stablehlo::ComparisonDirection direction, Order order, const Term& lhs, const Term& rhs);
// A float, at least an f32, with one zero and one NaN. The total order of these is the weak order of the originals.
Term WithoutTies(const Term& x);

Term ReducePrecision(const Term& input, int64_t exponent_bits, int64_t mantissa_bits);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_OPS_ELEMENTWISE_H_
