#include "mlir/lowering/math/complex_math.h"

#include <cmath>
#include <numbers>

#include "mlir/lowering/math/real_math.h"

namespace ferry::lowering {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;
using std::numbers::pi;

// The square of a number between these neither overflows nor loses bits.
constexpr double kHuge = 0x1p500;
constexpr double kTiny = 0x1p-480;
constexpr int kScaleExponent = 600;

Complex operator+(const Complex& a, const Complex& b) { return {a.re + b.re, a.im + b.im}; }
Complex operator*(const Complex& a, const Complex& b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
Complex TimesI(const Complex& z) { return {-z.im, z.re}; }
Complex OverI(const Complex& z) { return {z.im, -z.re}; }
Complex Number(const Term& model, double re, double im = 0) { return {model.Like(re), model.Like(im)}; }
Complex Select(const Term& condition, const Complex& a, const Complex& b) {
  return {Select(condition, a.re, b.re), Select(condition, a.im, b.im)};
}
Term Equal(const Complex& a, const Complex& b) { return (a.re == b.re) & (a.im == b.im); }
Term IsZero(const Complex& z) { return (z.re == 0) & (z.im == 0); }
Term IsInf(const Complex& z) { return IsInf(z.re) | IsInf(z.im); }
Term IsFinite(const Complex& z) { return IsFinite(z.re) & IsFinite(z.im); }
Term LargerPart(const Complex& z) { return Max(Abs(z.re), Abs(z.im)); }

// `factor * other`, but 0 even if `other` is not finite.
Term KeepZero(const Term& factor, const Term& other) {
  return Select((factor == 0) & ~IsFinite(other), factor, factor * other);
}

// A power of two that brings the squares of z's parts into range, or with -`exponent` the one that undoes that.
Term ScaleFor(const Complex& z, int exponent) {
  const Term size = LargerPart(z);
  return Select(size > kHuge, std::ldexp(1, -exponent), Select(size < kTiny, std::ldexp(1, exponent), size.Like(1)));
}

Term ScaledAbs(const Complex& z) {
  const Term scale = ScaleFor(z, kScaleExponent), x = z.re * scale, y = z.im * scale;
  return Select(IsInf(z), kInfinity, Sqrt(x * x + y * y));
}

Term Abs(const Complex& z) { return ScaledAbs(z) * ScaleFor(z, -kScaleExponent); }

// `start + x^2 + y^2` with twice the usual precision. The halves' products are exact, so fusing them changes nothing.
Term AddSquares(const Term& start, const Complex& z) {
  const Term x = HighHalf(z.re), y = HighHalf(z.im), x_low = z.re - x, y_low = z.im - y;
  Term sum = z.re.Like(start), error = x_low * x_low + y_low * y_low;
  for (const Term& addend : {x * x, y * y, 2 * x * x_low, 2 * y * y_low}) {
    const Term next = sum + addend, added = next - sum;
    error = error + ((sum - (next - added)) + (addend - added));
    sum = next;
  }
  return sum + error;
}

// Exact enough unless |z| is near 1.
Term LogAbs(const Complex& z) {
  const Term larger = LargerPart(z), smaller = Min(Abs(z.re), Abs(z.im));
  const Term ratio = Select(larger == smaller, 1, smaller / larger);
  return Select(IsInf(z), kInfinity, Log(larger) + 0.5 * Log1p(ratio * ratio));
}

// `excess` is |z|^2 - 1.
Complex Log(const Complex& z, const Term& excess) {
  return {Select((excess > -0.6) & (excess < 3), 0.5 * Log1p(excess), LogAbs(z)), Atan2(z.im, z.re)};
}
Complex Log(const Complex& z) { return Log(z, AddSquares(-1, z)); }
Complex Log1p(const Complex& z) { return Log({z.re + 1, z.im}, AddSquares(2 * z.re, z)); }

// Smith's method, then C's recovery of zeros and infinities.
Complex operator/(const Complex& a, const Complex& b) {
  const Term upright = Abs(b.re) < Abs(b.im);
  const Complex n = Select(upright, OverI(a), a), d = Select(upright, OverI(b), b);
  const Term ratio = d.im / d.re, scale = d.re + d.im * ratio;
  const Complex quotient{(n.re + n.im * ratio) / scale, (n.im - n.re * ratio) / scale};

  const auto direction = [](const Complex& z) {
    return Complex{CopySign(IsInf(z.re).To(z.re.element()), z.re), CopySign(IsInf(z.im).To(z.im.element()), z.im)};
  };
  const Term infinite = IsInf(a) & IsFinite(b), vanishing = IsFinite(a) & IsInf(b);
  const Complex top = Select(infinite, direction(a), a), bottom = Select(vanishing, direction(b), b);
  const Complex heading = Select(IsZero(b), a, top * Complex{bottom.re, -bottom.im});
  const Term size = Select(IsZero(b), CopySign(kInfinity, b.re), Select(infinite, kInfinity, b.re.Like(0)));
  const Term recover = IsNan(quotient.re) & IsNan(quotient.im) & (IsZero(b) | infinite | vanishing);
  return Select(recover, {size * heading.re, size * heading.im}, quotient);
}

// exp(x) may overflow where exp(x) cos(y) does not.
Complex Exp(const Complex& z) {
  const Term large = z.re > 700, factor = Exp(Select(large, 0.5 * z.re, z.re)), again = Select(large, factor, 1);
  return {factor * Cos(z.im) * again, Select(z.im == 0, z.im, factor * Sin(z.im) * again)};
}

Complex Exp2(const Complex& z) {
  const Term large = z.re > 1000, factor = Exp2(Select(large, 0.5 * z.re, z.re)), again = Select(large, factor, 1);
  return {factor * Cos(z.im * ln2) * again, Select(z.im == 0, z.im, factor * Sin(z.im * ln2) * again)};
}

// On an axis it is as exact as that of a real number.
Complex Log2(const Complex& z) {
  const Complex log = Log(z);
  return {Select((z.re == 0) | (z.im == 0), Apply(Kind::log2, {LargerPart(z)}), log.re * log2e), log.im * log2e};
}

Complex Expm1(const Complex& z) {
  const Complex power = Exp(z);
  const Term half_sine = Sin(0.5 * z.im);
  return {Select(Abs(z.re) < 1, Expm1(z.re) * Cos(z.im) - 2 * half_sine * half_sine, power.re - 1), power.im};
}

Complex Sqrt(const Complex& z) {
  const Term root = Sqrt(0.5 * (Abs(z.re) * ScaleFor(z, kScaleExponent) + ScaledAbs(z)));
  const Term larger = Select(IsInf(z.im), kInfinity, root * ScaleFor(z, -kScaleExponent / 2));
  const Term smaller = Select(IsInf(z.im) | IsZero(z), larger, Abs(z.im) / (2 * larger));
  return {Select(z.re < 0, smaller, larger), CopySign(Select(z.re < 0, larger, smaller), z.im)};
}

Complex Rsqrt(const Complex& z) {
  const Complex root = Sqrt(z);
  const Term size = Abs(root);
  const Complex general{root.re / size / size, -root.im / size / size};
  return Select(IsZero(z), Number(size, kInfinity, kNan), Select(IsInf(z), Number(size, 0), general));
}

Complex Cbrt(const Complex& z) {
  const Term size = Apply(Kind::cbrt, {Abs(z)}), angle = Atan2(z.im, z.re) / 3;
  return {size * Cos(angle), KeepZero(Sin(angle), size)};
}

Complex Pow(const Complex& base, const Complex& exponent) {
  const Complex log = Log(base), one = Number(base.re, 1);
  const Complex product{exponent.re * log.re - exponent.im * log.im,
                        KeepZero(exponent.im, log.re) + exponent.re * log.im};
  const Complex power = Select(IsZero(base) & (exponent.re > 0), Number(base.re, 0), Exp(product));
  return Select(IsZero(exponent) | Equal(base, one), one, power);
}

// After Kahan, "Branch cuts for complex elementary functions".
Complex Tanh(const Complex& z) {
  const Term tan = Tan(z.im), secant2 = 1 + tan * tan, sinh = Sinh(z.re), scale = 1 + secant2 * sinh * sinh;
  const Complex general{KeepZero(sinh, secant2 * Sqrt(1 + sinh * sinh) / scale), KeepZero(tan, 1 / scale)};
  const Complex saturated{CopySign(1, z.re), KeepZero(4 * Exp(-2 * Abs(z.re)), tan / secant2)};
  return Select(Abs(z.re) > 22, saturated, general);
}

Complex Sign(const Complex& z) {
  const Term size = Abs(z);
  return Select(size == 0, z, {z.re / size, z.im / size});
}

// asin(z) is `atan2(x, adjacent) + i copysign(height, y)`.
struct Arcsine {
  Term adjacent;
  Term height;
};

// After Hull, Fairgrieve and Tang, "Implementing the complex arcsine and arccosine functions using exception handling".
Arcsine ArcsineOf(const Complex& z) {
  const Term x = Abs(z.re), y = Abs(z.im);
  const Term r = Abs(Complex{x + 1, y}), s = Abs(Complex{x - 1, y}), mean = 0.5 * (r + s);
  const Term r_sum = r + (x + 1), s_sum = s + Abs(x - 1), half = 0.5 * (mean + x), r_excess = y * y / r_sum;
  const Term adjacent = Select(x <= 1, Sqrt(half * (r_excess + s_sum)), y * Sqrt(half / r_sum + half / s_sum));

  const Term twice_excess = r_excess + Select(x < 1, y * y / s_sum, s_sum);
  const Term excess = Select(mean > 1.5, mean - 1, 0.5 * twice_excess);
  const Term height = Select((x < 1) & (y < kTiny), y / Sqrt((1 + x) * (1 - x)),
                             Select((x == 1) & (y < kTiny), Sqrt(y), Log1p(excess + Sqrt(excess * (mean + 1)))));
  const Term huge = (x > kHuge) | (y > kHuge);
  return {Select(huge, y, adjacent), Select(huge, LogAbs(z) + ln2, height)};
}

// Lexicographic, as the specification has it.
Term Less(const Complex& a, const Complex& b) { return (a.re < b.re) | ((a.re == b.re) & (a.im < b.im)); }

std::optional<Complex> MapInF64(Kind kind, const Complex& a, const Complex& b) {
  switch (kind) {
    case Kind::sign:
      return Sign(a);
    case Kind::sqrt:
      return Sqrt(a);
    case Kind::rsqrt:
      return Rsqrt(a);
    case Kind::cbrt:
      return Cbrt(a);
    case Kind::exp:
      return Exp(a);
    case Kind::exp2:
      return Exp2(a);
    case Kind::log2:
      return Log2(a);
    case Kind::expm1:
      return Expm1(a);
    case Kind::log:
      return Log(a);
    case Kind::log1p:
      return Log1p(a);
    case Kind::logistic:
      return Number(a.re, 1) / (Number(a.re, 1) + Exp(Complex{-a.re, -a.im}));
    case Kind::tanh:
      return Tanh(a);
    case Kind::sin:
      return OverI(Sinh(TimesI(a)));
    case Kind::cos:
      return Cosh(TimesI(a));
    case Kind::tan:
      return OverI(Tanh(TimesI(a)));
    case Kind::div:
      return a / b;
    case Kind::pow:
      return Pow(a, b);
    case Kind::atan2:
      return OverI(Log((b + TimesI(a)) / Sqrt(b * b + a * a)));
    default:
      return std::nullopt;
  }
}

Values PartsOf(const Complex& z) { return {z.re, z.im}; }

}  // namespace

Complex Asin(const Complex& z) {
  const Arcsine arc = ArcsineOf(z);
  return {Atan2(z.re, arc.adjacent), CopySign(arc.height, z.im)};
}

Complex Acos(const Complex& z) {
  const Arcsine arc = ArcsineOf(z);
  return {Atan2(arc.adjacent, z.re), -CopySign(arc.height, z.im)};
}

Complex Acosh(const Complex& z) {
  const Complex angle = Acos(z);
  return {Abs(angle.im), CopySign(angle.re, z.im)};
}

Complex Atanh(const Complex& z) {
  const Term x = Abs(z.re), y = Abs(z.im), half_size = Abs(Complex{0.5 * x, 0.5 * y});
  const Term general = 0.25 * Log1p(4 * x / ((1 - x) * (1 - x) + y * y));
  const Term huge = half_size > kHuge;
  const Term re = Select(huge, Select(IsInf(z), 0, 0.25 * x / half_size / half_size),
                         Select((x == 1) & (y < kTiny), 0.5 * (ln2 - Log(y)), general));
  const Term im = Select(huge & ~IsNan(y), pi / 2, 0.5 * Atan2(2 * y, 0 - AddSquares(-1, z)));
  return {CopySign(re, z.re), CopySign(im, z.im)};
}

Complex Asinh(const Complex& z) { return OverI(Asin(TimesI(z))); }
Complex Atan(const Complex& z) { return OverI(Atanh(TimesI(z))); }

Complex Sinh(const Complex& z) { return {KeepZero(Sinh(z.re), Cos(z.im)), KeepZero(Sin(z.im), Cosh(z.re))}; }

Complex Cosh(const Complex& z) {
  const Term sinh = Sinh(z.re), sin = Sin(z.im);
  return {Cosh(z.re) * Cos(z.im), Select(sinh == 0, KeepZero(sinh, sin), KeepZero(sin, sinh))};
}

Complex Square(const Complex& z) {
  const Term cancels = (Abs(z.re) == Abs(z.im)) & IsFinite(z.re);
  return {Select(cancels, 0, (z.re - z.im) * (z.re + z.im)), 2 * (z.re * z.im)};
}

Term ApplyToAny(Term (*real)(const Term&), Complex (*complex)(const Complex&), const Term& x) {
  if (!IsComplex(x.element())) return real(Widen(x)).To(x.element());
  const Type part = x.emitter().F64();
  const Complex z = complex({Apply(Kind::real, {x}).To(part), Apply(Kind::imag, {x}).To(part)});
  return Apply(Kind::complex, {z.re, z.im}).To(x.element());
}

Values MapComplex(Emitter& b, Kind kind, ValueRange parts, Type result) {
  if (kind == Kind::complex) return parts;
  if (kind == Kind::real || kind == Kind::imag) return {parts[kind == Kind::imag]};
  const Type part = PartType(result);
  if (kind == Kind::convert) {
    const Term re = Term(b, parts[0]).To(part);
    if (!IsComplex(result)) return {re};
    return {re, parts.size() == 2 ? Term(b, parts[1]).To(part) : re.Like(0)};
  }

  const Complex x{{b, parts[0]}, {b, parts[1]}}, y{{b, parts[parts.size() - 2]}, {b, parts.back()}};
  const auto widen = [&](const Complex& z) { return Complex{z.re.To(b.F64()), z.im.To(b.F64())}; };
  switch (kind) {
    case Kind::mul: {
      const Complex z = Complex{Widen(x.re), Widen(x.im)} * Complex{Widen(y.re), Widen(y.im)};
      return {z.re.To(part), z.im.To(part)};
    }
    case Kind::eq:
      return {Equal(x, y)};
    case Kind::ne:
      return {~Equal(x, y)};
    case Kind::lt:
      return {Less(x, y)};
    case Kind::le:
      return {Less(x, y) | Equal(x, y)};
    case Kind::max:
      return PartsOf(Select(Less(y, x) | IsNan(x.re), x, y));
    case Kind::min:
      return PartsOf(Select(Less(x, y) | IsNan(x.re), x, y));
    case Kind::abs: {
      if (part.isF64()) return {Abs(x)};
      const Complex wide = widen(x);
      return {Select(IsInf(x), kInfinity, Sqrt(wide.re * wide.re + wide.im * wide.im).To(part))};
    }
    default: {
      const std::optional<Complex> z = MapInF64(kind, widen(x), widen(y));
      return z ? Values{z->re.To(part), z->im.To(part)} : Values();
    }
  }
}

}  // namespace ferry::lowering
