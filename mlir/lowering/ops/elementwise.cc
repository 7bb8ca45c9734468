// Rules for elementwise ops and conversions.

#include "mlir/lowering/ops/elementwise.h"

#include <mlir/IR/TypeUtilities.h>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/math/accuracy.h"
#include "mlir/lowering/ops/rules.h"

namespace ferry::lowering {
namespace {

constexpr std::pair<llvm::StringLiteral, Kind> kKinds[] = {
    {"chlo.erf", Kind::erf},
    {"chlo.tan", Kind::tan},
    {"stablehlo.abs", Kind::abs},
    {"stablehlo.add", Kind::add},
    {"stablehlo.and", Kind::bit_and},
    {"stablehlo.atan2", Kind::atan2},
    {"stablehlo.cbrt", Kind::cbrt},
    {"stablehlo.ceil", Kind::ceil},
    {"stablehlo.complex", Kind::complex},
    {"stablehlo.cosine", Kind::cos},
    {"stablehlo.count_leading_zeros", Kind::clz},
    {"stablehlo.divide", Kind::div},
    {"stablehlo.exp2", Kind::exp2},
    {"stablehlo.exponential", Kind::exp},
    {"stablehlo.exponential_minus_one", Kind::expm1},
    {"stablehlo.floor", Kind::floor},
    {"stablehlo.fma", Kind::fma},
    {"stablehlo.log", Kind::log},
    {"stablehlo.log2", Kind::log2},
    {"stablehlo.log_plus_one", Kind::log1p},
    {"stablehlo.logistic", Kind::logistic},
    {"stablehlo.maximum", Kind::max},
    {"stablehlo.minimum", Kind::min},
    {"stablehlo.multiply", Kind::mul},
    {"stablehlo.negate", Kind::neg},
    {"stablehlo.not", Kind::bit_not},
    {"stablehlo.or", Kind::bit_or},
    {"stablehlo.popcnt", Kind::popcount},
    {"stablehlo.power", Kind::pow},
    {"stablehlo.remainder", Kind::rem},
    {"stablehlo.round_nearest_afz", Kind::round_away},
    {"stablehlo.round_nearest_even", Kind::round_even},
    {"stablehlo.rsqrt", Kind::rsqrt},
    {"stablehlo.shift_left", Kind::shl},
    {"stablehlo.shift_right_arithmetic", Kind::shr_arithmetic},
    {"stablehlo.shift_right_logical", Kind::shr_logical},
    {"stablehlo.sign", Kind::sign},
    {"stablehlo.sine", Kind::sin},
    {"stablehlo.sqrt", Kind::sqrt},
    {"stablehlo.subtract", Kind::sub},
    {"stablehlo.tan", Kind::tan},
    {"stablehlo.tanh", Kind::tanh},
    {"stablehlo.xor", Kind::bit_xor},
};

Value LowerReal(Legalizer& b, stablehlo::RealOp op) {
  const Value x = b.Get(op.getOperand());
  return IsComplex(ElementTypeOf(x)) ? b.Map(Kind::real, x) : x;
}

Value LowerImag(Legalizer& b, stablehlo::ImagOp op) {
  const Term x = b.GetTerm(op.getOperand());
  return IsComplex(x.element()) ? Apply(Kind::imag, {x}) : x.Like(0);
}

Value LowerIsFinite(Legalizer& b, stablehlo::IsFiniteOp op) { return IsFinite(b.GetTerm(op.getX())); }

Value LowerCompare(Legalizer& b, stablehlo::CompareOp op) {
  return Compare(op.getComparisonDirection(), op.getCompareType(), b.GetTerm(op.getLhs()), b.GetTerm(op.getRhs()));
}

Value LowerSelect(Legalizer& b, stablehlo::SelectOp op) {
  const Value on_true = b.Get(op.getOnTrue());
  return b.Map(Kind::select, {b.Expand(b.Get(op.getPred()), ShapeOf(on_true)), on_true, b.Get(op.getOnFalse())});
}

Value LowerClamp(Legalizer& b, stablehlo::ClampOp op) {
  const Term x = b.GetTerm(op.getOperand()), low(b, b.Expand(b.Get(op.getMin()), ShapeOf(x))),
             high(b, b.Expand(b.Get(op.getMax()), ShapeOf(x))), clamped = Min(Max(x, low), high);
  if (!IsFloat(x.element())) return clamped;
  // As in JAX, it has no slope on a bound.
  return StandIn(clamped,
                 Select((low < x) & (x < high), x, Select(high < x, high, Select((x < low) & (low < high), low, 0))));
}

Lowered LowerConvert(Legalizer& b, Operation* op) {
  return Values{b.GetAs(op->getOperand(0), mlir::getElementTypeOrSelf(op->getResult(0)))};
}

Lowered LowerMap(Legalizer& b, stablehlo::MapOp op) {
  const FailureOr<ScalarFunction> function = b.LowerScalarFunction(op.getComputation());
  if (mlir::failed(function)) return mlir::failure();
  return (*function)(b.GetAll(op.getInputs()));
}

// The integer type that holds the bits of a narrower or wider element without a sign.
Type BitsType(Emitter& b, unsigned width) { return width == 1 ? b.Int(1) : b.Unsigned(width); }

// Little-endian: each element becomes a last dimension of narrower ones.
Value SplitBits(Emitter& b, Value input, Type element) {
  const int64_t from = ElementTypeOf(input).getIntOrFloatBitWidth(), to = element.getIntOrFloatBitWidth();
  Dims shape(ShapeOf(input));
  shape.push_back(from / to);
  const Term bits(b, b.Broadcast(b.Bitcast(input, BitsType(b, from)), shape, Sequence(RankOf(input))));
  const Term place(b, b.Iota(shape, bits.element(), RankOf(input)));
  return ((bits >> (place * to)) & llvm::maxUIntN(to)).To(BitsType(b, to)).Bitcast(element);
}

Value JoinBits(Emitter& b, Value input, Type element) {
  const int64_t from = ElementTypeOf(input).getIntOrFloatBitWidth(), to = element.getIntOrFloatBitWidth();
  const Value bits = b.Convert(b.Bitcast(input, BitsType(b, from)), BitsType(b, to));
  const int64_t last = RankOf(input) - 1;
  Term joined(b, b.Pick(bits, last, 0));
  for (int64_t i = 1; i < to / from; ++i) joined = joined | (Term(b, b.Pick(bits, last, i)) << (i * from));
  return joined.Bitcast(element);
}

Lowered LowerBitcast(Legalizer& b, stablehlo::BitcastConvertOp op) {
  Value x = b.Get(op.getOperand());
  const Type to = b.ResultElement();
  if (ElementTypeOf(x) == to) return Values{x};
  const int64_t from_width = PartType(ElementTypeOf(x)).getIntOrFloatBitWidth();
  const int64_t to_width = PartType(to).getIntOrFloatBitWidth();
  if (from_width != to_width && (!llvm::isPowerOf2_64(from_width) || !llvm::isPowerOf2_64(to_width))) {
    return b.Error() << "from " << ElementTypeOf(x) << " to " << to << " is not supported";
  }

  // The shape of the result's real parts.
  Dims shape(ShapeOf(x));
  const int64_t from_bits = from_width * (IsComplex(ElementTypeOf(x)) ? 2 : 1);
  const int64_t to_bits = to_width * (IsComplex(to) ? 2 : 1);
  if (from_bits > to_bits) shape.push_back(from_bits / to_bits);
  if (from_bits < to_bits) shape.pop_back();
  if (IsComplex(to)) shape.push_back(2);

  if (IsComplex(ElementTypeOf(x))) x = b.Interleave(x);
  if (from_width < to_width) {
    shape.push_back(to_width / from_width);
    x = JoinBits(b, b.Reshape(x, shape), PartType(to));
  } else {
    x = b.Reshape(from_width == to_width ? b.Bitcast(x, PartType(to)) : SplitBits(b, x, PartType(to)), shape);
  }
  return Values{IsComplex(to) ? b.Deinterleave(x) : x};
}

Value LowerReducePrecision(Legalizer& b, stablehlo::ReducePrecisionOp op) {
  return ReducePrecision(b.GetTerm(op.getOperand()), op.getExponentBits(), op.getMantissaBits());
}

}  // namespace

Term ReducePrecision(const Term& input, int64_t exponent_bits, int64_t mantissa_bits) {
  Emitter& b = input.emitter();
  // Even if no bit is dropped, a product must arrive rounded, and so cannot join the sum that follows.
  const Term rounded = Apply(Kind::opaque, {input});
  // Below 16 bits, not every format is laid out as IEEE 754 has it.
  const Term x = input.width() < 16 ? Widen(rounded) : rounded;
  const int64_t mantissa = mlir::cast<mlir::FloatType>(x.element()).getFPMantissaWidth() - 1;
  const int64_t exponent = x.width() - 1 - mantissa;
  Term bits = x.Bitcast(b.Unsigned(x.width()));

  if (const int64_t dropped = mantissa - mantissa_bits; dropped > 0) {
    const uint64_t unit = uint64_t{1} << dropped;
    bits = (bits + (unit / 2 - 1) + ((bits >> dropped) & 1)) & -unit;
  }
  if (exponent_bits < exponent) {
    const int64_t bias = llvm::maxIntN(exponent), new_bias = llvm::maxIntN(exponent_bits);
    const int64_t exponent_mask = (2 * bias + 1) << mantissa;
    const Term field = bits & exponent_mask, zero = bits & llvm::minIntN(x.width());
    bits = Select(field > ((bias + new_bias) << mantissa), zero | exponent_mask,
                  Select(field <= ((bias - new_bias) << mantissa), zero, bits));
  }
  // Without a mantissa, nothing tells NaN from infinity.
  return StandIn(Select(IsNan(x), mantissa_bits > 0 ? x : kInfinity, bits.Bitcast(x.element())).To(input.element()),
                 input);
}

Term WithoutTies(const Term& x) { return Select(IsNan(x), kNan, Select(Widen(x) == 0, 0, Widen(x))); }

Kind KindOfOp(llvm::StringRef name) {
  return llvm::find_if(kKinds, [&](const auto& row) { return row.first == name; })->second;
}

Term Compare(stablehlo::ComparisonDirection direction, Order order, const Term& lhs, const Term& rhs) {
  if (order == stablehlo::ComparisonType::WEAKORDER && IsFloat(lhs.element()))
    return Compare(direction, stablehlo::ComparisonType::TOTALORDER, WithoutTies(lhs), WithoutTies(rhs));
  if (order == stablehlo::ComparisonType::TOTALORDER && IsFloat(lhs.element()))
    return Compare(direction, std::nullopt, TotalOrderKey(lhs), TotalOrderKey(rhs));
  using enum stablehlo::ComparisonDirection;
  switch (direction) {
    case EQ:
      return lhs == rhs;
    case NE:
      return lhs != rhs;
    case GE:
      return lhs >= rhs;
    case GT:
      return lhs > rhs;
    case LE:
      return lhs <= rhs;
    case LT:
      return lhs < rhs;
  }
  llvm_unreachable("unknown direction");
}

void AddElementwiseRules(RuleTable& rules) {
  for (auto [name, kind] : kKinds) {
    const auto lower = [kind](Legalizer& b, Operation* op) -> Lowered {
      const Values operands = b.GetAll(op->getOperands());
      const auto accuracy = op->getAttrOfType<stablehlo::ResultAccuracyAttr>("result_accuracy");
      return accuracy ? MapWithAccuracy(b, kind, {b, operands[0]}, accuracy) : Lowered(Values{b.Map(kind, operands)});
    };
    rules.Add(name, lower, Quantized::kAsFloats);
  }
  rules.Add(LowerReal, Quantized::kAsFloats);
  rules.Add(LowerImag, Quantized::kAsFloats);
  rules.Add(LowerIsFinite, Quantized::kAsFloats);
  rules.Add(LowerCompare, Quantized::kAsFloats);
  rules.Add(LowerSelect, Quantized::kAsFloats);
  rules.Add(LowerClamp, Quantized::kAsFloats);
  rules.Add(LowerReducePrecision, Quantized::kAsFloats);
  rules.Add(LowerMap);
  rules.Add(LowerBitcast);
  for (const char* name : {"stablehlo.convert", "stablehlo.uniform_quantize", "stablehlo.uniform_dequantize"}) {
    rules.Add(name, LowerConvert);
  }
}

}  // namespace ferry::lowering
