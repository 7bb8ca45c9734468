// Simplifies elementwise ops. An identity must hold for every value: x + 0.0 is not x, as x may be -0.0.

#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/simplify.h"
#include "mlir/optimize/updates.h"

namespace ferry::hlo {
namespace {

using llvm::APFloat;
using llvm::APInt;
using mlir::Type;
using mlir::Value;

// The operand of the unary op of `kind` that gives `value`, or null.
Value OperandOf(Kind kind, Value value) {
  auto map = value.getDefiningOp<MapOp>();
  return map && map.getKind() == kind ? map.getInputs()[0] : Value();
}

Value SimplifyIntegerByConstant(Kind kind, Value x, Value constant, const APInt& c) {
  const bool is_signed = IsSigned(ElementTypeOf(x));
  const bool least = is_signed ? c.isMinSignedValue() : c.isZero();
  const bool greatest = is_signed ? c.isMaxSignedValue() : c.isAllOnes();
  const auto choose = [&](bool neutral, bool absorbing) { return neutral ? x : absorbing ? constant : Value(); };
  switch (kind) {
    case Kind::add:
    case Kind::sub:
    case Kind::bit_xor:
    case Kind::shl:
    case Kind::shr_logical:
    case Kind::shr_arithmetic:
      return choose(c.isZero(), false);
    case Kind::mul:
      return choose(c.isOne(), c.isZero());
    case Kind::div:
    case Kind::pow:
      return choose(c.isOne(), false);
    case Kind::bit_and:
      return choose(c.isAllOnes(), c.isZero());
    case Kind::bit_or:
      return choose(c.isZero(), c.isAllOnes());
    case Kind::max:
      return choose(least, greatest);
    case Kind::min:
      return choose(greatest, least);
    case Kind::eq:
    case Kind::ne:
      return choose(c.getBitWidth() == 1 && c.isOne() == (kind == Kind::eq), false);
    default:
      return {};
  }
}

Value SimplifyFloatByConstant(Kind kind, Value x, const APFloat& c, Builder& builder) {
  switch (kind) {
    case Kind::add:
      return c.isNegZero() ? x : Value();
    case Kind::sub:
      return c.isPosZero() ? x : Value();
    case Kind::mul:
      return c.isExactlyValue(1) ? x : Value();
    case Kind::max:
      return c.isNegInfinity() ? x : Value();
    case Kind::min:
      return c.isPosInfinity() ? x : Value();
    case Kind::pow:
      if (c.isExactlyValue(2)) return builder.Map(Kind::mul, {x, x});
      return c.isExactlyValue(1) ? x : Value();
    case Kind::div: {
      APFloat inverse = c;
      if (!c.getExactInverse(&inverse)) return {};
      return builder.Map(Kind::mul, {x, BuildConstant(builder, TypeOf(x), inverse.bitcastToAPInt())});
    }
    default:
      return {};
  }
}

Value SimplifyByConstant(Kind kind, Value x, Value constant, Builder& builder) {
  const std::optional<APInt> c = SplatOf(constant);
  if (!c) return {};
  const Type element = ElementTypeOf(x);
  if (element.isInteger()) return SimplifyIntegerByConstant(kind, x, constant, *c);
  return IsStandardFloat(element) ? SimplifyFloatByConstant(kind, x, AsFloat(*c, element), builder) : Value();
}

Value SimplifyEqualOperands(MapOp op, Value x, Builder& builder) {
  using enum Kind;
  const Kind kind = op.getKind();
  if (llvm::is_contained({max, min, bit_and, bit_or}, kind)) return x;
  if (!ElementTypeOf(x).isInteger()) return {};
  if (llvm::is_contained({sub, bit_xor, ne, lt}, kind)) return BuildZeros(builder, op.getType());
  return kind == eq || kind == le ? BuildConstant(builder, op.getType(), APInt(1, 1)) : Value();
}

// Whether the integers in `value` are never negative. JAX tests each index for that, to count from the end.
bool IsNonNegative(Value value) {
  if (!IsSigned(ElementTypeOf(value))) return true;
  auto iota = value.getDefiningOp<IotaOp>();
  return iota && llvm::isIntN(TypeOf(value).getElementTypeBitWidth(), ShapeOf(value)[iota.getDim()] - 1);
}

Value SimplifyBinary(MapOp op, Builder& builder) {
  const Kind kind = op.getKind();
  const Value a = op.getInputs()[0], b = op.getInputs()[1];
  if (a == b) return SimplifyEqualOperands(op, a, builder);
  if (kind == Kind::lt && ElementTypeOf(a).isInteger() && IsNonNegative(a)) {
    if (const auto bound = SplatOf(b); bound && bound->isZero()) return BuildZeros(builder, op.getType());
  }
  if (Value result = SimplifyByConstant(kind, a, b, builder)) return result;
  return InfoOf(kind).commutative ? SimplifyByConstant(kind, b, a, builder) : Value();
}

// The selection `op`, with what its operand `side` is when `flag` has picked side `picked` further out. Null if that
// is no simpler. The bound on `depth` keeps a long chain of selections linear.
Value ResolveInside(MapOp op, int side, Value flag, int picked, int depth, Builder& builder) {
  auto inner = op.getInputs()[side].getDefiningOp<MapOp>();
  if (!inner || inner.getKind() != Kind::select) return {};
  Value simpler = inner.getInputs()[0] == flag ? inner.getInputs()[picked] : Value();
  for (const int inner_side : {1, 2}) {
    if (!simpler && depth > 0 && OwnedProducer<MapOp>(inner, op))
      simpler = ResolveInside(inner, inner_side, flag, picked, depth - 1, builder);
  }
  if (!simpler) return {};
  llvm::SmallVector<Value, 3> inputs(op.getInputs());
  inputs[side] = simpler;
  return builder.Map(Kind::select, inputs);
}

Value SimplifySelect(MapOp op, Builder& builder) {
  const Value flag = op.getInputs()[0], yes = op.getInputs()[1], no = op.getInputs()[2];
  if (yes == no) return yes;
  if (const auto known = SplatOf(flag)) return known->isZero() ? no : yes;
  if (Value opposite = OperandOf(Kind::bit_not, flag)) return builder.Map(Kind::select, {opposite, no, yes});
  for (const int side : {1, 2}) {
    if (Value result = ResolveInside(op, side, flag, side, /*depth=*/1, builder)) return result;
  }
  return {};
}

// Whether each value of `from` is a value of `to`.
bool Holds(Type to, Type from) {
  if (IsStandardFloat(from)) return IsStandardFloat(to) && to.getIntOrFloatBitWidth() > from.getIntOrFloatBitWidth();
  if (!from.isInteger()) return false;
  const auto digits = [](Type integer) { return integer.getIntOrFloatBitWidth() - IsSigned(integer); };
  if (to.isInteger()) return digits(to) >= digits(from) && (IsSigned(to) || !IsSigned(from));
  return IsStandardFloat(to) && mlir::cast<mlir::FloatType>(to).getFPMantissaWidth() >= digits(from);
}

Value SimplifyConvert(MapOp op, Builder& builder) {
  const Value input = op.getInputs()[0];
  const Type middle = ElementTypeOf(input), to = ElementTypeOf(op);
  if (middle == to) return input;
  const Value source = OperandOf(Kind::convert, input);
  if (!source) return {};
  const Type from = ElementTypeOf(source);
  // An integer that is out of range wraps, but saturates if it has been a float.
  const bool may_saturate = from.isInteger() && !middle.isInteger() && to.isInteger() && !Holds(to, from);
  return Holds(middle, from) && !may_saturate ? builder.Convert(source, to) : Value();
}

Value SimplifyByKind(MapOp op, Builder& builder) {
  const Value first = op.getInputs()[0];
  switch (op.getKind()) {
    case Kind::neg:
    case Kind::bit_not:
      return OperandOf(op.getKind(), first);
    case Kind::convert:
      return SimplifyConvert(op, builder);
    case Kind::bitcast:
      if (Value source = OperandOf(Kind::bitcast, first)) return builder.Bitcast(source, ElementTypeOf(op));
      return first.getType() == op.getType() ? first : Value();
    case Kind::select:
      return SimplifySelect(op, builder);
    default:
      return op.getInputs().size() == 2 ? SimplifyBinary(op, builder) : Value();
  }
}

// Computes the op without the dimensions along which no operand changes, and broadcasts the result.
Value ComputeBeforeBroadcast(MapOp op, Builder& builder) {
  llvm::SmallBitVector varying(RankOf(op));
  for (Value input : op.getInputs()) {
    const auto dims = VaryingDims(input);
    if (!dims) return {};
    varying |= *dims;
  }
  if (varying.all()) return {};
  const auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value in) { return KeepDims(builder, in, varying); });
  const Value small = builder.Create<MapOp>(op.getType().clone(ShapeOf(inputs[0])), op.getKind(), inputs);
  return RestoreDims(builder, small, ShapeOf(op), varying);
}

