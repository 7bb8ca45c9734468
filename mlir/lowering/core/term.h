// Elementwise formulas in C++ notation: each operator on a Term emits one hlo.map.

#ifndef FERRY_MLIR_LOWERING_CORE_TERM_H_
#define FERRY_MLIR_LOWERING_CORE_TERM_H_

#include <concepts>
#include <initializer_list>
#include <limits>
#include <variant>

#include "mlir/lowering/core/emitter.h"

namespace ferry::lowering {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// A tensor, or a number that takes the shape and type of the tensor that it meets.
class Term {
 public:
  Term(Emitter& emitter, Value value) : emitter_(&emitter), value_(value) {}
  // NOLINTBEGIN(google-explicit-constructor)
  Term(double number) : number_(number) {}
  Term(std::integral auto number) : number_(static_cast<int64_t>(number)) {}
  operator Value() const { return value_; }
  // NOLINTEND(google-explicit-constructor)

  // The rest is for tensors only.
  Emitter& emitter() const { return *emitter_; }
  Type element() const { return ElementTypeOf(value_); }
  unsigned width() const { return element().getIntOrFloatBitWidth(); }
  Term To(Type element) const { return {*emitter_, emitter_->Convert(value_, element)}; }
  Term Bitcast(Type element) const { return {*emitter_, emitter_->Bitcast(value_, element)}; }
  // `other` as a tensor: a number gets this one's shape and type.
  Term Like(const Term& other) const;

  // At least one operand is a tensor, not counting the condition of a select.
  friend Term Apply(Kind kind, std::initializer_list<Term> operands);

 private:
  Emitter* emitter_ = nullptr;
  Value value_;
  std::variant<double, int64_t> number_;
};

Term Apply(Kind kind, std::initializer_list<Term> operands);

inline Term operator-(const Term& a) { return Apply(Kind::neg, {a}); }
inline Term operator~(const Term& a) { return Apply(Kind::bit_not, {a}); }
inline Term operator+(const Term& a, const Term& b) { return Apply(Kind::add, {a, b}); }
inline Term operator-(const Term& a, const Term& b) { return Apply(Kind::sub, {a, b}); }
inline Term operator*(const Term& a, const Term& b) { return Apply(Kind::mul, {a, b}); }
inline Term operator/(const Term& a, const Term& b) { return Apply(Kind::div, {a, b}); }
inline Term operator%(const Term& a, const Term& b) { return Apply(Kind::rem, {a, b}); }
inline Term operator&(const Term& a, const Term& b) { return Apply(Kind::bit_and, {a, b}); }
inline Term operator|(const Term& a, const Term& b) { return Apply(Kind::bit_or, {a, b}); }
inline Term operator^(const Term& a, const Term& b) { return Apply(Kind::bit_xor, {a, b}); }
inline Term operator<<(const Term& a, const Term& b) { return Apply(Kind::shl, {a, b}); }
inline Term operator>>(const Term& a, const Term& b) { return Apply(Kind::shr_logical, {a, b}); }
inline Term operator==(const Term& a, const Term& b) { return Apply(Kind::eq, {a, b}); }
inline Term operator!=(const Term& a, const Term& b) { return Apply(Kind::ne, {a, b}); }
inline Term operator<(const Term& a, const Term& b) { return Apply(Kind::lt, {a, b}); }
inline Term operator<=(const Term& a, const Term& b) { return Apply(Kind::le, {a, b}); }
inline Term operator>(const Term& a, const Term& b) { return b < a; }
inline Term operator>=(const Term& a, const Term& b) { return b <= a; }

inline Term Abs(const Term& a) { return Apply(Kind::abs, {a}); }
inline Term Floor(const Term& a) { return Apply(Kind::floor, {a}); }
inline Term Round(const Term& a) { return Apply(Kind::round_even, {a}); }
inline Term Sqrt(const Term& a) { return Apply(Kind::sqrt, {a}); }
inline Term Exp(const Term& a) { return Apply(Kind::exp, {a}); }
inline Term Exp2(const Term& a) { return Apply(Kind::exp2, {a}); }
inline Term Expm1(const Term& a) { return Apply(Kind::expm1, {a}); }
inline Term Log(const Term& a) { return Apply(Kind::log, {a}); }
inline Term Log1p(const Term& a) { return Apply(Kind::log1p, {a}); }
inline Term Sin(const Term& a) { return Apply(Kind::sin, {a}); }
inline Term Cos(const Term& a) { return Apply(Kind::cos, {a}); }
inline Term Tan(const Term& a) { return Apply(Kind::tan, {a}); }
inline Term Max(const Term& a, const Term& b) { return Apply(Kind::max, {a, b}); }
inline Term Min(const Term& a, const Term& b) { return Apply(Kind::min, {a, b}); }
inline Term Pow(const Term& a, const Term& b) { return Apply(Kind::pow, {a, b}); }
inline Term Atan2(const Term& y, const Term& x) { return Apply(Kind::atan2, {y, x}); }
inline Term Select(const Term& condition, const Term& a, const Term& b) {
  return Apply(Kind::select, {condition, a, b});
}

// `value`, with the derivative of `model`.
inline Term StandIn(const Term& value, const Term& model) { return Apply(Kind::stand_in, {value, model}); }

inline Term IsNan(const Term& a) { return Apply(Kind::ne, {a, a}); }
Term IsInf(const Term& a);
Term IsFinite(const Term& a);
// These two are for floats whose top bit is the sign.
Term SignBit(const Term& a);
Term CopySign(const Term& magnitude, const Term& sign);
// A signed integer that orders like the float `a` does in IEEE total order.
Term TotalOrderKey(const Term& a);
// A real number stays as it is.
Term Conjugate(const Term& a);
// Floats narrower than f32, also as parts of complex numbers, as f32; any other type as it is.
Term Widen(const Term& a);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_CORE_TERM_H_
