// Floats narrower than f32, which live in registers as the f32 of the same value.

#ifndef FERRY_COMPILER_SCALAR_NARROW_FLOAT_H_
#define FERRY_COMPILER_SCALAR_NARROW_FLOAT_H_

#include <llvm/ADT/APFloat.h>

#include "compiler/kernel/expr.h"

namespace ferry::scalar {

// From the type's bits, in the low end of an i8 or i16, to an f32.
kernel::Expr Unpack(kernel::Expr bits, const llvm::fltSemantics& semantics);
// The reverse, for an f32 that the type can represent.
kernel::Expr Pack(kernel::Expr value, const llvm::fltSemantics& semantics);
// The type's nearest value to an f32 or f64, as an f32. Overflow gives inf, else NaN, else the largest value.
kernel::Expr RoundToNarrow(kernel::Expr value, const llvm::fltSemantics& semantics);

// From f16 to f32 or back, for a processor that has no instruction for it.
kernel::Expr ConvertF16ByArithmetic(kernel::Expr value);

// `a * b + c` of f32 values as an f64 that is rounded to odd, so that RoundToNarrow rounds the exact result.
kernel::Expr OddFma(kernel::Expr a, kernel::Expr b, kernel::Expr c);

}  // namespace ferry::scalar

#endif  // FERRY_COMPILER_SCALAR_NARROW_FLOAT_H_
