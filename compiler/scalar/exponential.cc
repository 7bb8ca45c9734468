// Functions that start from x = n ln 2 + r, so that exp(x) = 2^n exp(r) with a small r.

#include <numbers>

#include "compiler/scalar/functions.h"
#include "compiler/scalar/polynomials.h"

namespace ferry::scalar {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

// Within Scale's range, and so far past underflow that masked-out inputs such as -inf never make a slow subnormal.
double ExpLimit(Expr x) { return ByType(x, 170, 1400); }

struct Reduced {
  Expr n;
  Expr r;
  Expr r_high;  // exactly x - n * Ln2High
};

Reduced Reduce(Expr x) {
  const Expr n = RoundProduct(x, log2e).value;
  const Expr r_high = MulAdd(n, -Ln2High(x), x);
  return {n, MulAdd(n, -Ln2Low(x), r_high), r_high};
}

// exp(x) for an x within ExpLimit.
Expr ExpInRange(Expr x, llvm::ArrayRef<double> coefficients) {
  const auto [n, r, r_high] = Reduce(x);
  return Scale(MulAdd(MulAdd(Evaluate(coefficients, r), r, 1), r, 1), n);
}

Expr ClampForExp(Expr x) { return Clamp(x, -ExpLimit(x), ExpLimit(x)); }

}  // namespace

Expr Exp(Expr x) { return ExpInRange(ClampForExp(x), kExp.For(x)); }

// Here the reduction is exact, and so are the results for integers.
Expr Exp2(Expr x) {
  const Expr clamped = Clamp(x, -ExpLimit(x) * log2e, ExpLimit(x) * log2e);
  const Expr n = RoundProduct(clamped, 1).value, fraction = clamped - n, r = fraction * ln2;
  return Scale(MulAdd(fraction, ln2, r * r * Evaluate(kExp, r)) + 1, n);
}

Expr RoughExp(Expr x) { return ExpInRange(ClampForExp(x), kExp.f32); }

Expr PreciseExp(Pair x) {
  const Reduced reduced = Reduce(ClampForExp(x.high));
  const Expr low = Select(Lt(Abs(x.high), ExpLimit(x.high)), x.low, 0);
  const Pair r = ExactSum(reduced.r_high, MulAdd(reduced.n, -Ln2Low(low), low));
  const Pair linear = ExactSum(kernel::ConstantLike(low, 1), r.high);
  const Expr rest = MulAdd(r.high * r.high, Evaluate(kExpm1, r.high), MulAdd(r.low, linear.high, linear.low));
  return Scale(linear.high + rest, reduced.n);
}

// 2^n (exp(r) - 2^-n), with the terms that cancel added first.
Expr Expm1(Expr x) {
  const auto [n, r, r_high] = Reduce(Clamp(x, -40, ExpLimit(x)));
  const Expr offset = 1 - Scale(1, -n);
  const Pair linear = ExactSum(offset, r_high);
  const Expr rest = MulAdd(r * r, Evaluate(kExpm1, r), MulAdd(n, -Ln2Low(x), linear.low));
  return CopySign(Scale(linear.high + rest, n), x);
}

// 2^n / (2^n + exp(-r)), which unlike 1 / (1 + exp(-x)) reaches the subnormal results.
Expr Logistic(Expr x) {
  const auto [n, r, r_high] = Reduce(Clamp(x, -ExpLimit(x), 40));
  const Expr power = Scale(1, n);
  const Expr slope = MulAdd(Evaluate(kExp, -r), r, -1);
  return power / (MulAdd(slope, r, power) + 1);
}

// With |x| = n ln(2) / 2 + r and t = tanh(r), the addition formula gives (u + t) / (u + 1), where
// u = (1 + t) (2^n - 1) / 2. Small arguments give t itself.
Expr Tanh(Expr x) {
  const Expr size = AtMost(Abs(x), 20);
  // n leans down, because a negative t cancels.
  const Rounded n = RoundProduct(size - ln2 / 8, 2 * log2e, ExponentBias(x) - 1);
  // The f32 nearest to ln 2 happens to be good to 28 bits.
  const Expr r =
      IsF32(x) ? Fma(n.value, -ln2 / 2, size) : MulAdd(n.value, -Ln2Low(x) / 2, MulAdd(n.value, -Ln2High(x) / 2, size));
  const Expr square = r * r;
  const Expr t = MulAdd(Evaluate(kTanh, square) * square, r, r);
  const Expr half_step = Bitcast(Shl(n.bits, FractionBits(x)), x->type) - 0.5;
  const Expr u = MulAdd(half_step, t, half_step);
  // Above 1/2, the distance from 1 is what gets divided, so its rounding errors fade as it shrinks.
  const Expr large = Lt(1, n.value);
  const Expr quotient = (t + Select(large, -1, u)) / (u + 1);
  return CopySign(Select(large, quotient + 1, quotient), x);
}

Expr Erf(Expr x) {
  const Expr size = AtMost(Abs(x), ByType(x, 4, 6));
  const Expr near_zero = MulAdd(Evaluate(kErf, size * size), size, size);
  const Expr complement = ExpInRange(Evaluate(kLogErfc, size - 1), kExp.For(x));
  return CopySign(Select(Lt(size, 1), near_zero, 1 - complement), x);
}

}  // namespace ferry::scalar
