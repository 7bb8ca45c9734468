// The factors of a dot_general that come with scales for their blocks, or without their zeros.

#ifndef FERRY_MLIR_LOWERING_OPS_DECOMPRESS_H_
#define FERRY_MLIR_LOWERING_OPS_DECOMPRESS_H_

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/core/legalizer.h"

namespace ferry::lowering {

// The element types of its scales and zero points.
llvm::SmallVector<Type> ElementsOfScales(stablehlo::DotGeneralOp op);

// The dense array that operand 0 or 1 stands for. `stored` is that operand, in the type to compute in.
Value Decompress(Legalizer& b, stablehlo::DotGeneralOp op, unsigned factor, Value stored);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_OPS_DECOMPRESS_H_
