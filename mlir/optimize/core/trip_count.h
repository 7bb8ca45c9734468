// Finds out how a loop begins, by running its scalar state at compile time.

#ifndef FERRY_MLIR_OPTIMIZE_CORE_TRIP_COUNT_H_
#define FERRY_MLIR_OPTIMIZE_CORE_TRIP_COUNT_H_

#include "mlir/hlo/ir/ops.h"

namespace ferry::hlo {

enum class Trips { kUnknown, kNone, kOne, kAtLeastOne };

Trips CountTrips(WhileOp loop);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_OPTIMIZE_CORE_TRIP_COUNT_H_
