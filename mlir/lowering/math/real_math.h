// Real functions that hlo has no kind for, in terms of those that it has. Arguments are f32 or f64.

#ifndef FERRY_MLIR_LOWERING_MATH_REAL_MATH_H_
#define FERRY_MLIR_LOWERING_MATH_REAL_MATH_H_

#include "mlir/lowering/core/term.h"

namespace ferry::lowering {

// The leading bits of `x`, so few that their square is exact.
Term HighHalf(const Term& x);

Term Asin(const Term& x);
Term Acos(const Term& x);
Term Atan(const Term& x);
Term Sinh(const Term& x);
Term Cosh(const Term& x);
Term Asinh(const Term& x);
Term Acosh(const Term& x);
Term Atanh(const Term& x);
inline Term Square(const Term& x) { return x * x; }

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_MATH_REAL_MATH_H_
