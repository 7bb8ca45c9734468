// Uniform quantized types, whose values are lowered to their storage integers.

#ifndef FERRY_MLIR_LOWERING_CORE_QUANTIZATION_H_
#define FERRY_MLIR_LOWERING_CORE_QUANTIZATION_H_

#include "mlir/lowering/core/emitter.h"

namespace ferry::lowering {

bool IsQuantized(Type element);

// These four leave alone what is not quantized.
Type StorageType(Type element);
Type ExpressedType(Type element);
Value Dequantize(Emitter& emitter, Value stored, Type element);
Value Quantize(Emitter& emitter, Value expressed, Type element);

// The stored integers less their zero points.
Value Centered(Emitter& emitter, Value stored, Type element, Type integer);
// Turns sums of products of centered `lhs` and `rhs` values into values of `result`. If `rhs` is quantized along an
// axis, that axis is `rhs_axis` of the sums.
Value Rescale(Emitter& emitter, Value sums, Type lhs, Type rhs, int64_t rhs_axis, Type result);
// -1 unless `element` is quantized along an axis.
int64_t QuantizedAxis(Type element);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_CORE_QUANTIZATION_H_
