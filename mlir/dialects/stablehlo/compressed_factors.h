// The constraints on a factor of dot_general that comes with scales for its blocks, or without its zeros.

#ifndef FERRY_MLIR_DIALECTS_STABLEHLO_COMPRESSED_FACTORS_H_
#define FERRY_MLIR_DIALECTS_STABLEHLO_COMPRESSED_FACTORS_H_

#include "mlir/dialects/stablehlo/checker.h"
#include "mlir/dialects/stablehlo/ops.h"

namespace ferry::stablehlo {

// Returns the shape that operand 0 or 1 stands for.
Shape CheckCompressedFactor(Checker& check, DotGeneralOp op, unsigned factor);

}  // namespace ferry::stablehlo

#endif  // FERRY_MLIR_DIALECTS_STABLEHLO_COMPRESSED_FACTORS_H_
