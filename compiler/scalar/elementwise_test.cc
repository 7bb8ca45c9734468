// Ops are evaluated by building them on constants, which the Builder folds to the bits that the machine gives.

#include "compiler/scalar/elementwise.h"

#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <llvm/ADT/APFloat.h>
#include <llvm/ADT/APSInt.h>
#include <mlir/IR/Builders.h>
#include <mlir/Support/DebugStringHelper.h>

#include "compiler/kernel/fold.h"
#include "compiler/kernel/rewrite.h"

namespace ferry::scalar {
namespace {

using hlo::Kind;
using kernel::Expr;
using llvm::APFloat;
using llvm::APInt;
using llvm::APSInt;

constexpr auto kNearest = APFloat::rmNearestTiesToEven;

// From stored bits to stored bits. With `late`, the op is built on variables, and so takes its general path.
APInt Evaluate(Kind kind, llvm::ArrayRef<APInt> operands, mlir::Type from, mlir::Type to, bool late = false) {
  kernel::Builder builder;
  kernel::Substitution substitute;
  llvm::SmallVector<Expr, 3> values;
  for (const APInt& bits : operands) {
    const Expr integer = builder.Int(kernel::IntegerOfBits(bits.getBitWidth()), bits.getZExtValue());
    const Expr constant = builder.Cast(kernel::Op::kBitcast, integer, StorageType(from));
    const Expr stored = late ? builder.Variable(constant->type) : constant;
    substitute.Bind(stored, constant);
    values.push_back(FromStorage(stored, from));
  }
  const Expr value = Map(kind, values, from, to);
  EXPECT_EQ(value->type, RegisterType(to));
  const Expr result = substitute(ToStorage(value, to));
  EXPECT_TRUE(result->is_constant() && result->type == StorageType(to));
  // The next op reads the register, so that must hold what memory would.
  const Expr kept = substitute(value), reloaded = FromStorage(result, to);
  EXPECT_TRUE(kept == reloaded || (to.isFloat() && std::isnan(kept->real()) && std::isnan(reloaded->real())));
  const APInt bits(64, kernel::BitsOfConstant(result));
  EXPECT_LE(bits.getActiveBits(), to.getIntOrFloatBitWidth());
  return bits.trunc(to.getIntOrFloatBitWidth());
}

const llvm::fltSemantics& SemanticsOf(mlir::Type type) { return mlir::cast<mlir::FloatType>(type).getFloatSemantics(); }

// Every value of a narrow type, and of a wider one the edges and a few others.
std::vector<APSInt> IntegerSamples(mlir::Type type) {
  const unsigned bits = type.getIntOrFloatBitWidth();
  std::vector<APSInt> samples;
  const auto add = [&](uint64_t value) {
    samples.emplace_back(APInt(64, value).trunc(bits), type.isUnsignedInteger() || bits == 1);
  };
  if (bits <= 4) {
    for (uint64_t value = 0; value < uint64_t{1} << bits; ++value) add(value);
    return samples;
  }
  const uint64_t top = uint64_t{1} << (bits - 1);
  for (uint64_t value : {0, 1, 2, 3, 7, -1, -2, -3}) add(value);
  for (uint64_t value : {top - 1, top, top + 1, uint64_t{bits} - 1, uint64_t{bits}}) add(value);
  std::mt19937_64 random(bits);
  for (unsigned kept : {bits / 2 + 1, bits - 1, bits}) add(random() >> (64 - kept));
  return samples;
}

APSInt Integer(const APSInt& like, int64_t value) {
  return APSInt(APInt(64, value).trunc(like.getBitWidth()), like.isUnsigned());
}

APInt IntegerPower(const APSInt& base, const APSInt& exponent) {
  if (exponent.isNegative() && !base.isOne() && !base.isAllOnes()) return Integer(base, 0);
  APSInt power = Integer(base, 1);
  for (unsigned bit = exponent.getBitWidth(); bit-- > 0;) power = exponent[bit] ? power * power * base : power * power;
  return power;
}

using In = const APSInt&;
struct IntegerRule {
  Kind kind;
  APInt (*expected)(In a, In b);
};

constexpr IntegerRule kIntegerRules[] = {
    {Kind::abs, [](In a, In) -> APInt { return a.isNegative() ? -a : a; }},
    {Kind::neg, [](In a, In) -> APInt { return -a; }},
    {Kind::sign, [](In a, In) -> APInt { return Integer(a, a.isNegative() ? -1 : !a.isZero()); }},
    {Kind::bit_not, [](In a, In) -> APInt { return ~a; }},
    {Kind::popcount, [](In a, In) -> APInt { return Integer(a, a.popcount()); }},
    {Kind::clz, [](In a, In) -> APInt { return Integer(a, a.countl_zero()); }},
    {Kind::add, [](In a, In b) -> APInt { return a.getBitWidth() == 1 ? a | b : a + b; }},
    {Kind::sub, [](In a, In b) -> APInt { return a - b; }},
    {Kind::mul, [](In a, In b) -> APInt { return a * b; }},
    {Kind::div, [](In a, In b) -> APInt { return b.isZero() ? Integer(a, -1) : a / b; }},
    {Kind::rem, [](In a, In b) -> APInt { return b.isZero() ? a : a % b; }},
    {Kind::max, [](In a, In b) -> APInt { return a < b ? b : a; }},
    {Kind::min, [](In a, In b) -> APInt { return a < b ? a : b; }},
    {Kind::pow, IntegerPower},
    {Kind::bit_and, [](In a, In b) -> APInt { return a & b; }},
    {Kind::bit_or, [](In a, In b) -> APInt { return a | b; }},
    {Kind::bit_xor, [](In a, In b) -> APInt { return a ^ b; }},
    {Kind::shl, [](In a, In b) { return a.shl(b); }},
    {Kind::shr_logical, [](In a, In b) { return a.lshr(b); }},
    {Kind::shr_arithmetic, [](In a, In b) { return a.ashr(b); }},
    {Kind::eq, [](In a, In b) { return APInt(1, a == b); }},
    {Kind::ne, [](In a, In b) { return APInt(1, a != b); }},
    {Kind::lt, [](In a, In b) { return APInt(1, a < b); }},
    {Kind::le, [](In a, In b) { return APInt(1, a <= b); }},
};

// APFloat widens the NaN of f8E8M0FNU to inf.
double Real(const APFloat& value) { return value.isNaN() ? NAN : value.convertToDouble(); }

// APFloat's conversion, with docs/numerics.md's rules for the values that a type lacks.
APFloat Converted(APFloat value, mlir::Type to) {
  const llvm::fltSemantics& semantics = SemanticsOf(to);
  if (!APFloat::semanticsHasNaN(semantics) && !value.isFinite()) {
    return value.isNaN() ? APFloat::getZero(semantics, true) : APFloat::getLargest(semantics, value.isNegative());
  }
  if (!APFloat::semanticsHasZero(semantics)) {
    const double real = Real(value);
    if (!(real > 0 && real < 0x1.8p127)) return APFloat::getNaN(semantics);
    int exponent = 0;
    const bool up = std::frexp(real, &exponent) >= 0.75;
    return {semantics, APInt(8, std::max(0, exponent + up + 126))};
  }
  bool inexact = false;
  value.convert(semantics, kNearest, &inexact);
  return value;
}

testing::AssertionResult Same(const APInt& bits, const APFloat& expected) {
  const APFloat actual(expected.getSemantics(), bits);
  if (expected.isNaN() ? actual.isNaN() : bits == expected.bitcastToAPInt()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << Real(actual) << " is not " << Real(expected);
}

class ElementwiseTest : public testing::Test {
 protected:
  std::vector<mlir::Type> Integers() {
    std::vector<mlir::Type> types = {builder_.getI1Type()};
    for (unsigned bits = 2; bits <= 64; bits *= 2) {
      types.insert(types.end(), {builder_.getIntegerType(bits), builder_.getIntegerType(bits, /*isSigned=*/false)});
    }
    return types;
  }

  template <typename... Types>
  std::vector<mlir::Type> TypesOf() {
    return {Types::get(&context_)...};
  }

  std::vector<mlir::Type> NarrowFloats() {
    using namespace mlir;  // NOLINT(google-build-using-namespace)
    return TypesOf<Float4E2M1FNType, Float6E2M3FNType, Float6E3M2FNType, Float8E3M4Type, Float8E4M3Type,
                   Float8E4M3FNType, Float8E4M3FNUZType, Float8E4M3B11FNUZType, Float8E5M2Type, Float8E5M2FNUZType,
                   Float8E8M0FNUType, BFloat16Type, Float16Type>();
  }

  static std::vector<APFloat> AllValues(mlir::Type type) {
    const unsigned bits = type.getIntOrFloatBitWidth();
    std::vector<APFloat> values;
    values.reserve(uint64_t{1} << bits);
    for (uint64_t i = 0; i < uint64_t{1} << bits; ++i) values.emplace_back(SemanticsOf(type), APInt(bits, i));
    return values;
  }

  static testing::AssertionResult ConvertsRight(const APFloat& value, mlir::Type from, mlir::Type to) {
    return Same(Evaluate(Kind::convert, value.bitcastToAPInt(), from, to), Converted(APFloat(Real(value)), to))
           << " for " << Real(value) << " from " << mlir::debugString(from) << " to " << mlir::debugString(to);
  }

  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::Builder builder_{&context_};
  mlir::Type f32_ = builder_.getF32Type(), f64_ = builder_.getF64Type();
};

TEST_F(ElementwiseTest, IntegerOpsWrapAndNeverTrap) {
  for (mlir::Type type : Integers()) {
    const std::vector<APSInt> samples = IntegerSamples(type);
    for (const IntegerRule& rule : kIntegerRules) {
      SCOPED_TRACE(hlo::stringifyKind(rule.kind).str() + " " + mlir::debugString(type));
      for (const APSInt& a : samples) {
        for (const APSInt& b : samples) {
          const APInt expected = rule.expected(a, b), operands[] = {a, b};
          const mlir::Type to = expected.getBitWidth() == 1 ? builder_.getI1Type() : type;
          for (bool late : {false, true}) {
            const APInt actual =
                Evaluate(rule.kind, llvm::ArrayRef(operands, hlo::InfoOf(rule.kind).arity), type, to, late);
            ASSERT_EQ(actual.getZExtValue(), expected.getZExtValue()) << a.getZExtValue() << ", " << b.getZExtValue();
          }
        }
      }
    }
  }
}

TEST_F(ElementwiseTest, ConstantOperandsNeedNoGuards) {
  kernel::Builder builder;
  const mlir::Type i32 = builder_.getI32Type();
  const Expr x = builder.Variable(kernel::Type::kI32), three = builder.Int(kernel::Type::kI32, 3);
  EXPECT_EQ(Map(Kind::div, {x, three}, i32, i32), kernel::Apply(kernel::Op::kDivS, {x, three}));
  EXPECT_EQ(Map(Kind::rem, {x, three}, i32, i32), kernel::Apply(kernel::Op::kRemS, {x, three}));
  EXPECT_EQ(Map(Kind::shl, {x, three}, i32, i32), kernel::Apply(kernel::Op::kShl, {x, three}));
  EXPECT_EQ(Map(Kind::shr_arithmetic, {x, three}, i32, i32), kernel::Apply(kernel::Op::kShrS, {x, three}));
  EXPECT_EQ(Map(Kind::pow, {x, three}, i32, i32), x * (x * x));
}

TEST_F(ElementwiseTest, IntegersConvertToEveryType) {
  std::vector<mlir::Type> floats = NarrowFloats();
  floats.insert(floats.end(), {f32_, f64_});
  for (mlir::Type from : Integers()) {
    std::vector<APSInt> samples = IntegerSamples(from);
    // Around a tie of bf16, where rounding to f32 or f64 first would go wrong.
    for (unsigned top = 24; top + 1 < from.getIntOrFloatBitWidth(); ++top) {
      for (int64_t tie : {0x101, 0x103, -0x101, -0x103}) {
        for (int offset : {-1, 0, 1}) samples.push_back(Integer(samples[0], tie * (int64_t{1} << (top - 8)) + offset));
      }
    }
    for (const APSInt& value : samples) {
      SCOPED_TRACE(std::to_string(value.getZExtValue()) + " " + mlir::debugString(from));
      for (mlir::Type to : Integers()) {
        const APInt expected =
            to.isInteger(1) ? APInt(1, !value.isZero()) : value.extOrTrunc(to.getIntOrFloatBitWidth());
        ASSERT_TRUE(Evaluate(Kind::convert, value, from, to) == expected) << mlir::debugString(to);
      }
      for (mlir::Type to : floats) {
        APFloat exact(APFloat::semanticsHasZero(SemanticsOf(to)) ? APFloat::IEEEquad() : APFloat::IEEEdouble());
        exact.convertFromAPInt(value, value.isSigned(), APFloat::rmTowardZero);
        ASSERT_TRUE(Same(Evaluate(Kind::convert, value, from, to), Converted(exact, to))) << mlir::debugString(to);
      }
    }
  }
}

TEST_F(ElementwiseTest, FloatsSaturateToIntegers) {
  for (mlir::Type from : {f32_, f64_, mlir::Type(builder_.getF16Type())}) {
    std::vector<APFloat> samples = {APFloat::getNaN(SemanticsOf(from))};
    for (int exponent : {-2000, -1, 0, 1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 63, 64, 2000}) {
      APFloat value = Converted(APFloat(std::ldexp(1, exponent)), from);
      value.next(/*nextDown=*/true);
      for (int i = 0; i < 3; ++i, value.next(/*nextDown=*/false)) samples.insert(samples.end(), {value, -value});
    }
    for (const APFloat& value : samples) {
      for (mlir::Type to : Integers()) {
        APSInt expected(to.getIntOrFloatBitWidth(), to.isUnsignedInteger());
        bool exact = false;
        value.convertToInteger(expected, APFloat::rmTowardZero, &exact);
        if (to.isInteger(1)) expected = !value.isZero();
        ASSERT_EQ(Evaluate(Kind::convert, value.bitcastToAPInt(), from, to).getZExtValue(), expected.getZExtValue())
            << Real(value) << " to " << mlir::debugString(to);
      }
    }
  }
}

TEST_F(ElementwiseTest, NarrowFloatsWidenExactlyAndKeepTheirBits) {
  for (mlir::Type type : NarrowFloats()) {
    const mlir::Type integer = builder_.getIntegerType(type.getIntOrFloatBitWidth(), /*isSigned=*/false);
    for (const APFloat& value : AllValues(type)) {
      ASSERT_TRUE(ConvertsRight(value, type, f32_));
      ASSERT_TRUE(Evaluate(Kind::bitcast, value.bitcastToAPInt(), type, integer) == value.bitcastToAPInt());
    }
  }
}

TEST_F(ElementwiseTest, NarrowFloatsRoundOnceAtEveryTie) {
  for (mlir::Type type : NarrowFloats()) {
    const int precision = static_cast<int>(APFloat::semanticsPrecision(SemanticsOf(type)));
    const int min_exponent = APFloat::semanticsMinExponent(SemanticsOf(type));
    std::vector<double> samples = {INFINITY, -INFINITY, NAN, 0.0, -0.0, 1e-300, -1e-300, 1e-44, 3.4e38, 1e300, -1e300};
    for (const APFloat& value : AllValues(type)) {
      // A sixteenth of the wider types' values still has every exponent, both parities and the largest.
      if (type.getIntOrFloatBitWidth() == 16 && (value.bitcastToAPInt().getZExtValue() + 2) % 64 >= 4) continue;
      if (!value.isFinite()) continue;
      const double real = Real(value);
      samples.push_back(real +
                        std::copysign(std::ldexp(1, std::max(std::ilogb(real), min_exponent) - precision), real));
    }
    for (mlir::Type from : {f32_, f64_}) {
      for (double sample : samples) {
        APFloat value = Converted(APFloat(sample), from);
        value.next(/*nextDown=*/true);
        for (int i = 0; i < 3; ++i, value.next(/*nextDown=*/false)) ASSERT_TRUE(ConvertsRight(value, from, type));
      }
    }
  }
}

TEST_F(ElementwiseTest, NarrowFloatsConvertToEachOther) {
  for (mlir::Type from : NarrowFloats()) {
    const std::vector<APFloat> values = AllValues(from);
    for (mlir::Type to : NarrowFloats()) {
      for (size_t i = 0; i < values.size(); i += values.size() > 256 ? 127 : 1) {
        ASSERT_TRUE(ConvertsRight(values[i], from, to));
      }
    }
  }
}

TEST_F(ElementwiseTest, NarrowArithmeticRoundsAfterEachOp) {
  constexpr std::pair<Kind, float (*)(float, float)> kRules[] = {
      {Kind::add, [](float a, float b) { return a + b; }},
      {Kind::mul, [](float a, float b) { return a * b; }},
      {Kind::div, [](float a, float b) { return a / b; }},
      {Kind::neg, [](float a, float) { return -a; }},
      {Kind::ceil, [](float a, float) { return std::ceil(a); }},
      {Kind::round_away, [](float a, float) { return std::round(a); }},
      {Kind::sqrt, [](float a, float) { return std::sqrt(a); }},
  };
  std::mt19937 random(1);
  for (mlir::Type type : NarrowFloats()) {
    const std::vector<APFloat> values = AllValues(type);
    for (int i = 0; i < 500; ++i) {
      const APFloat &a = values[random() % values.size()], &b = values[random() % values.size()];
      const APInt operands[] = {a.bitcastToAPInt(), b.bitcastToAPInt()};
      for (const auto& [kind, exact] : kRules) {
        ASSERT_TRUE(Same(Evaluate(kind, llvm::ArrayRef(operands, hlo::InfoOf(kind).arity), type, type),
                         Converted(APFloat(exact(Real(a), Real(b))), type)))
            << hlo::stringifyKind(kind).str() << " " << mlir::debugString(type) << " " << Real(a);
      }
    }
  }
}

TEST_F(ElementwiseTest, SplatsTakeTheFormInRegisters) {
  kernel::Builder builder;
  const auto splat = [&](mlir::TypedAttr value) {
    return SplatValue(builder, mlir::DenseElementsAttr::get(mlir::RankedTensorType::get({3}, value.getType()), value));
  };
  EXPECT_EQ(splat(builder_.getBoolAttr(true)), builder.Bool(true));
  EXPECT_EQ(splat(builder_.getIntegerAttr(builder_.getI4Type(), -3)), builder.Int(kernel::Type::kI8, -3));
  EXPECT_EQ(splat(builder_.getF64FloatAttr(-0.1)), builder.Float(kernel::Type::kF64, -0.1));
  for (mlir::Type type : NarrowFloats()) {
    EXPECT_EQ(splat(builder_.getFloatAttr(type, 0.5)), builder.Float(kernel::Type::kF32, 0.5));
  }
}

}  // namespace
}  // namespace ferry::scalar
