#include "mlir/lowering/math/real_math.h"

#include <numbers>

namespace ferry::lowering {
namespace {

// Beyond this, x^2 + 1 rounds to x^2.
constexpr double kLarge = 0x1p28;

Term ExpNearlyOverflows(const Term& x) { return x > (x.width() == 32 ? 88 : 709); }

}  // namespace

Term HighHalf(const Term& x) {
  const int dropped = x.width() == 32 ? 12 : 27;
  return (x.Bitcast(x.emitter().Int(x.width())) & -(int64_t{1} << dropped)).Bitcast(x.element());
}

Term Asin(const Term& x) { return Atan2(x, Sqrt((1 - x) * (1 + x))); }
Term Acos(const Term& x) { return Atan2(Sqrt((1 - x) * (1 + x)), x); }
Term Atan(const Term& x) { return Atan2(x, 1); }

Term Sinh(const Term& x) {
  const Term a = Abs(x), large = ExpNearlyOverflows(a), t = Expm1(Select(large, 0.5 * a, a));
  return CopySign(Select(large, 0.5 * t * t, 0.5 * (t + t / (t + 1))), x);
}

Term Cosh(const Term& x) {
  const Term a = Abs(x), large = ExpNearlyOverflows(a), e = Exp(Select(large, 0.5 * a, a));
  return Select(large, 0.5 * e * e, 0.5 * e + 0.5 / e);
}

Term Asinh(const Term& x) {
  const Term a = Abs(x), large = a > kLarge, log = Log1p(Select(large, a - 1, a + a * a / (1 + Sqrt(1 + a * a))));
  return CopySign(Select(large, log + std::numbers::ln2, log), x);
}

Term Acosh(const Term& x) {
  const Term t = x - 1, large = x > kLarge, log = Log1p(Select(large, t, t + Sqrt(t * (x + 1))));
  return Select(x < 1, kNan, Select(large, log + std::numbers::ln2, log));
}

Term Atanh(const Term& x) {
  const Term a = Abs(x);
  return CopySign(0.5 * Log1p(2 * a / (1 - a)), x);
}

}  // namespace ferry::lowering
