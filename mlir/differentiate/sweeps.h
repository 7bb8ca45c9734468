// The two modes of differentiation, on a run of ops. A null tangent or cotangent is a zero that is never computed.
//
// Both may replace a loop or a branch among the ops with one that has more results. A complex cotangent is as in JAX:
// that of the real part, minus i times that of the imaginary part.

#ifndef FERRY_MLIR_DIFFERENTIATE_SWEEPS_H_
#define FERRY_MLIR_DIFFERENTIATE_SWEEPS_H_

#include "mlir/differentiate/activity.h"

namespace ferry::differentiate {

// For loops in reverse mode.
struct Limits {
  int64_t max_trips;  // or 0
  int64_t memory_bytes;
};

// Emits each op's tangents right after it, and returns those of `results`, which must be operands of some op.
FailureOr<Values> Forward(ArrayRef<Operation*> ops, ValueRange variables, ValueRange tangents, ValueRange results);

// The sums of cotangents so far, in a reverse sweep.
class Cotangents {
 public:
  explicit Cotangents(ValueSet active) : active_(std::move(active)) {}

  const ValueSet& active() const { return active_; }
  bool Wants(Value value) const { return active_.contains(value); }
  Value Of(Value value) const { return sums_.lookup(value); }
  Values OfAll(ValueRange values) const;
  void Add(Emitter& b, Value value, Value cotangent);
  // For a rule that has added to the sum itself.
  void Set(Value value, Value sum) { sums_[value] = sum; }

 private:
  ValueSet active_;
  llvm::DenseMap<Value, Value> sums_;
};

// Emits the reverse of `ops` at b's insertion point, and returns the cotangents of the distinct `variables`. Each is
// added to its entry of `sums`, if that has one.
FailureOr<Values> Reverse(Emitter& b, const Limits& limits, ArrayRef<Operation*> ops, ValueRange variables,
                          ValueRange results, ValueRange cotangents, ArrayRef<Value> sums = {});

// `derivative`, or zeros of the type of `like`.
Value OrZeros(Emitter& b, Value derivative, Value like);
Values OrZeros(Emitter& b, ValueRange derivatives, ValueRange like);

}  // namespace ferry::differentiate

#endif  // FERRY_MLIR_DIFFERENTIATE_SWEEPS_H_
