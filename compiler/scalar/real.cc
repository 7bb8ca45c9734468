#include "compiler/scalar/real.h"

#include <cmath>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

namespace ferry::scalar {
namespace {

constexpr size_t kLongestHornerChain = 9;

}  // namespace

Expr Compute(Op op, llvm::ArrayRef<Operand> operands) {
  const Expr like = llvm::find_if(operands, [](Operand operand) { return operand.expr().node(); })->expr();
  llvm::SmallVector<Expr, 3> exprs;
  for (Operand operand : operands) exprs.push_back(operand.Like(like));
  return kernel::Apply(op, exprs);
}

Rounded RoundProduct(Expr x, double factor, int offset) {
  // Adding this to a small number leaves no fraction, and the integer in the low bits.
  const double shift = std::ldexp(1.5, FractionBits(x)) + offset;
  const Expr shifted = MulAdd(x, factor, shift);
  return {shifted - shift, Bits(shifted)};
}

Pair ExactSum(Expr large, Expr small) {
  const Expr sum = large + small;
  return {sum, (large - sum) + small};
}

Pair ExactProduct(Expr a, Operand b) {
  const Expr product = a * b;
  return {product, Fma(a, b, -product)};
}

Expr Evaluate(llvm::ArrayRef<double> coefficients, Expr x) {
  if (coefficients.size() == 1) return kernel::ConstantLike(x, coefficients[0]);
  // The low terms decide the rounding error, so they take Horner's rule in any case.
  if (coefficients.size() > kLongestHornerChain) {
    return MulAdd(MulAdd(EvaluateInParallel(coefficients.drop_front(2), x), x, coefficients[1]), x, coefficients[0]);
  }
  return MulAdd(Evaluate(coefficients.drop_front(), x), x, coefficients[0]);
}

Expr EvaluateInParallel(llvm::ArrayRef<double> coefficients, Expr x) {
  llvm::SmallVector<Expr> terms;
  for (double coefficient : coefficients) terms.push_back(kernel::ConstantLike(x, coefficient));
  for (Expr power = x; terms.size() > 1; power = power * power) {
    for (size_t i = 0; i < terms.size(); i += 2) {
      terms[i / 2] = i + 1 < terms.size() ? MulAdd(terms[i + 1], power, terms[i]) : terms[i];
    }
    terms.truncate((terms.size() + 1) / 2);
  }
  return terms[0];
}

}  // namespace ferry::scalar
