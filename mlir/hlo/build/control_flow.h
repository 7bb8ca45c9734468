// Changes the signatures of loops and branches.

#ifndef FERRY_MLIR_HLO_BUILD_CONTROL_FLOW_H_
#define FERRY_MLIR_HLO_BUILD_CONTROL_FLOW_H_

#include "mlir/hlo/ir/ops.h"

namespace ferry::hlo {

// Replaces a loop or a branch with one whose regions yield further values: the caller adds those to their terminators.
// A loop takes `more` as further state; of a branch they give the types.
mlir::Operation* WithMoreResults(mlir::Operation* op, mlir::ValueRange more);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_HLO_BUILD_CONTROL_FLOW_H_
