// Integer arithmetic that wraps and never traps. In a register, an integer is extended according to its sign.

#ifndef FERRY_COMPILER_SCALAR_INTEGER_H_
#define FERRY_COMPILER_SCALAR_INTEGER_H_

#include <llvm/ADT/ArrayRef.h>

#include "compiler/kernel/expr.h"
#include "mlir/hlo/ir/ops.h"

namespace ferry::scalar {

struct IntegerFormat {
  int bits;
  bool is_signed;
};

// The integer of `format` that has the low bits of `value`.
kernel::Expr Wrap(kernel::Expr value, IntegerFormat format);
// To another width or to a float.
kernel::Expr Extend(kernel::Expr value, IntegerFormat format, kernel::Type type);
// An f32 or f64 that rounds to any float narrower than f32 as `value` does.
kernel::Expr ToOddFloat(kernel::Expr value, IntegerFormat format);
// Truncates and saturates an f32 or f64; NaN gives 0.
kernel::Expr FloatToInteger(kernel::Expr value, IntegerFormat format);
kernel::Expr MapInteger(hlo::Kind kind, llvm::ArrayRef<kernel::Expr> operands, IntegerFormat format);

// The exact value of a quotient or a remainder of 64-bit integers, for vector units that convert them to f64.
kernel::Expr DivideAsFloats(kernel::Expr division);

}  // namespace ferry::scalar

#endif  // FERRY_COMPILER_SCALAR_INTEGER_H_
