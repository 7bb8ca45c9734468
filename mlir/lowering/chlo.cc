// Rules for the chlo ops.

#include "mlir/chlo/ops.h"
#include "mlir/lowering/complex_math.h"
#include "mlir/lowering/real_math.h"
#include "mlir/lowering/rules.h"
#include "mlir/lowering/sort.h"
#include "mlir/lowering/special_functions.h"

namespace ferry::lowering {
namespace {

struct UnaryFunction {
  llvm::StringLiteral name;
  Term (*real)(const Term&);
  Complex (*complex)(const Complex&) = nullptr;
};

constexpr UnaryFunction kUnaryFunctions[] = {
    {"chlo.acos", Acos, Acos},    {"chlo.acosh", Acosh, Acosh},   {"chlo.asin", Asin, Asin},
    {"chlo.asinh", Asinh, Asinh}, {"chlo.atan", Atan, Atan},      {"chlo.atanh", Atanh, Atanh},
    {"chlo.cosh", Cosh, Cosh},    {"chlo.sinh", Sinh, Sinh},      {"chlo.square", Square, Square},
    {"chlo.digamma", Digamma},    {"chlo.bessel_i1e", BesselI1e}, {"chlo.erfc", Erfc},
    {"chlo.erf_inv", ErfInv},     {"chlo.lgamma", Lgamma},
};

Value ApplyUnary(Emitter& b, const UnaryFunction& function, const Term& x) {
  if (!IsComplex(x.element())) return function.real(Widen(x)).To(x.element());
  const Complex z = function.complex({Apply(Kind::real, {x}).To(b.F64()), Apply(Kind::imag, {x}).To(b.F64())});
  return Apply(Kind::complex, {z.re, z.im}).To(x.element());
}

Value LowerPolygamma(Legalizer& b, chlo::PolygammaOp op) {
  return Polygamma(b.GetTerm(op.getN()), b.GetTerm(op.getX())).To(b.ResultElement());
}

Value LowerZeta(Legalizer& b, chlo::ZetaOp op) {
  return Zeta(b.GetTerm(op.getX()), b.GetTerm(op.getQ())).To(b.ResultElement());
}

// Neighbouring floats of one sign have neighbouring bits.
Value LowerNextAfter(Legalizer& b, chlo::NextAfterOp op) {
  const Term from = b.GetTerm(op.getX()), to = b.GetTerm(op.getY());
  const Term bits = from.Bitcast(b.Int(from.width())), to_bits = to.Bitcast(bits.element());
  const Term away = (from < to) == (from > 0);
  const Term next = Select(from == 0, (to_bits & llvm::minIntN(from.width())) | 1, Select(away, bits + 1, bits - 1));
  return Select(IsNan(from), from, Select(IsNan(to) | (from == to), to, next.Bitcast(from.element())));
}

Value LowerMulhi(Legalizer& b, chlo::MulhiOp op) {
  const Term x = b.GetTerm(op.getLhs()), y = b.GetTerm(op.getRhs());
  if (x.width() < 64) {
    const Type wide = b.Int(x.width() < 32 ? 32 : 64);
    return ((x.To(wide) * y.To(wide)) >> x.width()).To(x.element());
  }
  constexpr int64_t kLow = 0xffffffff;
  const Term middle = (x >> 32) * (y & kLow) + (((x & kLow) * (y & kLow)) >> 32);
  const Term carry = ((x & kLow) * (y >> 32) + (middle & kLow)) >> 32;
  const Term high = (x >> 32) * (y >> 32) + (middle >> 32) + carry;
  return x.element().isUnsignedInteger() ? high : high - Select(x < 0, y, 0) - Select(y < 0, x, 0);
}

Lowered LowerTopK(Legalizer& b, chlo::TopKOp op) { return TopK(b, b.Get(op.getOperand()), op.getK()); }

}  // namespace

void AddChloRules(RuleTable& rules) {
  for (const UnaryFunction& function : kUnaryFunctions) {
    rules.Add(function.name, [&function](Legalizer& b, Operation* op) {
      return Values{ApplyUnary(b, function, b.GetTerm(op->getOperand(0)))};
    });
  }
  rules.Add("chlo.conj", [](Legalizer& b, Operation* op) { return Values{Conjugate(b.GetTerm(op->getOperand(0)))}; });
  rules.Add(LowerPolygamma);
  rules.Add(LowerZeta);
  rules.Add(LowerNextAfter);
  rules.Add(LowerMulhi);
  rules.Add(LowerTopK);
}

}  // namespace ferry::lowering
