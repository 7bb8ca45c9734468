#include "compiler/kernel/fold.h"

#include <bit>
#include <cmath>

#include <llvm/ADT/APFloat.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/MathExtras.h>

namespace ferry::kernel {
namespace {

using llvm::APFloat;

const llvm::fltSemantics& SemanticsOf(Type type) {
  return type == Type::kF16 ? APFloat::IEEEhalf() : type == Type::kF32 ? APFloat::IEEEsingle() : APFloat::IEEEdouble();
}

int MantissaBits(Type type) { return static_cast<int>(APFloat::semanticsPrecision(SemanticsOf(type))) - 1; }

// A conversion would quiet a signalling NaN, so NaNs move between widths by their bits.
uint64_t MoveNan(uint64_t bits, Type from, Type to) {
  const int shift = MantissaBits(to) - MantissaBits(from);
  uint64_t payload = bits & llvm::maskTrailingOnes<uint64_t>(MantissaBits(from));
  payload = shift >= 0 ? payload << shift : payload >> -shift;
  if (payload == 0) payload = uint64_t{1} << (MantissaBits(to) - 1);
  const uint64_t exponent = llvm::maskTrailingOnes<uint64_t>(BitsOf(to) - 1 - MantissaBits(to)) << MantissaBits(to);
  return (bits >> (BitsOf(from) - 1)) << (BitsOf(to) - 1) | exponent | payload;
}

uint64_t Encode(Type type, double value) {
  if (std::isnan(value)) return MoveNan(std::bit_cast<uint64_t>(value), Type::kF64, type);
  APFloat narrow(value);
  bool inexact = false;
  narrow.convert(SemanticsOf(type), APFloat::rmNearestTiesToEven, &inexact);
  return narrow.bitcastToAPInt().getZExtValue();
}

double Decode(Type type, uint64_t bits) {
  const APFloat value(SemanticsOf(type), llvm::APInt(BitsOf(type), bits));
  return value.isNaN() ? std::bit_cast<double>(MoveNan(bits, type, Type::kF64)) : value.convertToDouble();
}

template <typename T>
Expr FoldFloat(Op op, llvm::ArrayRef<Expr> operands) {
  Builder& builder = *operands[0]->builder;
  auto operand = [&](size_t i) { return static_cast<T>(operands[std::min(i, operands.size() - 1)]->real()); };
  auto result = [&](T value) { return builder.Float(operands[0]->type, value); };
  const T a = operand(0), b = operand(1);
  switch (op) {
    case Op::kAdd:
      return result(a + b);
    case Op::kSub:
      return result(a - b);
    case Op::kMul:
      return result(a * b);
    case Op::kDiv:
      return result(a / b);
    case Op::kNeg:
      return result(-a);
    case Op::kAbs:
      return result(std::abs(a));
    case Op::kMin:
      return result(std::isnan(a) || a < b || (a == b && std::signbit(a)) ? a : b);
    case Op::kMax:
      return result(std::isnan(a) || a > b || (a == b && !std::signbit(a)) ? a : b);
    case Op::kFma:
    case Op::kMulAdd:
      return result(std::fma(a, b, operand(2)));
    case Op::kSqrt:
      return result(std::sqrt(a));
    case Op::kFloor:
      return result(std::floor(a));
    case Op::kCeil:
      return result(std::ceil(a));
    case Op::kTrunc:
      return result(std::trunc(a));
    case Op::kRoundEven:
      return result(std::nearbyint(a));
    case Op::kCopySign:
      return result(std::copysign(a, b));
    case Op::kScale:
      return ScaleInTwoSteps(operands[0], operands[1]);
    case Op::kEq:
      return builder.Bool(a == b);
    case Op::kNe:
      return builder.Bool(a != b);
    case Op::kLt:
      return builder.Bool(a < b);
    case Op::kLe:
      return builder.Bool(a <= b);
    default:
      llvm::report_fatal_error("not an op on floats");
  }
}

Expr FoldInteger(Op op, Expr lhs, Expr rhs) {
  Builder& builder = *lhs->builder;
  auto result = [&](uint64_t value) { return builder.Int(lhs->type, static_cast<int64_t>(value)); };
  const int64_t a = lhs->immediate, b = rhs->immediate;
  const uint64_t ua = BitsOfConstant(lhs), ub = BitsOfConstant(rhs);
  switch (op) {
    case Op::kAdd:
      return result(ua + ub);
    case Op::kSub:
      return result(ua - ub);
    case Op::kMul:
      return result(ua * ub);
    case Op::kAnd:
      return result(ua & ub);
    case Op::kOr:
      return result(ua | ub);
    case Op::kXor:
      return result(ua ^ ub);
    case Op::kShl:
      return result(ua << (ub % 64));
    case Op::kShrS:
      return result(a >> (ub % 64));
    case Op::kShrU:
      return result(ua >> (ub % 64));
    case Op::kDivS:
      return result(b == 0 || b == -1 ? -ua : a / b);
    case Op::kRemS:
      return result(b == 0 || b == -1 ? 0 : a % b);
    case Op::kDivU:
      return result(ub == 0 ? 0 : ua / ub);
    case Op::kRemU:
      return result(ub == 0 ? 0 : ua % ub);
    case Op::kMinS:
      return a < b ? lhs : rhs;
    case Op::kMaxS:
      return a > b ? lhs : rhs;
    case Op::kMinU:
      return ua < ub ? lhs : rhs;
    case Op::kMaxU:
      return ua > ub ? lhs : rhs;
    case Op::kPopcount:
      return result(std::popcount(ua));
    case Op::kClz:
      return result(std::countl_zero(ua) - (64 - BitsOf(lhs->type)));
    case Op::kDotPairs:
    case Op::kDotQuads:
    case Op::kDotSignedQuads: {
      const int bits = op == Op::kDotPairs ? 16 : 8;
      int64_t sum = 0;
      for (int low = 0; low < 32; low += bits) {
        const int64_t first = op == Op::kDotQuads ? a >> low & 0xFF : llvm::SignExtend64(a >> low, bits);
        sum += first * llvm::SignExtend64(b >> low, bits);
      }
      return result(sum);
    }
    case Op::kEq:
      return builder.Bool(a == b);
    case Op::kNe:
      return builder.Bool(a != b);
    case Op::kLtS:
      return builder.Bool(a < b);
    case Op::kLeS:
      return builder.Bool(a <= b);
    case Op::kLtU:
      return builder.Bool(ua < ub);
    case Op::kLeU:
      return builder.Bool(ua <= ub);
    default:
      llvm::report_fatal_error("not an op on integers");
  }
}

template <typename Integer>
double IntegerToFloat(Integer value, Type type) {
  return type == Type::kF32 ? static_cast<float>(value) : static_cast<double>(value);
}

}  // namespace

double RoundTo(Type type, double value) {
  if (type == Type::kF64) return value;
  if (type == Type::kF32 && !std::isnan(value)) return static_cast<float>(value);
  return Decode(type, Encode(type, value));
}

uint64_t BitsOfConstant(Expr constant) {
  if (IsFloat(constant->type)) return Encode(constant->type, constant->real());
  return constant->immediate & llvm::maskTrailingOnes<uint64_t>(BitsOf(constant->type));
}

Expr Fold(Op op, llvm::ArrayRef<Expr> operands) {
  switch (operands[0]->type) {
    case Type::kF32:
      return FoldFloat<float>(op, operands);
    case Type::kF64:
      return FoldFloat<double>(op, operands);
    default:
      return FoldInteger(op, operands.front(), operands.back());
  }
}

Expr FoldCast(Op op, Expr value, Type type) {
  Builder& builder = *value->builder;
  if (op == Op::kBitcast) {
    const uint64_t bits = BitsOfConstant(value);
    return IsFloat(type) ? builder.Float(type, Decode(type, bits)) : builder.Int(type, static_cast<int64_t>(bits));
  }
  if (IsFloat(value->type)) {
    const double real = value->real();
    if (IsFloat(type)) return builder.Float(type, real);
    if (real >= 0x1p63 && real < 0x1p64) return builder.Int(type, static_cast<int64_t>(static_cast<uint64_t>(real)));
    return builder.Int(type, std::abs(real) <= 0x1p63 ? static_cast<int64_t>(real) : 0);
  }
  const int64_t as_signed = llvm::SignExtend64(value->immediate, BitsOf(value->type));
  const uint64_t as_unsigned = BitsOfConstant(value);
  if (!IsFloat(type)) return builder.Int(type, op == Op::kConvertS ? as_signed : static_cast<int64_t>(as_unsigned));
  return builder.Float(type, op == Op::kConvertS ? IntegerToFloat(as_signed, type) : IntegerToFloat(as_unsigned, type));
}

}  // namespace ferry::kernel
