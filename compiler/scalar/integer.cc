#include "compiler/scalar/integer.h"

#include <cmath>
#include <cstdint>

#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/MathExtras.h>

#include "compiler/scalar/real.h"

namespace ferry::scalar {
namespace {

using hlo::Kind;
using kernel::BitsOf;

Expr AsUnsigned(Expr value, IntegerFormat format) { return Wrap(value, {format.bits, false}); }

Expr IsNegative(Expr value, IntegerFormat format) {
  return format.is_signed ? Compute(Op::kLtS, {value, 0}) : value->builder->Bool(false);
}

Expr FromFloat(Expr value, IntegerFormat format) {
  const Type type = kernel::IntegerOfBits(format.bits);
  return format.is_signed ? ConvertS(value, type) : ConvertU(value, type);
}

// For a divisor that is neither 0 nor, if signed, -1.
Expr Quotient(Expr a, Expr b, IntegerFormat format) {
  if (b->is_constant() || format.bits > 32) return Compute(format.is_signed ? Op::kDivS : Op::kDivU, {a, b});
  // Vector units divide only floats. With bits to spare, a quotient never rounds up to the next integer.
  const Type type = format.bits <= 16 ? Type::kF32 : Type::kF64;
  return FromFloat(Extend(a, format, type) / Extend(b, format, type), format);
}

Expr Divide(Kind kind, Expr a, Expr b, IntegerFormat format) {
  const Expr by_zero = Eq(b, 0);
  const Expr by_minus_one = format.is_signed ? Eq(b, -1) : a->builder->Bool(false);
  const Expr divisor = Select(by_zero | by_minus_one, 1, b);
  const Expr quotient = Quotient(a, divisor, format);
  if (kind == Kind::div) return Wrap(Select(by_zero, -1, Select(by_minus_one, 0 - a, quotient)), format);
  if (!b->is_constant()) return Select(by_zero, a, a - quotient * divisor);
  return Select(by_zero, a, Compute(format.is_signed ? Op::kRemS : Op::kRemU, {a, divisor}));
}

Expr Power(Expr base, Expr exponent, IntegerFormat format) {
  const int half = BitsOf(base->type) / 2;
  const auto bit = [&](int index) { return Ne(Mask(exponent, int64_t{1} << index), 0); };
  Expr power = IntLike(base, 1), square = base;
  for (int i = 0; i < half; ++i, square = square * square) {
    const Expr product = power->is(1) ? square : power * square;
    power = Select(bit(i), product, power);
  }
  // `square` is now 0, or else 1 + d with d * d = 0, whose k-th power is 1 + k d.
  const Expr high = ShrU(exponent, half);
  power = Select(Eq(high, 0), power, Select(Eq(square, 0), 0, power * (high * (square - 1) + 1)));
  const Expr inverse = Select(Eq(base, 1) | Eq(base, -1), Select(bit(0), base, 1), 0);
  return Wrap(Select(IsNegative(exponent, format), inverse, power), format);
}

Expr ShiftOrZero(Op op, Expr value, Expr count, IntegerFormat format) {
  return Wrap(Select(Compute(Op::kLtU, {count, format.bits}), Compute(op, {value, count}), 0), format);
}

}  // namespace

Expr Wrap(Expr value, IntegerFormat format) {
  const int spare = BitsOf(value->type) - format.bits;
  if (spare == 0) return value;
  return format.is_signed ? ShrS(Shl(value, spare), spare) : Mask(value, (1 << format.bits) - 1);
}

Expr Extend(Expr value, IntegerFormat format, Type type) {
  return format.is_signed ? ConvertS(value, type) : ConvertU(value, type);
}

Expr DivideAsFloats(Expr division) {
  const bool is_signed = division->op == Op::kDivS || division->op == Op::kRemS;
  const auto size_of = [&](Expr x) { return is_signed ? Compute(Op::kMaxS, {x, 0 - x}) : x; };
  const Expr a = division->operands[0], b = division->operands[1], divisor = size_of(b);
  // Four roundings cannot lift an estimate past the truth. The first is short by under 2^15, and the second by 0 or 1.
  const Expr reciprocal = a->builder->Float(Type::kF64, 1 - 0x1p-50) / ConvertU(divisor, Type::kF64);
  Expr quotient = IntLike(a, 0), rest = size_of(a);
  for (int step = 0; step < 2; ++step) {
    const Expr part = ConvertU(ConvertU(rest, Type::kF64) * reciprocal, Type::kI64);
    quotient = quotient + part;
    rest = rest - part * divisor;
  }
  const Expr is_short = Compute(Op::kLeU, {divisor, rest});
  const bool wants_rest = division->op == Op::kRemS || division->op == Op::kRemU;
  const Expr size = wants_rest ? Select(is_short, rest - divisor, rest) : Select(is_short, quotient + 1, quotient);
  return is_signed ? Select(Compute(Op::kLtS, {wants_rest ? a : a ^ b, 0}), 0 - size, size) : size;
}

Expr ToOddFloat(Expr value, IntegerFormat format) {
  const Type type = format.bits <= 32 ? Type::kF32 : Type::kF64;
  const Expr nearest = Extend(value, format, type);
  const int precision = FractionBits(nearest) + 1;
  if (format.bits <= precision) return nearest;
  // The bits that may not fit are gathered in the lowest one that does.
  const int64_t low = (int64_t{1} << (format.bits - precision)) - 1;
  const Expr odd = Mask(value | (Mask(value, low) + IntLike(value, low)), ~low);
  return Select(Lt(Abs(nearest), std::ldexp(1, precision)), nearest, Extend(odd, format, type));
}

Expr FloatToInteger(Expr value, IntegerFormat format) {
  const int size_bits = format.bits - format.is_signed;
  const double limit = std::ldexp(1, size_bits);
  const Expr bounded =
      format.is_signed ? Select(IsNan(value), 0, AtLeast(value, -limit)) : Select(Lt(0, value), value, 0);
  if (size_bits <= FractionBits(value)) return FromFloat(AtMost(bounded, limit - 1), format);
  const Expr integer = FromFloat(bounded, format);
  return Select(Le(limit, value), IntLike(integer, llvm::maskTrailingOnes<uint64_t>(size_bits)), integer);
}

Expr MapInteger(Kind kind, llvm::ArrayRef<Expr> operands, IntegerFormat format) {
  const Expr a = operands.front(), b = operands.back();
  const auto by_sign = [&](Op if_signed, Op if_unsigned) {
    return Compute(format.is_signed ? if_signed : if_unsigned, {a, b});
  };
  switch (kind) {
    case Kind::abs:
      return format.is_signed ? Wrap(Compute(Op::kMaxS, {a, 0 - a}), format) : a;
    case Kind::neg:
      return Wrap(0 - a, format);
    case Kind::sign:
      return format.is_signed ? Compute(Op::kMaxS, {Compute(Op::kMinS, {a, 1}), -1}) : Compute(Op::kMinU, {a, 1});
    case Kind::bit_not:
      return Wrap(~a, format);
    case Kind::popcount:
      return Wrap(Compute(Op::kPopcount, {AsUnsigned(a, format)}), format);
    case Kind::clz:
      return Wrap(Compute(Op::kClz, {AsUnsigned(a, format)}) - (BitsOf(a->type) - format.bits), format);
    case Kind::ceil:
    case Kind::floor:
    case Kind::round_even:
    case Kind::round_away:
      return a;
    case Kind::add:
      return Wrap(a + b, format);
    case Kind::sub:
      return Wrap(a - b, format);
    case Kind::mul:
      return Wrap(a * b, format);
    case Kind::dot_quads:
      return Compute(Op::kDotQuads, {a, b});
    case Kind::mul_add:
      return Wrap(a * operands[1] + b, format);
    case Kind::div:
    case Kind::rem:
      return Divide(kind, a, b, format);
    case Kind::pow:
      return Power(a, b, format);
    case Kind::max:
      return by_sign(Op::kMaxS, Op::kMaxU);
    case Kind::min:
      return by_sign(Op::kMinS, Op::kMinU);
    case Kind::bit_and:
      return a & b;
    case Kind::bit_or:
      return a | b;
    case Kind::bit_xor:
      return a ^ b;
    case Kind::shl:
      return ShiftOrZero(Op::kShl, a, b, format);
    case Kind::shr_logical:
      return ShiftOrZero(Op::kShrU, AsUnsigned(a, format), b, format);
    case Kind::shr_arithmetic:
      return Wrap(Compute(Op::kShrS, {Wrap(a, {format.bits, true}), Compute(Op::kMinU, {b, format.bits - 1})}), format);
    case Kind::eq:
      return Eq(a, b);
    case Kind::ne:
      return Ne(a, b);
    case Kind::lt:
      return by_sign(Op::kLtS, Op::kLtU);
    case Kind::le:
      return by_sign(Op::kLeS, Op::kLeU);
    default:
      llvm::report_fatal_error("hlo.map " + hlo::stringifyKind(kind) + " does not take integers");
  }
}

}  // namespace ferry::scalar
