#include "mlir/optimize/core/evaluate.h"

#include <cmath>

#include <llvm/ADT/APSInt.h>

namespace ferry::hlo {
namespace {

using llvm::APFloat;
using llvm::APInt;
using llvm::APSInt;
using mlir::Type;

constexpr llvm::RoundingMode kNearest = llvm::RoundingMode::NearestTiesToEven;

APInt Flag(bool value) { return {1, value}; }

APFloat Rounded(APFloat value, const llvm::fltSemantics& semantics) {
  bool inexact = false;
  value.convert(semantics, kNearest, &inexact);
  return value;
}

APInt Integral(APFloat value, llvm::RoundingMode mode) {
  value.roundToIntegral(mode);
  return value.bitcastToAPInt();
}

// A unary kind has its operand in both `a` and `b`.
std::optional<APInt> EvaluateInteger(Kind kind, const APSInt& a, const APSInt& b) {
  const unsigned width = a.getBitWidth();
  const unsigned shift = b.getLimitedValue(width);
  switch (kind) {
    case Kind::abs:
      return a.isNegative() ? -a : a;
    case Kind::neg:
      return -a;
    case Kind::sign:
      return a.isNegative() ? APInt::getAllOnes(width) : APInt(width, !a.isZero());
    case Kind::bit_not:
      return ~a;
    case Kind::popcount:
      return APInt(width, a.popcount());
    case Kind::clz:
      return APInt(width, a.countl_zero());
    case Kind::add:
      return width == 1 ? a | b : a + b;
    case Kind::sub:
      return a - b;
    case Kind::mul:
      return a * b;
    case Kind::div:
      if (b.isZero()) return APInt::getAllOnes(width);
      return a / b;
    case Kind::rem:
      return b.isZero() ? a : a % b;
    case Kind::max:
      return std::max(a, b);
    case Kind::min:
      return std::min(a, b);
    case Kind::bit_and:
      return a & b;
    case Kind::bit_or:
      return a | b;
    case Kind::bit_xor:
      return a ^ b;
    case Kind::shl:
      return a.shl(shift);
    case Kind::shr_logical:
      return a.lshr(shift);
    case Kind::shr_arithmetic:
      return a.ashr(shift);
    case Kind::eq:
      return Flag(a == b);
    case Kind::ne:
      return Flag(a != b);
    case Kind::lt:
      return Flag(a < b);
    case Kind::le:
      return Flag(a <= b);
    default:
      return std::nullopt;
  }
}

std::optional<APInt> EvaluateFloat(Kind kind, APFloat a, const APFloat& b) {
  switch (kind) {
    case Kind::abs:
      return llvm::abs(a).bitcastToAPInt();
    case Kind::neg:
      return llvm::neg(a).bitcastToAPInt();
    case Kind::sign:
      return (a.isNaN() || a.isZero() ? a : APFloat::getOne(a.getSemantics(), a.isNegative())).bitcastToAPInt();
    case Kind::ceil:
      return Integral(a, llvm::RoundingMode::TowardPositive);
    case Kind::floor:
      return Integral(a, llvm::RoundingMode::TowardNegative);
    case Kind::round_even:
      return Integral(a, kNearest);
    case Kind::round_away:
      return Integral(a, llvm::RoundingMode::NearestTiesToAway);
    case Kind::sqrt:
      // A double has more than twice the digits of the narrower types, so rounding twice does no harm.
      return Rounded(APFloat(std::sqrt(a.convertToDouble())), a.getSemantics()).bitcastToAPInt();
    case Kind::add:
      return (a + b).bitcastToAPInt();
    case Kind::sub:
      return (a - b).bitcastToAPInt();
    case Kind::mul:
      return (a * b).bitcastToAPInt();
    case Kind::div:
      return (a / b).bitcastToAPInt();
    case Kind::rem:
      a.mod(b);
      return a.bitcastToAPInt();
    case Kind::max:
      return llvm::maximum(a, b).bitcastToAPInt();
    case Kind::min:
      return llvm::minimum(a, b).bitcastToAPInt();
    case Kind::eq:
      return Flag(a == b);
    case Kind::ne:
      return Flag(a != b);
    case Kind::lt:
      return Flag(a < b);
    case Kind::le:
      return Flag(a <= b);
    default:
      return std::nullopt;
  }
}

}  // namespace

bool IsSigned(Type integer) { return !integer.isUnsignedInteger() && !integer.isInteger(1); }

bool IsStandardFloat(Type element) { return element.isF16() || element.isBF16() || element.isF32() || element.isF64(); }

APFloat AsFloat(const APInt& bits, Type element) {
  return {mlir::cast<mlir::FloatType>(element).getFloatSemantics(), bits};
}

APInt ElementAt(mlir::DenseElementsAttr constant, int64_t position) {
  if (constant.getElementType().isInteger()) return constant.getValues<APInt>()[position];
  return constant.getValues<APFloat>()[position].bitcastToAPInt();
}

std::optional<APInt> SplatOf(mlir::Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant || !constant.getValue().isSplat() || !ElementTypeOf(value).isIntOrFloat()) return std::nullopt;
  return ElementAt(constant.getValue(), 0);
}

