// Math functions whose op asks for a `result_accuracy`.

#ifndef FERRY_MLIR_LOWERING_MATH_ACCURACY_H_
#define FERRY_MLIR_LOWERING_MATH_ACCURACY_H_

#include "mlir/dialects/stablehlo/attributes.h"
#include "mlir/lowering/core/legalizer.h"

namespace ferry::lowering {

// Computes in f64 if the usual code is not accurate enough, and fails if that is not either.
Lowered MapWithAccuracy(Legalizer& b, Kind kind, const Term& x, stablehlo::ResultAccuracyAttr accuracy);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_MATH_ACCURACY_H_
