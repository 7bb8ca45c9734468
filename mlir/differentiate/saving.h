// Chooses which values of a loop's body or a branch are saved for its reverse, and computes the others again there.

#ifndef FERRY_MLIR_DIFFERENTIATE_SAVING_H_
#define FERRY_MLIR_DIFFERENTIATE_SAVING_H_

#include <mlir/IR/IRMapping.h>

#include "mlir/differentiate/activity.h"

namespace ferry::differentiate {

// Whether running the op again, without the effects that give no results, gives the same results.
bool CanRepeat(Operation* op);
// Emits it so.
void Repeat(mlir::OpBuilder& builder, Operation* op, mlir::IRMapping& mapping);

enum class Repeats : uint8_t { kCheapOps, kAllOps };

// `reverse` uses values of `forward`, for now. Gives those of the fewest bytes from which, with the `given` argument
// and all that is outside `forward`, the rest follow.
Values ChooseSaved(mlir::Block& forward, mlir::Block& reverse, Repeats repeats, Value given = {});

// Ends those uses. `known` maps the saved values and the given one to their stand-ins, which come before `builder`'s
// insertion point in `reverse`.
void RepeatTheRest(mlir::OpBuilder& builder, mlir::Block& forward, mlir::Block& reverse, mlir::IRMapping& known);

}  // namespace ferry::differentiate

#endif  // FERRY_MLIR_DIFFERENTIATE_SAVING_H_
