// The vocabulary in which the math functions are written: f32 and f64 expressions mixed with literals.

#ifndef FERRY_COMPILER_SCALAR_REAL_H_
#define FERRY_COMPILER_SCALAR_REAL_H_

#include <cstdint>
#include <initializer_list>
#include <limits>

#include <llvm/ADT/ArrayRef.h>

#include "compiler/kernel/expr.h"

namespace ferry::scalar {

using kernel::Expr;
using kernel::Op;
using kernel::Type;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// An expression, or a literal that takes the type of the expressions beside it.
class Operand {
 public:
  Operand(Expr expr) : expr_(expr) {}             // NOLINT(google-explicit-constructor)
  Operand(double literal) : literal_(literal) {}  // NOLINT(google-explicit-constructor)

  Expr expr() const { return expr_; }
  Expr Like(Expr other) const { return expr_ ? expr_ : kernel::ConstantLike(other, literal_); }

 private:
  Expr expr_;
  double literal_ = 0;
};

// At least one operand is an expression.
Expr Compute(Op op, llvm::ArrayRef<Operand> operands);

inline Expr operator+(Operand a, Operand b) { return Compute(Op::kAdd, {a, b}); }
inline Expr operator-(Operand a, Operand b) { return Compute(Op::kSub, {a, b}); }
inline Expr operator*(Operand a, Operand b) { return Compute(Op::kMul, {a, b}); }
inline Expr operator/(Operand a, Operand b) { return Compute(Op::kDiv, {a, b}); }
inline Expr operator-(Expr a) { return Compute(Op::kNeg, {a}); }
inline Expr Eq(Operand a, Operand b) { return Compute(Op::kEq, {a, b}); }
inline Expr Ne(Operand a, Operand b) { return Compute(Op::kNe, {a, b}); }
inline Expr Lt(Operand a, Operand b) { return Compute(Op::kLt, {a, b}); }
inline Expr Le(Operand a, Operand b) { return Compute(Op::kLe, {a, b}); }
inline Expr IsNan(Expr x) { return Ne(x, x); }
inline Expr Abs(Expr x) { return Compute(Op::kAbs, {x}); }
inline Expr Sqrt(Expr x) { return Compute(Op::kSqrt, {x}); }
inline Expr Trunc(Expr x) { return Compute(Op::kTrunc, {x}); }
inline Expr CopySign(Operand size, Expr sign) { return Compute(Op::kCopySign, {size, sign}); }
// Fma is for steps that rely on the exact product; MulAdd is for the rest.
inline Expr Fma(Operand a, Operand b, Operand c) { return Compute(Op::kFma, {a, b, c}); }
inline Expr MulAdd(Operand a, Operand b, Operand c) { return Compute(Op::kMulAdd, {a, b, c}); }

inline Expr Select(Expr condition, Operand a, Operand b) {
  const Expr like = a.expr() ? a.expr() : b.expr();
  return kernel::Select(condition, a.Like(like), b.Like(like));
}

// These keep a NaN. Each is one instruction on x86, which kMin and kMax are not.
inline Expr AtLeast(Expr x, double low) { return Select(Lt(x, low), low, x); }
inline Expr AtMost(Expr x, double high) { return Select(Lt(high, x), high, x); }
inline Expr Clamp(Expr x, double low, double high) { return AtMost(AtLeast(x, low), high); }

inline Expr ConvertS(Expr x, Type type) { return x->type == type ? x : x->builder->Cast(Op::kConvertS, x, type); }
inline Expr ConvertU(Expr x, Type type) { return x->type == type ? x : x->builder->Cast(Op::kConvertU, x, type); }
inline Expr Bitcast(Expr x, Type type) { return x->type == type ? x : x->builder->Cast(Op::kBitcast, x, type); }
inline Expr Bits(Expr x) { return Bitcast(x, kernel::IntegerOfBits(kernel::BitsOf(x->type))); }

inline Expr IntLike(Expr like, int64_t value) { return like->builder->Int(like->type, value); }
inline Expr Shl(Expr x, int count) { return Compute(Op::kShl, {x, IntLike(x, count)}); }
inline Expr ShrU(Expr x, int count) { return Compute(Op::kShrU, {x, IntLike(x, count)}); }
inline Expr ShrS(Expr x, int count) { return Compute(Op::kShrS, {x, IntLike(x, count)}); }
inline Expr Mask(Expr x, int64_t mask) { return x & IntLike(x, mask); }

inline bool IsF32(Expr x) { return x->type == Type::kF32; }
inline double ByType(Expr x, double f32, double f64) { return IsF32(x) ? f32 : f64; }
inline int FractionBits(Expr x) { return IsF32(x) ? 23 : 52; }
inline int ExponentBias(Expr x) { return IsF32(x) ? 127 : 1023; }

// A small number rounded to an integer.
struct Rounded {
  Expr value;
  Expr bits;  // an integer whose low bits are those of `value + offset`
};
Rounded RoundProduct(Expr x, double factor, int offset = 0);

// x * 2^n for an integral n of at most 252 (f32) or 2044 (f64) in size. An x near 1 is rounded once.
inline Expr Scale(Operand x, Expr n) { return Compute(Op::kScale, {x, n}); }

// A number with twice the type's precision.
struct Pair {
  Expr high, low;
};
// Exact if `large` is a multiple of `small`'s last place, as it is when it is the larger.
Pair ExactSum(Expr large, Expr small);
Pair ExactProduct(Expr a, Operand b);

// Coefficients, from the constant term up, for each precision.
struct Polynomial {
  std::initializer_list<double> f32, f64;

  llvm::ArrayRef<double> For(Expr x) const { return IsF32(x) ? f32 : f64; }
};

// In the fewest ops, unless that would make a long chain.
Expr Evaluate(llvm::ArrayRef<double> coefficients, Expr x);
inline Expr Evaluate(const Polynomial& polynomial, Expr x) { return Evaluate(polynomial.For(x), x); }
// In the shortest chain of dependent ops, by Estrin's scheme.
Expr EvaluateInParallel(llvm::ArrayRef<double> coefficients, Expr x);

}  // namespace ferry::scalar

#endif  // FERRY_COMPILER_SCALAR_REAL_H_
