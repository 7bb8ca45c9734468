// A lowered region on scalars, such as a combiner or a comparator, which can be applied to whole arrays.

#ifndef FERRY_MLIR_LOWERING_CORE_SCALAR_FUNCTION_H_
#define FERRY_MLIR_LOWERING_CORE_SCALAR_FUNCTION_H_

#include <memory>

#include "mlir/lowering/core/emitter.h"

namespace ferry::lowering {

class ScalarFunction {
 public:
  // `body` is in no region, and computes `results`. Its ops that need no argument move to `emitter`'s insertion point.
  static ScalarFunction Create(Emitter& emitter, std::unique_ptr<mlir::Block> body, ValueRange results);

  // If so, the body holds only hlo.map ops of rank 0.
  bool is_elementwise() const { return IsElementwise(*body_); }
  mlir::Block& body() const { return *body_; }
  ValueRange arguments() const { return body_->getArguments(); }
  ValueRange results() const { return results_; }

  // Emits the function, element by element, on `inputs` of one shape.
  Values operator()(ValueRange inputs) const { return Evaluate(inputs, results_); }
  // The same for any values that the body makes or uses.
  Values Evaluate(ValueRange inputs, ValueRange wanted) const;

 private:
  ScalarFunction(Emitter& emitter, std::unique_ptr<mlir::Block> body, ValueRange results)
      : emitter_(&emitter), body_(std::move(body)), results_(results) {}

  Values EvaluateOnScalars(ValueRange inputs, ValueRange wanted) const;

  Emitter* emitter_;
  std::unique_ptr<mlir::Block> body_;
  Values results_;
};

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_CORE_SCALAR_FUNCTION_H_
