// Factorizations, solves and Fourier transforms of real or complex arrays. Leading dimensions are batch dimensions.

#ifndef FERRY_MLIR_LOWERING_OPS_LINEAR_ALGEBRA_H_
#define FERRY_MLIR_LOWERING_OPS_LINEAR_ALGEBRA_H_

#include <optional>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/core/emitter.h"

namespace ferry::lowering {

Value TransposeMatrices(Emitter& b, Value array);

// These three are as in StableHLO.
Value Fft(Emitter& b, Value input, stablehlo::FftType type, ArrayRef<int64_t> lengths);
Value Cholesky(Emitter& b, Value a, bool lower);
Value TriangularSolve(Emitter& b, Value a, Value sides, bool left_side, bool lower, stablehlo::Transpose transpose,
                      bool unit_diagonal);

// The results of hlo.linalg, in the operands' precision. Nothing if the operands do not fit the routine.
std::optional<Values> RunRoutine(Emitter& b, hlo::Routine routine, ValueRange arrays);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_OPS_LINEAR_ALGEBRA_H_
