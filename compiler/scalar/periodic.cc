// Trigonometry and the remainder. Arguments that are too many periods long take a slow path, mostly to libm.

#include <array>
#include <cmath>
#include <numbers>

#include "compiler/scalar/functions.h"
#include "compiler/scalar/polynomials.h"

namespace ferry::scalar {
namespace {

using kernel::ConstantLike;

// Three terms that sum to pi / 2. All are positive, so that subtracting none of them from -0 leaves -0.
std::array<double, 3> HalfPi(Expr like) {
  if (IsF32(like)) return {0x1.921fb4p+0, 0x1.4442dp-24, 0x1.846988p-48};
  return {0x1.921fb54442d18p+0, 0x1.1a62633145c06p-54, 0x1.c1cd129024e08p-107};
}

Rounded QuarterTurns(Expr x) { return RoundProduct(x, 2 * std::numbers::inv_pi); }

Expr IsOdd(Expr integer) { return Ne(Mask(integer, 1), 0); }

Expr LibmForHugeAngles(const char* f32, const char* f64, Expr x, Expr otherwise) {
  return x->builder->CallWhere(IsF32(x) ? f32 : f64, x, Lt(ByType(x, 0x1p18, 0x1p40), Abs(x)), otherwise);
}

// lead * (1 + square * p). Adding 0 makes the product with a negative p a -0, which keeps the sign of a zero lead.
Expr WithCorrection(Expr lead, Expr square, Expr p) { return MulAdd(MulAdd(lead, square, 0), p, lead); }

// sin(x + phase * pi / 2). Sine and cosine of one angle share the reduction and both polynomials.
Expr Sinusoid(Expr x, int phase) {
  const Rounded turns = QuarterTurns(x);
  Expr r = x;
  for (double part : HalfPi(x)) r = Fma(turns.value, -part, r);
  const Expr square = r * r;

  // The sign goes into the lead, which is ready long before p.
  const Expr quadrant = turns.bits + phase;
  const Expr odd = IsOdd(quadrant);
  const Expr sign = Shl(Mask(quadrant, 2), kernel::BitsOf(x->type) - 2);
  const Expr lead = Bitcast(Bits(Select(odd, 1, r)) ^ sign, x->type);
  const Expr p = Select(odd, EvaluateInParallel(kCos.For(x), square), Evaluate(kSin, square));
  return WithCorrection(lead, square, p);
}

// sin(x + 2 pi * phase) in f64, of any f32. Its products with these parts of 1 / (2 pi) are exact, and so are their
// fractions.
Expr WideSinusoid(Expr x, double phase) {
  const Expr wide = ConvertS(x, Type::kF64);
  Pair turns = {ConstantLike(wide, phase), ConstantLike(wide, 0)};
  for (double part : {0x1.45f306dp-3, 0x1.9391054p-32, 0x1.4fe13abp-61, 0x1.d1f534dp-90, 0x1.b81b6c5p-119,
                      0x1.5993c4p-150, 0x1.c820ff2p-177}) {
    const Pair sum = ExactSum(turns.high, wide * part - Trunc(wide * part));
    turns = {sum.high, turns.low + sum.low};
  }
  const Rounded halves = RoundProduct(turns.high, 2);
  const Expr r = (MulAdd(halves.value, -0.5, turns.high) + turns.low) * (2 * std::numbers::pi);
  std::array<double, 7> taylor = {1};
  for (size_t i = 1; i < taylor.size(); ++i) taylor[i] = -taylor[i - 1] / static_cast<double>(2 * i * (2 * i + 1));
  return Evaluate(taylor, r * r) * Select(IsOdd(halves.bits), -r, r);
}

}  // namespace

Expr InPlaceOfLibm(std::string_view symbol, Expr x) {
  if (symbol == "sinf" || symbol == "cosf") return ConvertS(WideSinusoid(x, symbol == "sinf" ? 0 : 0.25), Type::kF32);
  return symbol == "tanf" ? ConvertS(WideSinusoid(x, 0) / WideSinusoid(x, 0.25), Type::kF32) : Expr();
}

// A small angle needs no reduction.
std::optional<Shortcut> ShortcutOf(std::string_view symbol, Expr x) {
  const bool is_sine = symbol == "sinf" || symbol == "sin";
  if (!is_sine && symbol != "cosf" && symbol != "cos") return std::nullopt;
  const Expr square = x * x;
  return Shortcut{Lt(Abs(x), 0.785),
                  is_sine ? WithCorrection(x, square, Evaluate(kSin, square))
                          : WithCorrection(ConstantLike(x, 1), square, EvaluateInParallel(kCos.For(x), square))};
}

Expr Sin(Expr x) { return LibmForHugeAngles("sinf", "sin", x, Sinusoid(x, 0)); }

Expr Cos(Expr x) { return LibmForHugeAngles("cosf", "cos", x, Sinusoid(x, 1)); }

// The tangent magnifies the rounding errors of r and of tan(r), so both are kept as pairs.
Expr Tan(Expr x) {
  const Rounded turns = QuarterTurns(x);
  const std::array<double, 3> half_pi = HalfPi(x);
  const Pair middle = ExactProduct(turns.value, -half_pi[1]);
  const Pair r = ExactSum(Fma(turns.value, -half_pi[0], x), middle.high);
  const Expr r_low = r.low + MulAdd(turns.value, -half_pi[2], middle.low);
  const Pair square = ExactProduct(r.high, r.high);
  const Expr p = Evaluate(kTan, square.high);
  const Expr slope = MulAdd(square.high, square.high, square.high) + 1;
  const Pair t = ExactSum(r.high, MulAdd(MulAdd(square.high, r.high, square.low * r.high), p, r_low * slope));
  const Expr q = -1 / t.high;
  const Expr minus_cotangent = MulAdd(MulAdd(q, t.low, Fma(q, t.high, 1)), q, q);
  return LibmForHugeAngles("tanf", "tan", x, Select(IsOdd(turns.bits), minus_cotangent, Select(Eq(x, 0), x, t.high)));
}

// eighths * pi / 4 + atan(t), from the nearest axis or diagonal, so that |t| <= 1/2.
Expr Atan2(Expr y, Expr x) {
  const Expr steep = Lt(Abs(x), Abs(y));
  const Expr small = Select(steep, Abs(x), Abs(y)), large = Select(steep, Abs(y), Abs(x));
  const Expr diagonal = Lt(large, small + small) | Eq(small, kInfinity);
  const Expr scale = Select(Lt(1, large), ConstantLike(x, 0.5), 1);  // keeps the sum finite
  const Expr ratio =
      Select(diagonal, (small - large) * scale, small) / Select(diagonal, MulAdd(small, scale, large * scale), large);

  Expr t = Select(Eq(small, large), 0, ratio);
  Expr eighths = Select(diagonal, ConstantLike(x, 1), 0);
  const auto mirror = [&](Expr condition, double sum) {
    t = Select(condition, -t, t);
    eighths = Select(condition, sum - eighths, eighths);
  };
  mirror(steep, 2);
  mirror(Lt(CopySign(1, x), 0), 4);

  const std::array<double, 3> half_pi = HalfPi(x);
  const Expr square = t * t;
  const Expr rest = MulAdd(Evaluate(kAtan, square) * square, t, eighths * (half_pi[1] / 2));
  return CopySign(Fma(eighths, half_pi[0] / 2, t + rest), y);
}

Expr Rem(Expr x, Expr y) {
  const Expr dividend = Abs(x), divisor = Abs(y);
  const Expr quotient = Trunc(dividend / divisor);
  // Exact, but negative if the division rounded up to an integer.
  const Expr left = Fma(-quotient, divisor, dividend);
  const Expr rem = Select(Lt(dividend, divisor), x, CopySign(Select(Lt(left, 0), left + divisor, left), x));
  return x->builder->CallWhere(IsF32(x) ? "fmodf" : "fmod", {x, y}, Lt(std::ldexp(1, FractionBits(x)), quotient), rem);
}

}  // namespace ferry::scalar
