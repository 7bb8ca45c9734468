// Complex functions in terms of real ones. They avoid needless overflow and cancellation, and follow C's branch cuts.

#ifndef FERRY_MLIR_LOWERING_MATH_COMPLEX_MATH_H_
#define FERRY_MLIR_LOWERING_MATH_COMPLEX_MATH_H_

#include "mlir/lowering/core/term.h"

namespace ferry::lowering {

struct Complex {
  Term re;
  Term im;
};

// The parts of the result of an hlo.map, from those of its operands; none if `kind` has no complex form.
Values MapComplex(Emitter& b, Kind kind, ValueRange parts, Type result);

// A function of any float or complex type, from its form for f32 and f64 and its form below.
Term ApplyToAny(Term (*real)(const Term&), Complex (*complex)(const Complex&), const Term& x);

// These take parts of f64. Callers widen f32 parts, which makes those results all but exact.
Complex Asin(const Complex& z);
Complex Acos(const Complex& z);
Complex Atan(const Complex& z);
Complex Sinh(const Complex& z);
Complex Cosh(const Complex& z);
Complex Asinh(const Complex& z);
Complex Acosh(const Complex& z);
Complex Atanh(const Complex& z);
Complex Square(const Complex& z);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_MATH_COMPLEX_MATH_H_