// In tanh(table[ids]), the table may have far fewer elements than are looked up.
Value ComputeBeforeGather(MapOp op, Builder& builder) {
  auto varying = llvm::make_filter_range(op.getInputs(), [](Value input) { return !SplatOf(input); });
  auto gather = llvm::hasSingleElement(varying) ? OwnedProducer<GatherOp>(*varying.begin(), op) : nullptr;
  if (!gather || SizeOf(gather) < 2 * SizeOf(gather.getInput())) return {};
  const llvm::ArrayRef<int64_t> shape = ShapeOf(gather.getInput());
  const auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value input) -> Value {
    const auto splat = SplatOf(input);
    return splat ? BuildConstant(builder, TypeOf(input).clone(shape), *splat) : gather.getInput();
  });
  const Value table = builder.Create<MapOp>(op.getType().clone(shape), op.getKind(), inputs);
  return builder.Create<GatherOp>(op.getType(), table, gather.getStarts(), gather.getStartDims(), gather.getDims());
}

}  // namespace

Value Simplify(MapOp op, Builder& builder) {
  if (Value result = SimplifyByKind(op, builder)) return result;
  if (Value result = op.getKind() == Kind::add ? FoldSumIntoUpdates(op, builder) : Value()) return result;
  if (Value result = op.getKind() == Kind::select ? FoldSelectIntoUpdates(op, builder) : Value()) return result;
  if (Value result = ComputeBeforeBroadcast(op, builder)) return result;
  return ComputeBeforeGather(op, builder);
}

}  // namespace ferry::hlo
