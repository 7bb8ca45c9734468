#include "mlir/dialects/stablehlo/type_kinds.h"

#include <mlir/Dialect/Quant/IR/QuantTypes.h>
#include <mlir/IR/BuiltinTypes.h>

#include "mlir/dialects/stablehlo/attributes.h"

namespace ferry::stablehlo {
namespace {

bool IsIntegerWidth(unsigned width) { return width >= 2 && width <= 64 && llvm::isPowerOf2_32(width); }

// The constraints on QuantizedTensorElementType in the specification.
bool IsValidQuantization(mlir::quant::QuantizedType type, llvm::ArrayRef<double> scales,
                         llvm::ArrayRef<int64_t> zero_points) {
  if (!(KindOfElement(type.getStorageType()) & kInteger) || type.getStorageTypeIntegralWidth() > 32 ||
      KindOfElement(type.getExpressedType()) != kFloat) {
    return false;
  }
  const llvm::fltSemantics& semantics = mlir::cast<mlir::FloatType>(type.getExpressedType()).getFloatSemantics();
  const double largest = llvm::APFloat::getLargest(semantics).convertToDouble();
  return llvm::all_of(scales, [&](double scale) { return scale > 0 && scale <= largest; }) &&
         llvm::all_of(zero_points, [&](int64_t zero) {
           return zero >= type.getStorageTypeMin() && zero <= type.getStorageTypeMax();
         });
}

bool HasOneScaleForEachSlice(mlir::RankedTensorType tensor) {
  auto type = mlir::cast<mlir::quant::UniformQuantizedPerAxisType>(tensor.getElementType());
  const int64_t axis = type.getQuantizedDimension();
  return axis >= 0 && axis < tensor.getRank() &&
         (tensor.isDynamicDim(axis) || tensor.getDimSize(axis) == std::ssize(type.getScales()));
}

}  // namespace

TypeKind KindOfElement(mlir::Type element) {
  if (element.isF32()) return kFloat;
  if (auto integer = mlir::dyn_cast<mlir::IntegerType>(element)) {
    if (integer.isSignlessInteger(1)) return kBoolean;
    if (integer.isSigned() || !IsIntegerWidth(integer.getWidth())) return kInvalid;
    return integer.isUnsigned() ? kUnsigned : kSigned;
  }
  if (auto real = mlir::dyn_cast<mlir::FloatType>(element)) {
    return real.getWidth() <= 64 && !real.isTF32() ? kFloat : kInvalid;
  }
  if (auto complex = mlir::dyn_cast<mlir::ComplexType>(element)) {
    const mlir::Type part = complex.getElementType();
    return KindOfElement(part) == kFloat && part.getIntOrFloatBitWidth() >= 16 ? kComplex : kInvalid;
  }
  if (auto quantized = mlir::dyn_cast<mlir::quant::UniformQuantizedType>(element)) {
    return IsValidQuantization(quantized, quantized.getScale(), quantized.getZeroPoint()) ? kQuantized : kInvalid;
  }
  if (auto quantized = mlir::dyn_cast<mlir::quant::UniformQuantizedPerAxisType>(element)) {
    return IsValidQuantization(quantized, quantized.getScales(), quantized.getZeroPoints()) ? kPerAxis : kInvalid;
  }
  return element.isIndex() ? kIndex : kInvalid;
}

TypeKind KindOf(mlir::Type type) {
  if (auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type)) {
    const TypeKind kind = KindOfElement(tensor.getElementType());
    return kind == kPerAxis && !HasOneScaleForEachSlice(tensor) ? kInvalid : kind;
  }
  if (auto tuple = mlir::dyn_cast<mlir::TupleType>(type)) {
    return llvm::all_of(tuple.getTypes(), [](mlir::Type member) { return IsOfKind(member, ~kIndex); }) ? kTuple
                                                                                                       : kInvalid;
  }
  if (auto buffer = mlir::dyn_cast<mlir::MemRefType>(type)) {
    return KindOfElement(buffer.getElementType()) & (kPlain | kQuantized) ? kBuffer : kInvalid;
  }
  return mlir::isa<TokenType>(type) ? kToken : kInvalid;
}

}  // namespace ferry::stablehlo
