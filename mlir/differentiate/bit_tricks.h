// JAX writes ldexp, frexp and the logarithms inside lgamma with integer ops on the bits of floats. Such a result has a
// derivative wherever the float's last bit reaches it.

#ifndef FERRY_MLIR_DIFFERENTIATE_BIT_TRICKS_H_
#define FERRY_MLIR_DIFFERENTIATE_BIT_TRICKS_H_

#include "mlir/differentiate/activity.h"

namespace ferry::differentiate {

// Gives those results a stand_in with that derivative.
void ExplainBitTricks(Operation* root);

}  // namespace ferry::differentiate

#endif  // FERRY_MLIR_DIFFERENTIATE_BIT_TRICKS_H_
