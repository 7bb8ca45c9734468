// Holds the math functions to their error bounds, against libm's long double ones. The Builder's folding evaluates
// them.

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>
#include <random>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <mlir/IR/Builders.h>

#include "compiler/kernel/rewrite.h"
#include "compiler/scalar/elementwise.h"

namespace ferry::scalar {
namespace {

using hlo::Kind;
using kernel::Expr;
using Wide = long double;

constexpr int kSamples = 3000;

template <typename T>
class FunctionsTest : public testing::Test {
 protected:
  using Limits = std::numeric_limits<T>;

  T Evaluate(Kind kind, T x, T y) {
    kernel::Builder builder;
    const Expr operands[] = {builder.Float(RegisterType(type_), x), builder.Float(RegisterType(type_), y)};
    const Expr result = Map(kind, llvm::ArrayRef(operands, hlo::InfoOf(kind).arity), type_, type_);
    if (result->is_constant()) return static_cast<T>(result->real());
    EXPECT_EQ(result->op, kernel::Op::kCallWhere);
    const std::map<std::string, T> libm = {
        {"sin", std::sin(x)}, {"cos", std::cos(x)}, {"tan", std::tan(x)}, {"fmod", std::fmod(x, y)}};
    const std::string symbol = result->symbol;
    EXPECT_EQ(symbol.ends_with("f"), type_.isF32());
    return libm.at(symbol.substr(0, symbol.size() - type_.isF32()));
  }

  // In units of the last place of `exact`. A wrong sign, a wrong NaN or a missed zero is infinitely wrong.
  static double Error(T actual, Wide exact) {
    if (std::isnan(actual) || std::isnan(exact)) return std::isnan(actual) == std::isnan(exact) ? 0 : INFINITY;
    if (std::signbit(actual) != std::signbit(exact) || (exact == 0 && actual != 0)) return INFINITY;
    if (std::isinf(static_cast<T>(exact))) return std::isinf(actual) ? 0 : INFINITY;
    const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
    return static_cast<double>(std::ldexp(std::abs(actual - exact), Limits::digits - 1 - exponent));
  }

  testing::AssertionResult Within(double bound, Kind kind, T x, T y, Wide exact) {
    const T actual = Evaluate(kind, x, y);
    if (Error(actual, exact) <= bound) return testing::AssertionSuccess();
    return testing::AssertionFailure() << hlo::stringifyKind(kind).str() << "(" << x << ", " << y << ") = " << actual
                                       << " is " << Error(actual, exact) << " ULP from " << exact;
  }

  static std::vector<T> SpecialValues() {
    const T half_pi = std::numbers::pi_v<T> / 2, odd = std::ldexp(T{1}, Limits::digits) - 1;
    std::vector<T> values = {Limits::quiet_NaN()};
    for (T size : std::initializer_list<T>{0, Limits::denorm_min(), Limits::min(), 0.5, 1, 2, 2.5, 3, half_pi, odd,
                                           2 * half_pi, Limits::max(), Limits::infinity()}) {
      values.insert(values.end(), {size, -size, std::nextafter(size, T{0}), -std::nextafter(size, T{0})});
    }
    return values;
  }

  T Uniform(double low, double high) { return std::uniform_real_distribution(low, high)(random_); }

  // By turns of any size, of an everyday size, near 1 or -1, and wherever exp is finite.
  T Sample() {
    const T sign = random_() % 2 ? 1 : -1;
    const int least = Limits::min_exponent - Limits::digits;
    switch (random_() % 4) {
      case 0:
        return sign * std::exp2(Uniform(least, Limits::max_exponent));
      case 1:
        return sign * std::exp2(Uniform(-5, 6));
      case 2:
        return sign + Uniform(-1, 1) * std::exp2(Uniform(-Limits::digits, 0));
      default:
        return Uniform(least, Limits::max_exponent + 1) * std::numbers::ln2;
    }
  }

