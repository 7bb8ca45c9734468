#include "compiler/scalar/narrow_float.h"

#include <cmath>
#include <cstdint>

#include "compiler/scalar/real.h"

namespace ferry::scalar {
namespace {

using llvm::APFloat;

constexpr int kF32FractionBits = 23;
constexpr int kF32Bias = 127;
constexpr int64_t kF32Sign = 0x80000000;
constexpr int64_t kF32Exponent = 0x7F800000;
constexpr int64_t kF32Quiet = 0x00400000;

// The layout of a type with a sign, an exponent and a fraction.
struct Format {
  explicit Format(const llvm::fltSemantics& semantics)
      : bits(static_cast<int>(APFloat::semanticsSizeInBits(semantics))),
        fraction_bits(static_cast<int>(APFloat::semanticsPrecision(semantics)) - 1),
        min_exponent(APFloat::semanticsMinExponent(semantics)),
        largest(APFloat::getLargest(semantics).convertToDouble()),
        has_infinity(APFloat::semanticsHasInf(semantics)),
        has_nan(APFloat::semanticsHasNaN(semantics)),
        has_negative_zero(APFloat::getZero(semantics, /*Negative=*/true).isNegative()) {}

  int64_t sign() const { return int64_t{1} << (bits - 1); }
  int dropped_bits() const { return kF32FractionBits - fraction_bits; }
  // What a normal number's exponent field gains as an f32.
  int64_t rebias() const { return int64_t{kF32Bias + min_exponent - 1} << kF32FractionBits; }
  double least_normal() const { return std::ldexp(1, min_exponent); }
  // The f32 whose last place is the least subnormal.
  double subnormal_shift() const { return std::ldexp(1, min_exponent + dropped_bits()); }
  // Without infinities, NaN takes the place of -0, or else that of the largest size.
  int64_t lone_nan() const { return has_negative_zero ? sign() - 1 : sign(); }

