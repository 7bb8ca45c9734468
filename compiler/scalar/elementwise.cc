#include "compiler/scalar/elementwise.h"

#include <cmath>

#include <llvm/ADT/APFloat.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/Support/ErrorHandling.h>

#include "compiler/scalar/functions.h"
#include "compiler/scalar/integer.h"
#include "compiler/scalar/narrow_float.h"
#include "compiler/scalar/real.h"

namespace ferry::scalar {
namespace {

using hlo::Kind;

int WidthOf(mlir::Type element) { return static_cast<int>(element.getIntOrFloatBitWidth()); }
bool IsBool(mlir::Type element) { return element.isInteger(1); }
bool IsNarrowFloat(mlir::Type element) { return element.isFloat() && WidthOf(element) < 32; }

const llvm::fltSemantics& SemanticsOf(mlir::Type element) {
  return mlir::cast<mlir::FloatType>(element).getFloatSemantics();
}

IntegerFormat FormatOf(mlir::Type element) {
  return {.bits = WidthOf(element), .is_signed = !element.isUnsignedInteger() && !IsBool(element)};
}

Expr MapBool(Kind kind, llvm::ArrayRef<Expr> operands) {
  const Expr a = operands.front(), b = operands.back();
  switch (kind) {
    case Kind::bit_not:
      return ~a;
    case Kind::add:
    case Kind::max:
    case Kind::bit_or:
      return a | b;
    case Kind::mul:
    case Kind::min:
    case Kind::bit_and:
      return a & b;
    case Kind::mul_add:
      return (a & operands[1]) | b;
    case Kind::ne:
    case Kind::bit_xor:
      return a ^ b;
    case Kind::eq:
      return ~(a ^ b);
    case Kind::lt:
      return ~a & b;
    case Kind::le:
      return ~a | b;
    default: {
      llvm::SmallVector<Expr, 2> bytes;
      for (Expr operand : operands) bytes.push_back(ConvertU(operand, Type::kI8));
      return Ne(MapInteger(kind, bytes, {.bits = 1, .is_signed = false}), 0);
    }
  }
}

// Adding a half itself would carry the float just below it up to 1.
Expr RoundAway(Expr x) { return Trunc(x + CopySign(0.5 - std::ldexp(0.25, -FractionBits(x)), x)); }

template <Op op, typename... Operands>
Expr Instruction(Operands... operands) {
  return kernel::Apply(op, {operands...});
}

// What a kind does to f32 and f64; a row has the function of its arity.
struct FloatRule {
  Kind kind;
  bool stays_in_16_bits;  // gives an f16 or bf16 for one, with no rounding
  Expr (*unary)(Expr) = nullptr;
  Expr (*binary)(Expr, Expr) = nullptr;
};

constexpr FloatRule kFloatRules[] = {
    {Kind::abs, true, Abs},
    {Kind::neg, true, Instruction<Op::kNeg>},
    {Kind::sign, true, [](Expr x) { return Select(Lt(0, Abs(x)), CopySign(1, x), x); }},
    {Kind::ceil, true, Instruction<Op::kCeil>},
    {Kind::floor, true, Instruction<Op::kFloor>},
    {Kind::round_even, true, Instruction<Op::kRoundEven>},
    {Kind::round_away, true, RoundAway},
    {Kind::sqrt, false, Sqrt},
    {Kind::rsqrt, false, [](Expr x) { return 1 / Sqrt(x); }},
    {Kind::cbrt, false, Cbrt},
    {Kind::exp, false, Exp},
    {Kind::exp2, false, Exp2},
    {Kind::expm1, false, Expm1},
    {Kind::log, false, Log},
    {Kind::log2, false, Log2},
    {Kind::log1p, false, Log1p},
    {Kind::logistic, false, Logistic},
    {Kind::tanh, false, Tanh},
    {Kind::sin, false, Sin},
    {Kind::cos, false, Cos},
    {Kind::tan, false, Tan},
    {Kind::erf, false, Erf},
    {Kind::add, false, nullptr, Instruction<Op::kAdd>},
    {Kind::sub, false, nullptr, Instruction<Op::kSub>},
    {Kind::mul, false, nullptr, Instruction<Op::kMul>},
    {Kind::div, false, nullptr, Instruction<Op::kDiv>},
    {Kind::rem, true, nullptr, Rem},
    {Kind::max, true, nullptr, Instruction<Op::kMax>},
    {Kind::min, true, nullptr, Instruction<Op::kMin>},
    {Kind::pow, false, nullptr, Pow},
    {Kind::atan2, false, nullptr, Atan2},
    {Kind::eq, true, nullptr, Instruction<Op::kEq>},
    {Kind::ne, true, nullptr, Instruction<Op::kNe>},
    {Kind::lt, true, nullptr, Instruction<Op::kLt>},
    {Kind::le, true, nullptr, Instruction<Op::kLe>},
};

// From an f32 or f64.
Expr RoundToElement(Expr value, mlir::Type element) {
  return IsNarrowFloat(element) ? RoundToNarrow(value, SemanticsOf(element)) : ConvertS(value, RegisterType(element));
}

Expr MapFloat(Kind kind, llvm::ArrayRef<Expr> operands, mlir::Type element) {
  if (kind == Kind::mul_add) return RoundToElement(kernel::Apply(Op::kMulAdd, operands), element);
  if (kind == Kind::fma) {
    const Expr a = operands[0], b = operands[1], c = operands[2];
    return RoundToElement(IsNarrowFloat(element) ? OddFma(a, b, c) : Fma(a, b, c), element);
  }
  const FloatRule* rule = llvm::find_if(kFloatRules, [&](const FloatRule& row) { return row.kind == kind; });
  if (rule == std::end(kFloatRules)) {
    llvm::report_fatal_error("hlo.map " + hlo::stringifyKind(kind) + " does not take real floats");
  }
  const Expr result = rule->unary ? rule->unary(operands[0]) : rule->binary(operands[0], operands[1]);
  if (result->type == Type::kBool || (rule->stays_in_16_bits && WidthOf(element) == 16)) return result;
  return RoundToElement(result, element);
}

// Whether every value of the float type `from` is one of `to`. Types below 16 bits may lack inf, NaN or -0.
bool Holds(mlir::Type to, mlir::Type from) {
  return WidthOf(to) >= 16 && llvm::APFloat::isRepresentableBy(SemanticsOf(from), SemanticsOf(to));
}

}  // namespace

Type StorageType(mlir::Type element) {
  return element.isF32() ? Type::kF32 : element.isF64() ? Type::kF64 : kernel::IntegerOfBits(WidthOf(element));
}

Type RegisterType(mlir::Type element) {
  return IsBool(element) ? Type::kBool : IsNarrowFloat(element) ? Type::kF32 : StorageType(element);
}

Expr FromStorage(Expr stored, mlir::Type element) {
  if (IsBool(element)) return Ne(stored, 0);
  if (element.isInteger()) return Wrap(stored, FormatOf(element));
  return IsNarrowFloat(element) ? Unpack(stored, SemanticsOf(element)) : stored;
}

Expr ToStorage(Expr value, mlir::Type element) {
  if (IsBool(element)) return ConvertU(value, Type::kI8);
  if (element.isInteger()) return Wrap(value, {.bits = WidthOf(element), .is_signed = false});
  return IsNarrowFloat(element) ? Pack(value, SemanticsOf(element)) : value;
}

Expr SplatValue(kernel::Builder& builder, mlir::DenseElementsAttr splat) {
  const mlir::Type element = splat.getElementType();
  const llvm::APInt bits =
      element.isFloat() ? splat.getSplatValue<llvm::APFloat>().bitcastToAPInt() : splat.getSplatValue<llvm::APInt>();
  const Expr integer = builder.Int(kernel::IntegerOfBits(WidthOf(element)), static_cast<int64_t>(bits.getZExtValue()));
  return FromStorage(Bitcast(integer, StorageType(element)), element);
}

Expr Convert(Expr value, mlir::Type from, mlir::Type to) {
  if (from == to) return value;
  if (IsBool(to)) return IsBool(from) ? value : Ne(value, 0);
  if (IsBool(from)) {
    if (to.isInteger()) return ConvertU(value, RegisterType(to));
    const auto constant = [&](double x) { return RoundToElement(value->builder->Float(Type::kF32, x), to); };
    return Select(value, constant(1), constant(0));
  }
  if (from.isFloat()) {
    if (to.isInteger()) return FloatToInteger(value, FormatOf(to));
    return Holds(to, from) ? ConvertS(value, RegisterType(to)) : RoundToElement(value, to);
  }
  if (IsNarrowFloat(to)) return RoundToElement(ToOddFloat(value, FormatOf(from)), to);
  const Expr extended = Extend(value, FormatOf(from), RegisterType(to));
  return to.isInteger() ? Wrap(extended, FormatOf(to)) : extended;
}

Expr Map(Kind kind, llvm::ArrayRef<Expr> operands, mlir::Type from, mlir::Type to) {
  if (kind == Kind::select) return kernel::Select(operands[0], operands[1], operands[2]);
  if (kind == Kind::opaque || kind == Kind::only_where) return operands.back();
  if (kind == Kind::convert) return Convert(operands[0], from, to);
  if (kind == Kind::bitcast) return FromStorage(Bitcast(ToStorage(operands[0], from), StorageType(to)), to);
  if (IsBool(from)) return MapBool(kind, operands);
  return from.isInteger() ? MapInteger(kind, operands, FormatOf(from)) : MapFloat(kind, operands, from);
}

}  // namespace ferry::scalar
