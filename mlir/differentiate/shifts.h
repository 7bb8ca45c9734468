// Softmax and softplus subtract a maximum only to keep exp in range, which should not show in their derivatives.

#ifndef FERRY_MLIR_DIFFERENTIATE_SHIFTS_H_
#define FERRY_MLIR_DIFFERENTIATE_SHIFTS_H_

#include "mlir/differentiate/activity.h"

namespace ferry::differentiate {

// Makes a constant of each m in an exp(x - m) that can be shown to cancel. Its zero derivative would take as long to
// compute as all the rest.
void HoldShiftsFixed(Operation* root);

// max(a, b) + log1p(exp(-|a - b|)) is smooth, but the kinks of its terms cancel only if both are split evenly.
void MendSoftplus(Operation* root);

}  // namespace ferry::differentiate

#endif  // FERRY_MLIR_DIFFERENTIATE_SHIFTS_H_
