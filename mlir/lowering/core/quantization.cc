#include "mlir/lowering/core/quantization.h"

#include <mlir/Dialect/Quant/IR/QuantTypes.h>

#include "mlir/lowering/core/term.h"

namespace ferry::lowering {
namespace {

using mlir::quant::QuantizedType;
using mlir::quant::UniformQuantizedPerAxisType;
using mlir::quant::UniformQuantizedType;

// `numbers` along `axis` of an array like `model`.
template <typename Number>
Term AlongAxis(const Term& model, ArrayRef<Number> numbers, int64_t axis) {
  Emitter& emitter = model.emitter();
  const auto type =
      mlir::RankedTensorType::get(std::ssize(numbers), std::is_integral_v<Number> ? emitter.Int(64) : emitter.F64());
  const Value list = emitter.Convert(emitter.Constant(mlir::DenseElementsAttr::get(type, numbers)), model.element());
  return {emitter, emitter.Broadcast(list, ShapeOf(model), axis)};
}

Term Scales(const Term& model, Type element, int64_t axis) {
  if (auto uniform = mlir::dyn_cast<UniformQuantizedType>(element)) return uniform.getScale();
  return AlongAxis(model, mlir::cast<UniformQuantizedPerAxisType>(element).getScales(), axis);
}

Term ZeroPoints(const Term& model, Type element) {
  if (auto uniform = mlir::dyn_cast<UniformQuantizedType>(element)) return uniform.getZeroPoint();
  return AlongAxis(model, mlir::cast<UniformQuantizedPerAxisType>(element).getZeroPoints(), QuantizedAxis(element));
}

}  // namespace

bool IsQuantized(Type element) { return mlir::isa<UniformQuantizedType, UniformQuantizedPerAxisType>(element); }

int64_t QuantizedAxis(Type element) {
  auto per_axis = mlir::dyn_cast<UniformQuantizedPerAxisType>(element);
  return per_axis ? per_axis.getQuantizedDimension() : -1;
}

Type StorageType(Type element) {
  if (!IsQuantized(element)) return element;
  auto quantized = mlir::cast<QuantizedType>(element);
  return mlir::IntegerType::get(element.getContext(), quantized.getStorageTypeIntegralWidth(),
                                quantized.isSigned() ? mlir::IntegerType::Signless : mlir::IntegerType::Unsigned);
}

Type ExpressedType(Type element) {
  return IsQuantized(element) ? mlir::cast<QuantizedType>(element).getExpressedType() : element;
}

Value Centered(Emitter& emitter, Value stored, Type element, Type integer) {
  const Term wide = Term(emitter, stored).To(integer);
  return wide - ZeroPoints(wide, element);
}

Value Dequantize(Emitter& emitter, Value stored, Type element) {
  if (!IsQuantized(element)) return stored;
  const Type integer = emitter.Int(ElementTypeOf(stored).getIntOrFloatBitWidth() < 32 ? 32 : 64);
  const Term centered = Term(emitter, Centered(emitter, stored, element, integer)).To(ExpressedType(element));
  return centered * Scales(centered, element, QuantizedAxis(element));
}

Value Quantize(Emitter& emitter, Value expressed, Type element) {
  if (!IsQuantized(element)) return expressed;
  auto type = mlir::cast<QuantizedType>(element);
  const Term x(emitter, expressed);
  const Term shifted = Widen(x / Scales(x, element, QuantizedAxis(element)) + ZeroPoints(x, element));
  return Round(Min(Max(shifted, type.getStorageTypeMin()), type.getStorageTypeMax())).To(StorageType(element));
}

Value Rescale(Emitter& emitter, Value sums, Type lhs, Type rhs, int64_t rhs_axis, Type result) {
  // An f32 cannot hold every integer of a 32-bit result.
  const bool wide = IsQuantized(result) && StorageType(result).getIntOrFloatBitWidth() > 16;
  const Term x = Term(emitter, sums).To(wide || ExpressedType(result).isF64() ? emitter.F64() : emitter.F32());
  const Term real = x * (x.Like(Scales(x, lhs, -1)) * Scales(x, rhs, rhs_axis));
  return IsQuantized(result) ? Quantize(emitter, real, result) : real.To(result);
}

}  // namespace ferry::lowering
