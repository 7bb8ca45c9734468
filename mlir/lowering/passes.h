// From StableHLO to hlo: afterwards the module is one function of hlo ops on real types, with no tokens.

#ifndef FERRY_MLIR_LOWERING_PASSES_H_
#define FERRY_MLIR_LOWERING_PASSES_H_

#include <llvm/ADT/ArrayRef.h>

#include "mlir/pass/function_pass.h"

namespace ferry {

// In the order in which they run; a pass may stand more than once.
llvm::ArrayRef<const PassInfo*> LoweringPasses();
// The first of those, which leave hlo that can be differentiated.
llvm::ArrayRef<const PassInfo*> LegalizingPasses();

namespace lowering {

extern const PassInfo kInlinePass;
extern const PassInfo kLegalizePass;
extern const PassInfo kRecognizeScansPass;
extern const PassInfo kRecognizeTopKPass;
extern const PassInfo kExpandFunctionsPass;
extern const PassInfo kExpandComplexPass;

}  // namespace lowering
}  // namespace ferry

#endif  // FERRY_MLIR_LOWERING_PASSES_H_