  std::vector<T> Samples(int count) {
    std::vector<T> values = SpecialValues();
    for (int i = 0; i < count; ++i) values.push_back(Sample());
    return values;
  }

  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::Type type_ = sizeof(T) == 4 ? mlir::Builder(&context_).getF32Type() : mlir::Builder(&context_).getF64Type();
  std::mt19937_64 random_{1};
};

using FloatTypes = testing::Types<float, double>;
TYPED_TEST_SUITE(FunctionsTest, FloatTypes);

struct Unary {
  Kind kind;
  Wide (*exact)(Wide);
  double bound;
};

constexpr Unary kUnary[] = {
    {Kind::exp, expl, 1.1},
    {Kind::expm1, expm1l, 1.1},
    {Kind::log, logl, 1.4},
    {Kind::log1p, log1pl, 1.8},
    {Kind::logistic, [](Wide x) { return 1 / (1 + expl(-x)); }, 2},
    {Kind::tanh, tanhl, 2},
    {Kind::sin, sinl, 1.6},
    {Kind::cos, cosl, 1.6},
    {Kind::tan, tanl, 1.5},
    {Kind::erf, erfl, 1.3},
    {Kind::cbrt, cbrtl, 0.51},
    {Kind::rsqrt, [](Wide x) { return 1 / sqrtl(x); }, 1.5},
    {Kind::round_away, roundl, 0},
    {Kind::sign, [](Wide x) { return x < 0   ? -1
                                     : x > 0 ? 1
                                             : x; }, 0},
};

TYPED_TEST(FunctionsTest, UnaryFunctionsMeetTheirBounds) {
  for (const Unary& function : kUnary) {
    for (TypeParam x : this->Samples(kSamples)) {
      ASSERT_TRUE(this->Within(function.bound, function.kind, x, 0, function.exact(x)));
    }
  }
}

// Its derivative, 1 - tanh^2, lives on the last bits.
TYPED_TEST(FunctionsTest, TanhIsAlmostCorrectlyRoundedAsItSaturates) {
  for (int i = 0; i < kSamples; ++i) {
    const TypeParam x = this->Uniform(3, 21);
    ASSERT_TRUE(this->Within(0.52, Kind::tanh, x, 0, tanhl(x)));
  }
}

TYPED_TEST(FunctionsTest, AnglesNearMultiplesOfHalfPiKeepTheirPrecision) {
  for (int i = 0; i < kSamples; ++i) {
    const TypeParam x = std::round(std::exp2(this->Uniform(0, 41))) * (std::numbers::pi_v<Wide> / 2);
    ASSERT_TRUE(this->Within(1.6, Kind::sin, x, 0, sinl(x)));
    ASSERT_TRUE(this->Within(1.6, Kind::cos, x, 0, cosl(x)));
    ASSERT_TRUE(this->Within(1.5, Kind::tan, x, 0, tanl(x)));
  }
}

TYPED_TEST(FunctionsTest, Atan2AndRemMeetTheirBounds) {
  const std::vector<TypeParam> values = this->Samples(40);
  for (TypeParam x : values) {
    for (TypeParam y : values) {
      ASSERT_TRUE(this->Within(2, Kind::atan2, x, y, atan2l(x, y)));
      ASSERT_TRUE(this->Within(0, Kind::rem, x, y, fmodl(x, y)));
    }
  }
}

TYPED_TEST(FunctionsTest, PowMeetsItsBoundOverTheWholeRangeOfResults) {
  for (int i = 0; i < kSamples; ++i) {
    const TypeParam x = std::abs(this->Sample());
    const TypeParam y = this->Uniform(-1.2, 1.1) * TestFixture::Limits::max_exponent / std::log2(x);
    if (std::abs(y) <= 4 && std::fmod(y, 0.5) == 0) continue;
    ASSERT_TRUE(this->Within(1, Kind::pow, x, y, powl(x, y)));
  }
}

TYPED_TEST(FunctionsTest, PowKeepsSpecialValuesWithAnyConstantExponent) {
  std::vector<TypeParam> exponents = this->SpecialValues();
  for (int halves = -12; halves <= 12; ++halves) exponents.push_back(halves / 2.0);
  exponents.insert(exponents.end(), {-64, 63.5, 65, -65, 66});
  for (TypeParam y : exponents) {
    for (TypeParam x : this->Samples(100)) ASSERT_TRUE(this->Within(2.5, Kind::pow, x, y, powl(x, y)));
  }
}

TYPED_TEST(FunctionsTest, PowOfAVariableExponentIsExactWhereItCanBe) {
  kernel::Builder builder;
  const kernel::Type type = RegisterType(this->type_);
  const Expr exponent = builder.Variable(type);
  for (int x = -12; x <= 12; ++x) {
    const Expr power = Map(Kind::pow, {builder.Float(type, x), exponent}, this->type_, this->type_);
    for (int y = 0; y <= 6; ++y) {
      kernel::Substitution substitute;
      substitute.Bind(exponent, builder.Float(type, y));
      EXPECT_EQ(substitute(power), builder.Float(type, std::pow(x, y)));
    }
  }
}

}  // namespace
}  // namespace ferry::scalar
