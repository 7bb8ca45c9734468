// Derivatives of elementwise ops. Those at ties and kinks are JAX's.

#include <numbers>

#include "mlir/differentiate/rules.h"

namespace ferry::differentiate {
namespace {

using enum Kind;

Term Unary(Kind kind, const Term& x) { return Apply(kind, {x}); }
Term OneMinusSquare(const Term& x) { return (1 + x) * (1 - x); }
Term OrOne(const Term& x) { return Select(x == 0, 1, x); }
// The share of a maximum that goes to `x`.
Term Share(const Term& x, const Term& other) { return Select(x > other, 1, Select(x == other, x.Like(0.5), 0)); }

// x / (x^2 + y^2), whose squares stay in range.
Term Atan2Slope(const Term& x, const Term& y) {
  if (IsComplex(x.element())) return x / (x * x + y * y);
  const Term scale = StandIn(Max(Abs(x), Abs(y)), 0), a = x / scale, c = y / scale;
  return a / (a * a + c * c) / scale;
}

// The change of y = kind(x), for a change d of x.
std::optional<Term> UnaryChange(Kind kind, const Term& d, const Term& x, const Term& y) {
  using std::numbers::inv_sqrtpi, std::numbers::ln2;
  switch (kind) {
    case neg:
      return -d;
    case opaque:
      return d;
    case convert:
      return d.To(y.element());
    case real:
    case imag:
      return Unary(kind, d);
    case abs:
      if (!IsComplex(x.element())) return Select(x >= 0, d, -d);
      return Unary(real, d * Conjugate(Unary(sign, x)));
    case sign:
      return (d - y * Unary(real, d * Conjugate(y)).To(y.element())) *
             Select(x == 0, 0, 1 / OrOne(Abs(x))).To(y.element());
    case sqrt:
      return d * (0.5 / y);
    case rsqrt:
      return d * (-0.5 * (y / x));
    case cbrt:
      return d * (1.0 / 3 / (y * y));
    case exp:
      return d * y;
    case exp2:
      return d * (ln2 * y);
    case expm1:
      return d * Exp(x);
    case log:
      return d / x;
    case log2:
      return d / (ln2 * x);
    case log1p:
      return d / (1 + x);
    case logistic:
      return d * (y * (1 - y));
    case tanh:
      return d * OneMinusSquare(y);
    case sin:
      return d * Cos(x);
    case cos:
      return d * -Sin(x);
    case tan:
      return d * (1 + y * y);
    case asin:
      return d * Unary(rsqrt, OneMinusSquare(x));
    case acos:
      return d * -Unary(rsqrt, OneMinusSquare(x));
    case atan:
      return d / (1 + x * x);
    case sinh:
      return d * Unary(cosh, x);
    case cosh:
      return d * Unary(sinh, x);
    case asinh:
      return d / Unary(cosh, y);
    case acosh:
      return d * (Unary(rsqrt, x - 1) * Unary(rsqrt, x + 1));
    case atanh:
      return d / OneMinusSquare(x);
    case erf:
      return d * (2 * inv_sqrtpi * Exp(-x * x));
    case erfc:
      return d * (-2 * inv_sqrtpi * Exp(-x * x));
    case erf_inv:
      return d * (0.5 / inv_sqrtpi * Exp(y * y));
    case lgamma:
      return d * Unary(digamma, x);
    case digamma:
      return d * Apply(polygamma, {1, x});
    default:
      return std::nullopt;
  }
}

// The change of z = kind(x, y), for a change d of x if `is_first`, or else of y.
std::optional<Term> BinaryChange(Kind kind, bool is_first, const Term& d, const Term& x, const Term& y, const Term& z) {
  const Term &own = is_first ? x : y, &other = is_first ? y : x;
  switch (kind) {
    case add:
    case stand_in:
      return d;
    case sub:
      return is_first ? d : -d;
    case mul:
      return d * other;
    case rem:
      return is_first ? d : d * -(Unary(sign, x / y) * Floor(Abs(x / y)));
    case max:
      return d * Share(own, other);
    case min:
      return d * Share(other, own);
    case pow:
      return d * (is_first ? y * Pow(x, Select(y == 0, 1, y - 1)) : Log(OrOne(x)) * z);
    case atan2:
      return d * Atan2Slope(is_first ? y : -x, own);
    case complex:
      return is_first ? Apply(complex, {d, 0}) : Apply(complex, {0, d});
    case polygamma:
      return is_first ? std::nullopt : std::optional(d * Apply(polygamma, {x + 1, y}));
    case zeta:
      return is_first ? std::nullopt : std::optional(d * (-x * Apply(zeta, {x + 1, y})));
    default:
      return std::nullopt;
  }
}

// The change of z = x / y, with at most one division.
Value QuotientChange(const Term& x, const Term& y, const Term& z, TangentOf tangent) {
  Emitter& b = z.emitter();
  if (!tangent(y)) return tangent(x) ? Term(b, tangent(x)) / y : Value();
  const Term dy(b, tangent(y));
  if (tangent(x)) return (Term(b, tangent(x)) - dy * z) / y;
  const bool is_reciprocal = IsSplatOf(x, [](const llvm::APFloat& dividend) { return dividend.isExactlyValue(1); });
  return is_reciprocal ? dy * -z * z : dy * -z / y;
}

// Whether a select has made parts of the cotangent zero.
bool IsMasked(Value cotangent, int depth = 0) {
  constexpr int kMaxDepth = 64;
  auto map = cotangent.getDefiningOp<hlo::MapOp>();
  if (!map || depth >= kMaxDepth) return false;
  if (map.getKind() == select) return ConstantOf(map.getOperand(1)) || ConstantOf(map.getOperand(2));
  if ((map.getKind() == mul || map.getKind() == div) && SplatBehind(map.getOperand(1)))
    return IsMasked(map.getOperand(0), depth + 1);
  // The later term first, since sums grow on the left.
  return llvm::is_contained({add, neg, convert, real, imag}, map.getKind()) &&
         llvm::all_of(llvm::reverse(map.getInputs()), [&](Value input) {
           return IsMasked(input, depth + (input == map.getOperand(0) ? 1 : kMaxDepth / 4));
         });
}

// The side that a select does not take may have no finite slope, where the select is there to avoid just that.
Term UnlessMasked(const Term& cotangent, Value factor, const Term& product) {
  return IsMasked(cotangent) && !SplatBehind(factor) ? Select((cotangent == 0) & IsNan(product), 0, product) : product;
}

}  // namespace

Term Times(const Term& cotangent, const Term& slope) { return UnlessMasked(cotangent, slope, cotangent * slope); }

FailureOr<Values> PushForward(Emitter& b, hlo::MapOp op, TangentOf tangent) {
  const Kind kind = op.getKind();
  const ValueRange inputs = op.getInputs();
  if (kind == select) return ApplyToTangents(b, op, tangent);
  const Term x(b, inputs[0]), result(b, op);
  if (kind == div) return Values{QuotientChange(x, {b, inputs[1]}, result, tangent)};
  Value sum;
  for (auto [number, input] : llvm::drop_begin(llvm::enumerate(inputs), kind == stand_in)) {
    if (!tangent(input)) continue;
    const Term d(b, tangent(input));
    const std::optional<Term> change =
        number == 2          ? d
        : inputs.size() == 1 ? UnaryChange(kind, d, x, result)
                             : BinaryChange(inputs.size() == 3 ? mul : kind, number == 0, d, x, {b, inputs[1]}, result);
    if (!change) return NoDerivative(op, hlo::stringifyKind(kind) + " by its first operand");
    sum = Plus(b, sum, *change);
  }
  return Values{sum};
}

bool PullBack(Emitter& b, hlo::MapOp op, Cotangents& cotangents) {
  const Term g(b, cotangents.Of(op)), x(b, op.getInputs().front()), y(b, op.getInputs().back());
  const auto give = [&](Value input, auto make) {
    if (cotangents.Wants(input)) cotangents.Add(b, input, make());
    return true;
  };
  const auto same = [&] { return g; };
  switch (op.getKind()) {
    case add:
      return give(x, same) && give(y, same);
    case sub:
      return give(x, same) && give(y, [&] { return -g; });
    case neg:
      return give(x, [&] { return -g; });
    case opaque:
    case stand_in:
      return give(y, same);
    case mul:
      return give(x, [&] { return Times(g, y); }) && give(y, [&] { return Times(g, x); });
    case div:
      return give(x, [&] { return UnlessMasked(g, y, g / y); }) &&
             give(y, [&] { return UnlessMasked(g, y, g / y * -Term(b, op)); });
    case select:
      return give(op.getInputs()[1], [&] { return Select(x, g, 0); }) && give(y, [&] { return Select(x, 0, g); });
    case convert:
    case real:
      return give(x, [&] { return g.To(x.element()); });
    case imag:
      return give(x, [&] { return Apply(complex, {0, -g}); });
    case complex:
      return give(x, [&] { return Unary(real, g); }) && give(y, [&] { return -Unary(imag, g); });
    default:
      return false;
  }
}

}  // namespace ferry::differentiate