  int bits;
  int fraction_bits;
  int min_exponent;
  double largest;
  bool has_infinity;
  bool has_nan;
  bool has_negative_zero;
};

Expr AsF32(Expr bits) { return Bitcast(bits, Type::kF32); }

// The bits of an f32 plus just enough that cutting off the `dropped` low ones rounds to nearest, ties to even.
Expr BiasForRounding(Expr value, int dropped) {
  const Expr bits = Bits(value);
  return (bits + ((1 << (dropped - 1)) - 1)) + Mask(ShrU(bits, dropped), 1);
}

Expr CutOff(Expr bits, int dropped) { return AsF32(Mask(bits, -(int64_t{1} << dropped))); }

// Rounding to odd keeps the fact that something was lost, so a second, coarser rounding gives the right result.
Expr ToOddF32(Expr wide) {
  const Expr nearest = ConvertS(wide, Type::kF32);
  const Expr back = ConvertS(nearest, Type::kF64);
  const Expr towards_zero = Select(Lt(Abs(wide), Abs(back)), Bits(nearest) - 1, Bits(nearest));
  return Select(Eq(wide, back), nearest, AsF32(towards_zero | IntLike(towards_zero, 1)));
}

Expr UnpackSmall(Expr stored, const Format& format) {
  const Expr bits = ConvertU(stored, Type::kI32);
  const Expr size = Mask(bits, format.sign() - 1);
  const Expr aligned = Shl(size, format.dropped_bits());
  const Expr shift = bits->builder->Float(Type::kF32, format.subnormal_shift());
  const Expr subnormal = Compute(Op::kLtS, {size, 1 << format.fraction_bits});
  Expr value = Select(subnormal, AsF32(size | Bits(shift)) - shift, AsF32(aligned + IntLike(bits, format.rebias())));
  if (format.has_infinity) {
    value = Select(Lt(format.largest, value), AsF32(aligned | IntLike(bits, kF32Exponent)), value);
  } else if (format.has_nan) {
    value = Select(Eq(format.has_negative_zero ? size : bits, IntLike(bits, format.lone_nan())), kNan, value);
  }
  return AsF32(Bits(value) | Mask(Shl(bits, 32 - format.bits), kF32Sign));
}

Expr PackSmall(Expr value, const Format& format) {
  const Expr size = AsF32(Mask(Bits(value), ~kF32Sign));
  Expr bits = Select(Lt(size, format.least_normal()), Bits(size + format.subnormal_shift()),
                     ShrU(Bits(size) - IntLike(Bits(size), format.rebias()), format.dropped_bits()));
  if (format.has_nan) {
    const Expr not_finite =
        format.has_infinity ? ShrU(Bits(size), format.dropped_bits()) : IntLike(bits, format.lone_nan());
    bits = Select(Le(size, format.largest), bits, not_finite);
  }
  if (format.has_infinity) bits = Mask(bits, format.sign() - 1);
  return ConvertU(bits | Mask(ShrU(Bits(value), 32 - format.bits), format.sign()),
                  format.bits > 8 ? Type::kI16 : Type::kI8);
}

Expr RoundToSmall(Expr value, const Format& format) {
  const Expr size = Abs(value);
  Expr rounded = Select(Lt(size, format.least_normal()), (size + format.subnormal_shift()) - format.subnormal_shift(),
                        CutOff(BiasForRounding(size, format.dropped_bits()), format.dropped_bits()));
  const double overflow = format.has_infinity ? kInfinity : format.has_nan ? kNan : format.largest;
  rounded = Select(Lt(format.largest, rounded), overflow, rounded);
  if (!format.has_nan) return Select(IsNan(value), -0.0, CopySign(rounded, value));
  rounded = CopySign(Select(IsNan(value), kNan, rounded), value);
  return format.has_negative_zero ? rounded : rounded + 0.0;
}

// f8E8M0FNU is the exponent field of an f32 alone, except that a field of 0 means 2^-127.
constexpr double kLeastPowerOfTwo = 0x1p-127;

Expr UnpackPowerOfTwo(Expr stored) {
  const Expr power = AsF32(Shl(ConvertU(stored, Type::kI32), kF32FractionBits));
  return Select(Eq(power, kInfinity), kNan, AtLeast(power, kLeastPowerOfTwo));
}

Expr RoundToPowerOfTwo(Expr value) {
  const Expr nearest = CutOff(Bits(value) + (1 << (kF32FractionBits - 1)), kF32FractionBits);
  const Expr power = Select(Lt(value, 1.5 * kLeastPowerOfTwo), kLeastPowerOfTwo, nearest);
  return Select(Lt(0, value) & Lt(power, kInfinity), power, kNan);
}

}  // namespace

Expr Unpack(Expr bits, const llvm::fltSemantics& semantics) {
  if (&semantics == &APFloat::IEEEhalf()) return ConvertS(Bitcast(bits, Type::kF16), Type::kF32);
  if (&semantics == &APFloat::BFloat()) return AsF32(Shl(ConvertU(bits, Type::kI32), 16));
  if (&semantics == &APFloat::Float8E8M0FNU()) return UnpackPowerOfTwo(bits);
  return UnpackSmall(bits, Format(semantics));
}

Expr Pack(Expr value, const llvm::fltSemantics& semantics) {
  if (&semantics == &APFloat::IEEEhalf()) {
    // A trip through f32 would cost two conversions and quiet a signalling NaN.
    const bool widened = value->op == Op::kConvertS && value->operands[0]->type == Type::kF16;
    return Bits(widened ? value->operands[0] : ConvertS(value, Type::kF16));
  }
  if (&semantics == &APFloat::BFloat()) return ConvertU(ShrU(Bits(value), 16), Type::kI16);
  if (&semantics == &APFloat::Float8E8M0FNU()) return ConvertU(ShrU(Bits(value), kF32FractionBits), Type::kI8);
  return PackSmall(value, Format(semantics));
}

Expr RoundToNarrow(Expr value, const llvm::fltSemantics& semantics) {
  if (!IsF32(value)) value = ToOddF32(value);
  if (&semantics == &APFloat::IEEEhalf()) return ConvertS(ConvertS(value, Type::kF16), Type::kF32);
  if (&semantics == &APFloat::BFloat()) {
    const Expr bits = Bits(value);
    return CutOff(Select(IsNan(value), bits | IntLike(bits, kF32Quiet), BiasForRounding(value, 16)), 16);
  }
  if (&semantics == &APFloat::Float8E8M0FNU()) return RoundToPowerOfTwo(value);
  return RoundToSmall(value, Format(semantics));
}

Expr OddFma(Expr a, Expr b, Expr c) {
  const Expr product = ConvertS(a, Type::kF64) * ConvertS(b, Type::kF64), addend = ConvertS(c, Type::kF64);
  const Expr sum = product + addend, added = sum - product;
  const Expr lost = (product - (sum - added)) + (addend - added);
  const Expr towards_zero = Select(Lt(lost * CopySign(1, sum), 0), Bits(sum) - 1, Bits(sum));
  return Select(Lt(0, Abs(lost)), Bitcast(towards_zero | IntLike(towards_zero, 1), Type::kF64), sum);
}

Expr ConvertF16ByArithmetic(Expr value) {
  const Format format(APFloat::IEEEhalf());
  if (value->type == Type::kF16) return UnpackSmall(Bitcast(value, Type::kI16), format);
  return Bitcast(PackSmall(RoundToSmall(value, format), format), Type::kF16);
}

}  // namespace ferry::scalar
