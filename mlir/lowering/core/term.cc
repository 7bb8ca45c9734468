#include "mlir/lowering/core/term.h"

namespace ferry::lowering {
namespace {

Term BitsOf(const Term& a) { return a.Bitcast(a.emitter().Int(a.width())); }

}  // namespace

Term Term::Like(const Term& other) const {
  if (other.value_) return other;
  if (const double* real = std::get_if<double>(&other.number_)) {
    return {*emitter_, emitter_->Full(ShapeOf(value_), element(), *real)};
  }
  return {*emitter_, emitter_->FullInt(ShapeOf(value_), element(), *std::get_if<int64_t>(&other.number_))};
}

Term Apply(Kind kind, std::initializer_list<Term> operands) {
  const Term* model = operands.end() - 1;
  while (!model->value_) --model;
  llvm::SmallVector<Value, 3> inputs;
  for (const Term& operand : operands) inputs.push_back(model->Like(operand));
  return {model->emitter(), model->emitter().Map(kind, inputs)};
}

// Some narrow floats cannot hold the infinity to compare with.
Term IsInf(const Term& a) { return Abs(Widen(a)) == kInfinity; }
Term IsFinite(const Term& a) { return Abs(Widen(a)) < kInfinity; }

Term SignBit(const Term& a) { return BitsOf(a) < 0; }

Term CopySign(const Term& magnitude, const Term& sign) {
  const int64_t mask = llvm::minIntN(sign.width());
  return (BitsOf(Abs(sign.Like(magnitude))) | (BitsOf(sign) & mask)).Bitcast(sign.element());
}

Term TotalOrderKey(const Term& a) {
  // Below 16 bits, some formats have no sign or keep their NaN where -0 would be.
  const Term bits = BitsOf(a.width() < 16 ? Widen(a) : a);
  return Select(bits < 0, bits ^ llvm::maxIntN(bits.width()), bits);
}

Term Conjugate(const Term& a) {
  if (!IsComplex(a.element())) return a;
  return Apply(Kind::complex, {Apply(Kind::real, {a}), -Apply(Kind::imag, {a})});
}

Term Widen(const Term& a) {
  if (!IsNarrowFloat(PartType(a.element()))) return a;
  const Type part = a.emitter().F32();
  return a.To(IsComplex(a.element()) ? mlir::ComplexType::get(part) : part);
}

}  // namespace ferry::lowering
