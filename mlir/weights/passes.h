// Rewrites the products that have a constant factor. What they do to that factor, hlo-prepare then does once.

#ifndef FERRY_MLIR_WEIGHTS_PASSES_H_
#define FERRY_MLIR_WEIGHTS_PASSES_H_

#include <llvm/ADT/ArrayRef.h>

#include "mlir/pass/function_pass.h"

namespace ferry {
namespace hlo {

extern const PassInfo kPutChannelsLast, kQuantize, kUseWinograd;

}  // namespace hlo

// In the order in which they run.
llvm::ArrayRef<const PassInfo*> WeightPasses();

// Whether they can have anything to do.
bool MultipliesWeights(mlir::ModuleOp module);

}  // namespace ferry

#endif  // FERRY_MLIR_WEIGHTS_PASSES_H_