mlir::Value BuildConstant(Builder& builder, mlir::RankedTensorType type, llvm::ArrayRef<APInt> elements) {
  if (type.getElementType().isInteger()) return builder.Constant(mlir::DenseElementsAttr::get(type, elements));
  const auto floats =
      llvm::map_to_vector(elements, [&](const APInt& bits) { return AsFloat(bits, type.getElementType()); });
  return builder.Constant(mlir::DenseElementsAttr::get(type, floats));
}

mlir::Value BuildZeros(Builder& builder, mlir::RankedTensorType type) {
  const llvm::SmallVector<char> zero(type.getNumElements() == 0 ? 0 : ElementBytes(type.getElementType()));
  return builder.Constant(mlir::DenseElementsAttr::getFromRawBuffer(type, zero));
}

std::optional<APInt> EvaluateConvert(const APInt& bits, Type from, Type to) {
  if (!(from.isInteger() || IsStandardFloat(from)) || !(to.isInteger() || IsStandardFloat(to))) return std::nullopt;
  if (to.isInteger(1)) return Flag(from.isInteger() ? !bits.isZero() : !AsFloat(bits, from).isZero());
  const unsigned width = to.getIntOrFloatBitWidth();
  if (to.isInteger()) {
    if (from.isInteger()) return APSInt(bits, !IsSigned(from)).extOrTrunc(width);
    // This saturates, and gives 0 for NaN.
    APSInt result(width, !IsSigned(to));
    bool exact = false;
    AsFloat(bits, from).convertToInteger(result, llvm::RoundingMode::TowardZero, &exact);
    return result;
  }
  APFloat result = AsFloat(APInt(width, 0), to);
  if (from.isInteger()) {
    result.convertFromAPInt(bits, IsSigned(from), kNearest);
  } else {
    result = Rounded(AsFloat(bits, from), result.getSemantics());
  }
  return result.bitcastToAPInt();
}

std::optional<APInt> Evaluate(MapOp op, llvm::ArrayRef<APInt> operands) {
  const Kind kind = op.getKind();
  const Type from = ElementTypeOf(op.getInputs().back());
  const APInt &a = operands.front(), &b = operands.back();
  if (kind == Kind::select) return a.isZero() ? b : operands[1];
  if (kind == Kind::bitcast || kind == Kind::opaque || kind == Kind::only_where) return operands.back();
  if (kind == Kind::convert) return EvaluateConvert(a, from, ElementTypeOf(op));
  if (from.isInteger()) return EvaluateInteger(kind, APSInt(a, !IsSigned(from)), APSInt(b, !IsSigned(from)));
  if (IsStandardFloat(from)) return EvaluateFloat(kind, AsFloat(a, from), AsFloat(b, from));
  return std::nullopt;
}

int64_t ClampStart(const APInt& start, Type element, int64_t limit) {
  return IsSigned(element) && start.isNegative() ? 0 : start.getLimitedValue(limit);
}

}  // namespace ferry::hlo
