// Lowers the custom calls that stand for a LAPACK routine under another convention: those of JAX's exports for the
// CPU until 2024, for GPUs and for TPUs.

#ifndef FERRY_MLIR_LOWERING_CUSTOM_CALLS_LAPACK_VARIANTS_H_
#define FERRY_MLIR_LOWERING_CUSTOM_CALLS_LAPACK_VARIANTS_H_

#include <optional>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/core/legalizer.h"

namespace ferry::lowering {

struct LapackVariant;

// Null for any other target.
const LapackVariant* FindLapackVariant(llvm::StringRef target);

// Gives nothing if the call does not fit the variant.
std::optional<Values> LowerLapackVariant(Legalizer& b, const LapackVariant& variant, stablehlo::CustomCallOp op);

// The permutation of `size` rows that swapping row i with row `pivots[..., i]`, in turn, amounts to.
Value PermutationOf(Emitter& b, Value pivots, int64_t size);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_CUSTOM_CALLS_LAPACK_VARIANTS_H_
