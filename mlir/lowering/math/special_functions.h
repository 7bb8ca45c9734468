// The error, gamma and Bessel functions of chlo. Arguments are f32 or f64.

#ifndef FERRY_MLIR_LOWERING_MATH_SPECIAL_FUNCTIONS_H_
#define FERRY_MLIR_LOWERING_MATH_SPECIAL_FUNCTIONS_H_

#include "mlir/lowering/core/term.h"

namespace ferry::lowering {

Term Erfc(const Term& x);
Term ErfInv(const Term& x);
// The modified Bessel function I1, times exp(-|x|).
Term BesselI1e(const Term& x);

// These work in f64, and return an f64.
Term Lgamma(const Term& x);
Term Digamma(const Term& x);
Term Polygamma(const Term& n, const Term& x);
// Hurwitz's: the sum of (q + k)^-s over k = 0, 1, ...
Term Zeta(const Term& s, const Term& q);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_MATH_SPECIAL_FUNCTIONS_H_
