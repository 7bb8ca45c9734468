// Math functions of f32 and f64 as branch-free expressions. docs/numerics.md gives their accuracy.

#ifndef FERRY_COMPILER_SCALAR_FUNCTIONS_H_
#define FERRY_COMPILER_SCALAR_FUNCTIONS_H_

#include <optional>
#include <string_view>

#include "compiler/scalar/real.h"

namespace ferry::scalar {

// exponential.cc
Expr Exp(Expr x);
Expr Exp2(Expr x);
Expr Expm1(Expr x);
Expr Logistic(Expr x);
Expr Tanh(Expr x);
Expr Erf(Expr x);
// The exp of an f64, as precise as an f32 needs.
Expr RoughExp(Expr x);
// Exact where the result can be represented.
Expr PreciseExp(Pair x);

// logarithm.cc
Expr Log(Expr x);
Expr Log2(Expr x);
Expr Log1p(Expr x);
Expr Cbrt(Expr x);
Expr Pow(Expr x, Expr y);

// periodic.cc
Expr Sin(Expr x);
Expr Cos(Expr x);
Expr Tan(Expr x);
Expr Atan2(Expr y, Expr x);
Expr Rem(Expr x, Expr y);
// What the slow path `symbol` gives, as an expression; or null if only libm has it.
Expr InPlaceOfLibm(std::string_view symbol, Expr x);

// Where the condition holds, the value has the bits of the function whose slow path is `symbol`, and is ready sooner.
struct Shortcut {
  Expr condition, value;
};
std::optional<Shortcut> ShortcutOf(std::string_view symbol, Expr x);

// ln 2 as a sum of two constants of `like`'s type. The first has enough trailing zeros that its product with any
// exponent is exact.
inline double Ln2High(Expr like) { return ByType(like, 0x1.62e4p-1, 0x1.62e42fefa38p-1); }
inline double Ln2Low(Expr like) { return ByType(like, 0x1.7f7d1cp-20, 0x1.ef35793c7673p-45); }

}  // namespace ferry::scalar

#endif  // FERRY_COMPILER_SCALAR_FUNCTIONS_H_
