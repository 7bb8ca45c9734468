// Reads the operands and attributes of a custom call, which nothing has verified.

#ifndef FERRY_MLIR_LOWERING_CUSTOM_CALLS_CUSTOM_CALL_H_
#define FERRY_MLIR_LOWERING_CUSTOM_CALLS_CUSTOM_CALL_H_

#include <optional>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/core/legalizer.h"

namespace ferry::lowering {

void AddCustomCallRules(RuleTable& rules);

// Without the operands that only spell out the results' shapes.
ValueRange InputsOf(stablehlo::CustomCallOp op);

// An integer or a boolean of the call's configuration.
std::optional<int64_t> IntegerOption(stablehlo::CustomCallOp op, llvm::StringRef name);

// The one integer in an operand, if it does not depend on the program's inputs.
std::optional<int64_t> KnownScalar(Legalizer& b, Value old);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_CUSTOM_CALLS_CUSTOM_CALL_H_
