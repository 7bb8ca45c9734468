// A part of an array that a number decides at run time, such as its first n columns.

#ifndef FERRY_MLIR_HLO_ANALYSIS_LIMIT_H_
#define FERRY_MLIR_HLO_ANALYSIS_LIMIT_H_

#include "mlir/hlo/ir/ops.h"

namespace ferry::hlo {

// The elements for which `sum(weight * (offset / stride % extent)) < scale * size + shift`, where the offset is
// row-major. A reshape thus changes nothing. Leaving a digit out only takes in more elements.
struct Limit {
  struct Digit {
    int64_t stride, extent, weight;
    bool operator==(const Digit&) const = default;
  };
  // A digit of one dimension's index.
  struct Term {
    int64_t dim;
    Digit digit;
  };

  // Nothing if no digit is left.
  std::optional<Limit> With(llvm::ArrayRef<Term> terms, llvm::ArrayRef<int64_t> shape) const;
  // Without the digits that straddle dimensions unevenly.
  llvm::SmallVector<Term> TermsIn(llvm::ArrayRef<int64_t> shape) const;
  // Whether the two differ only in their shifts.
  bool IsLike(const Limit& other) const { return digits == other.digits && size == other.size && scale == other.scale; }
  // How many values the sum takes.
  int64_t Span() const;

  // As hlo.fusion holds it: the number of the operand that is the size, the scale, the shift, and then the digits.
  mlir::Attribute ToAttribute(mlir::ValueRange operands) const;
  static Limit From(mlir::Attribute attribute, mlir::ValueRange operands);

  llvm::SmallVector<Digit, 2> digits;  // by descending stride
  mlir::Value size;                    // a signed integer of rank 0
  int64_t scale = 1, shift = 0;
};

// The elements that are within all of them.
using Limits = llvm::SmallVector<Limit, 2>;

// Takes in the elements of both.
Limits Join(const Limits& a, const Limits& b);
// Whether all that is within `limits` is known to be within `limit`.
bool Implies(const Limits& limits, const Limit& limit);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_HLO_ANALYSIS_LIMIT_H_
