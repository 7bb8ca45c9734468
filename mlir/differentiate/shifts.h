// A softmax subtracts its row's maximum only to keep exp in range. Its derivative through that maximum is zero, but
// takes as long to compute as all the rest.

#ifndef FERRY_MLIR_DIFFERENTIATE_SHIFTS_H_
#define FERRY_MLIR_DIFFERENTIATE_SHIFTS_H_

#include "mlir/differentiate/activity.h"

namespace ferry::differentiate {

// Makes a constant of each m in an exp(x - m) that can be shown to cancel.
void HoldShiftsFixed(Operation* root);

}  // namespace ferry::differentiate

#endif  // FERRY_MLIR_DIFFERENTIATE_SHIFTS_H_
