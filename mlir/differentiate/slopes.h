// A long elementwise formula in one value gets its slopes in forward mode, beside the formula itself. Its reverse is
// then one product, and needs none of its intermediate values.

#ifndef FERRY_MLIR_DIFFERENTIATE_SLOPES_H_
#define FERRY_MLIR_DIFFERENTIATE_SLOPES_H_

#include "mlir/differentiate/activity.h"

namespace ferry::differentiate {

struct Slope {
  Value source, value;
  // Where it is false, selects cut every path from the source, and the slope is zero whatever `value` holds. If null,
  // they never do.
  Value reaches;

  // The source's share of the cotangent.
  Value Scale(const Term& cotangent) const;
};

// For each value of such a formula.
FailureOr<llvm::DenseMap<Value, Slope>> FindSlopes(ArrayRef<Operation*> ops, const ValueSet& active);

}  // namespace ferry::differentiate

#endif  // FERRY_MLIR_DIFFERENTIATE_SLOPES_H_
