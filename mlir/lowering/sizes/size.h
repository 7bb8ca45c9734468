// Integers that are known only at run time, as polynomials with known ranges. Sizes that are equal for every input are
// mostly equal as polynomials, which is how a reshape is seen to undo another.

#ifndef FERRY_MLIR_LOWERING_SIZES_SIZE_H_
#define FERRY_MLIR_LOWERING_SIZES_SIZE_H_

#include <map>
#include <optional>
#include <vector>

#include "mlir/lowering/core/term.h"

namespace ferry::lowering {

// A polynomial in the atoms of a Sizes.
class Size {
 public:
  Size(int64_t constant = 0);  // NOLINT(google-explicit-constructor)

  std::optional<int64_t> constant() const;
  // The quotient, if nothing is left over.
  std::optional<Size> Over(const Size& divisor) const;

  friend Size operator+(Size a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b) { return a + b * -1; }
  bool operator==(const Size&) const = default;
  bool operator<(const Size& other) const { return terms_ < other.terms_; }

 private:
  friend class Sizes;
  using Atoms = std::vector<int>;  // descending, so that the last term leads in a division

  void Add(const Atoms& atoms, int64_t coefficient);

  std::map<Atoms, int64_t> terms_;
};

struct Range {
  double min, max;
};

class Sizes {
 public:
  // Element `position` of `integers`, which is a parameter.
  Size Declare(Value integers, int64_t position, Range range);

  // The element at a row-major position of an hlo value of integers or booleans.
  Size Of(Value integers, int64_t position = 0);
  std::vector<Size> AllOf(Value integers);
  // Any of div, rem, max, min, sign, eq, ne, lt, le, bit_and, bit_or and select; a boolean is 0 or 1.
  Size Apply(Kind kind, const std::vector<Size>& operands);
  Size Clamp(const Size& size, const Size& max) { return Apply(Kind::max, {Apply(Kind::min, {size, max}), 0}); }

  Range RangeOf(const Size& size) const;
  int64_t BoundOf(const Size& size) const;

  // Whether code in `block` can compute it.
  bool IsKnownIn(const Size& size, mlir::Block* block) const;
  // Computes it, as a rank-0 i64.
  Term Emit(Emitter& b, const Size& size) const;

 private:
  struct Atom {
    Kind kind;  // opaque for an element of `source`
    std::vector<Size> operands;
    Value source;
    int64_t position;
    Range range;
  };

  Size Intern(Atom atom);
  Size Compute(Value integers, int64_t position);
  std::optional<Size> OfMap(hlo::MapOp map, int64_t position);
  std::optional<Size> Decide(Kind kind, const std::vector<Size>& operands) const;
  Term EmitAtom(Emitter& b, int number, std::map<int, Value>& emitted) const;
  Term Emit(Emitter& b, const Size& size, std::map<int, Value>& emitted) const;

  std::vector<Atom> atoms_;
  std::map<std::tuple<Kind, std::vector<Size>, const void*, int64_t>, int> numbers_;
  llvm::DenseMap<std::pair<Value, int64_t>, Size> known_;
  int depth_ = 0;  // of the search through a value's operands
};

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_SIZES_SIZE_H_
