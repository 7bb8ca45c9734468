// Evaluates the small hlo values that depend on constants alone: shapes, and the conditions on them.

#ifndef FERRY_MLIR_LOWERING_CORE_KNOWN_VALUES_H_
#define FERRY_MLIR_LOWERING_CORE_KNOWN_VALUES_H_

#include <optional>

#include "mlir/lowering/core/emitter.h"

namespace ferry::lowering {

class KnownValues {
 public:
  // Null if `root` cannot be worked out.
  mlir::DenseElementsAttr Evaluate(Value root);
  // The elements of an integer tensor in row-major order, if they can be worked out.
  std::optional<Dims> Integers(Value value);
  // To be called before the ops in `block` are erased.
  void Forget(mlir::Block& block);

 private:
  llvm::DenseMap<Value, mlir::DenseElementsAttr> values_;  // null where unknown
};

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_CORE_KNOWN_VALUES_H_
