// Functions that start from x = 2^exponent (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).

#include <cmath>
#include <cstdint>
#include <numbers>

#include "compiler/scalar/functions.h"
#include "compiler/scalar/polynomials.h"

namespace ferry::scalar {
namespace {

using kernel::ConstantLike;

struct Split {
  Expr exponent;
  Expr f;
};

// Of a positive, normal x, or of x / 2^FractionBits where `scaled` holds.
Split SplitNormal(Expr x, Expr scaled) {
  const int fraction_bits = FractionBits(x);
  const Expr least = Bits(ConstantLike(x, std::numbers::sqrt2 / 2));
  const Expr carried = Bits(x) + (Bits(ConstantLike(x, 1)) - least);
  // The field becomes the low bits of a float, because AVX2 cannot convert an i64.
  const Expr unit_place = ConstantLike(x, std::ldexp(1, fraction_bits));
  const Expr field = Bitcast(ShrU(carried, fraction_bits) | Bits(unit_place), x->type);
  const Expr mantissa = Bitcast(Mask(carried, (int64_t{1} << fraction_bits) - 1) + least, x->type);
  const Expr bias = unit_place + ExponentBias(x);
  return {field - Select(scaled, bias + fraction_bits, bias), mantissa - 1};
}

// Of a positive, finite x.
Split SplitFinite(Expr x) {
  const Expr subnormal = Lt(x, std::ldexp(1, 1 - ExponentBias(x)));
  return SplitNormal(Select(subnormal, x * std::ldexp(1, FractionBits(x)), x), subnormal);
}

// log1p(f) - f of an f64, plus `small`. log1p(f) = 2 atanh(s) needs a third of the terms, and 2 s = f - s f.
Expr WideLogRest(Expr f, Expr small) {
  const Expr s = f / (f + 2);
  const Expr square = s * s;
  return MulAdd(s, MulAdd(square + square, Evaluate(kAtanh, square), -f), small);
}

Expr LogOf(Split split) {
  const auto [exponent, f] = split;
  if (IsF32(f)) return Fma(exponent, std::numbers::ln2, MulAdd(f * f, Evaluate(kLog1p, f), f));
  return MulAdd(exponent, Ln2High(f), f + WideLogRest(f, exponent * Ln2Low(f)));
}

// `log` where `size` is positive and finite, and the logarithm of 0, inf or NaN elsewhere.
Expr WithLogLimits(Expr size, Expr log) {
  return Select(Eq(size, 0), -kInfinity, Select(Lt(size, kInfinity), log, size));
}

Expr WithLogDomain(Expr x, Expr log) { return Select(Lt(x, 0), kNan, WithLogLimits(x, log)); }

// The logarithm of an f32 that is not negative, as an f64 good to 35 bits.
Expr WideLog(Expr size) {
  const Split split = SplitFinite(size);
  const Expr exponent = ConvertS(WithLogLimits(size, split.exponent), Type::kF64);
  const Expr f = ConvertS(split.f, Type::kF64);
  const Expr s = f / (f + 2);
  const Expr square = s * s;
  return MulAdd(s + s, MulAdd(Evaluate(kAtanh.f32, square), square, 1), exponent * std::numbers::ln2);
}

// The logarithm of an f64 that is not negative, good to 64 bits: 2 s + 2 s^3 / 3 is carried in pairs.
Pair PreciseLog(Expr size) {
  constexpr double kTwoThirds = 2.0 / 3, kTwoThirdsLow = 0x1p-53 / 3;
  const auto [exponent, f] = SplitFinite(size);
  const Expr reciprocal = 1 / (f + 2);
  const Expr s = f * reciprocal;
  const Expr s_low = Fma(-s, f, Fma(s, -2, f)) * reciprocal;
  const Pair square = ExactProduct(s, s);
  const Pair cube = ExactProduct(square.high, s);
  const Pair third_term = ExactProduct(cube.high, kTwoThirds);
  const Pair first_sum = ExactSum(exponent * Ln2High(f), s + s);
  const Pair second_sum = ExactSum(first_sum.high, third_term.high);

  const Expr slope = MulAdd(MulAdd(square.high, square.high, square.high), 2, 2);
  Expr low = MulAdd(exponent, Ln2Low(f), first_sum.low + second_sum.low);
  low = MulAdd(s_low, slope, low + MulAdd(MulAdd(square.low, s, cube.low), kTwoThirds, third_term.low));
  low = MulAdd(cube.high, MulAdd(square.high + square.high, Evaluate(kAtanhRest, square.high), kTwoThirdsLow), low);
  const Pair log = ExactSum(second_sum.high, low);
  return {WithLogLimits(size, log.high), log.low};
}

// size^y, except for 1^y and size^0.
Expr PowOfSize(Expr size, Expr y) {
  if (IsF32(y)) return ConvertS(RoughExp(WideLog(size) * ConvertS(y, Type::kF64)), Type::kF32);
  const Pair log = PreciseLog(size);
  const Pair product = ExactProduct(log.high, y);
  return PreciseExp({product.high, MulAdd(log.low, y, product.low)});
}

// x^(halves / 2), by squaring.
Expr PowByHalves(Expr x, int halves) {
  if (halves == 1) return Select(Eq(x, -kInfinity), kInfinity, Abs(Sqrt(x)));
  if (halves == 2) return x;
  if (halves % 2 == 1) return Abs(PowByHalves(x, halves - 1)) * PowByHalves(x, 1);
  if (halves % 4 == 2) return PowByHalves(x, halves - 2) * x;
  const Expr root = PowByHalves(x, halves / 2);
  return root * root;
}

// x^y without a logarithm, or null if that would be slower or lose more than about 2 ULP.
Expr PowByConstant(Expr x, double y) {
  constexpr double kLargestExponent = 64;
  if (!(std::abs(y) <= kLargestExponent) || 2 * y != std::trunc(2 * y)) return {};
  const int halves = static_cast<int>(std::abs(2 * y));
  if (y == 0) return ConstantLike(x, 1);
  if (y == -1.5 || y == -2) {
    // The product is scaled towards 1, or it would leave the normal range before its reciprocal does.
    const Expr base = y == -2 ? x : Abs(x);
    const Expr scale = Select(Lt(1, Abs(x)), ConstantLike(x, 0x1p-60), 0x1p60);
    return scale / (base * scale * PowByHalves(x, halves - 2));
  }
  const bool few_roundings = y >= -1 && y <= 4 && (halves % 2 == 0 || y < 2);
  if (!few_roundings && !IsF32(x)) return {};
  const Expr power = PowByHalves(few_roundings ? x : ConvertS(x, Type::kF64), halves);
  return ConvertS(y < 0 ? 1 / power : power, x->type);
}

}  // namespace

Expr Log(Expr x) { return WithLogDomain(x, LogOf(SplitFinite(x))); }

// The exponent comes in last, so that a power of two gives it exactly.
Expr Log2(Expr x) {
  using std::numbers::log2e;
  const auto [exponent, f] = SplitFinite(x);
  // What the constant log2(e) lacks, relative to itself.
  const Expr correction = f * ByType(x, 0x1.cab1b7p-27, 0x1.0444d0e734faap-56);
  const Expr rest = IsF32(x) ? MulAdd(f * f, Evaluate(kLog1p, f), correction) : WideLogRest(f, correction);
  return WithLogDomain(x, MulAdd(f, log2e, rest * log2e) + exponent);
}

Expr Log1p(Expr x) {
  const Expr sum = x + 1;
  const Expr exponent = SplitNormal(sum, x->builder->Bool(false)).exponent;
  // f comes from x itself, because the sum has lost its low bits.
  const Expr scale = Scale(1, -exponent);
  return WithLogDomain(sum, CopySign(LogOf({exponent, MulAdd(x, scale, scale - 1)}), x));
}

// A guess, then one step of Halley's method on an exact residual.
Expr Cbrt(Expr x) {
  const Expr size = Abs(x);
  const auto [exponent, f] = SplitFinite(size);
  const Expr third = RoundProduct(exponent, 1.0 / 3).value;
  const Expr left = MulAdd(third, -3, exponent);  // -1, 0 or 1
  const Expr cube = Scale(f + 1, left);
  const double up = std::cbrt(2), down = 1 / up;
  const Expr guess = Evaluate(kCbrt, f) * Evaluate({1, (up - down) / 2, (up + down) / 2 - 1}, left);
  const Pair square = ExactProduct(guess, guess);
  const Expr excess = MulAdd(square.low, guess, Fma(square.high, guess, -cube));
  const Expr root = MulAdd(-guess, excess / MulAdd(cube, 3, excess + excess), guess);
  return Select(Lt(0, size) & Lt(size, kInfinity), CopySign(Scale(root, third), x), x);
}

Expr Pow(Expr x, Expr y) {
  if (const Expr quick = y->is_constant() ? PowByConstant(x, y->real()) : Expr()) return quick;
  const Expr size = Abs(x);
  const Expr power = Select(Eq(y, 0) | Eq(size, 1), 1, PowOfSize(size, y));
  const Expr fractional = Ne(Trunc(y), y);
  const Expr odd = ~fractional & Ne(Trunc(y * 0.5), y * 0.5);
  return Select(fractional & Lt(x, 0) & Lt(size, kInfinity), kNan, Select(odd, CopySign(power, x), power));
}

}  // namespace ferry::scalar
