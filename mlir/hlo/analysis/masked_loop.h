// Recognizes what vmap makes of a while loop: it runs as long as any member's mask is true, and a select keeps the
// state of the other members as it is.

#ifndef FERRY_MLIR_HLO_ANALYSIS_MASKED_LOOP_H_
#define FERRY_MLIR_HLO_ANALYSIS_MASKED_LOOP_H_

#include "mlir/hlo/ir/ops.h"

namespace ferry::hlo {

// The reduction that is the loop's condition, if it asks whether any element of a mask is true.
ReduceOp AnyThatDecides(WhileOp loop);

// If a trip changes this state only where a mask is true, and each element of the mask stands for a row of the state:
// that mask.
mlir::Value MaskOfState(WhileOp loop, unsigned number);

inline bool IsUnchanged(WhileOp loop, unsigned number) {
  return loop.getBody().front().back().getOperand(number) == loop.getBody().getArgument(number);
}

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_HLO_ANALYSIS_MASKED_LOOP_H_
