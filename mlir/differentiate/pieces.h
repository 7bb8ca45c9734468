// A function that is made of polynomials computes them all, and chooses a result. Its derivative would too.

#ifndef FERRY_MLIR_DIFFERENTIATE_PIECES_H_
#define FERRY_MLIR_DIFFERENTIATE_PIECES_H_

#include "mlir/differentiate/activity.h"

namespace ferry::differentiate {

// Chooses coefficients instead, so that one polynomial is left to differentiate. No value changes.
void JoinPolynomials(Operation* root);

}  // namespace ferry::differentiate

#endif  // FERRY_MLIR_DIFFERENTIATE_PIECES_H_
