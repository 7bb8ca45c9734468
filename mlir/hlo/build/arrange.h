// Puts the dimensions of an array in the order that a library wants.

#ifndef FERRY_MLIR_HLO_BUILD_ARRANGE_H_
#define FERRY_MLIR_HLO_BUILD_ARRANGE_H_

#include "mlir/hlo/build/builder.h"

namespace ferry::hlo {

// An array, such as an operand of a dot, with a label for each dimension.
struct Factor {
  mlir::Value value;
  Dims labels;

  bool Has(int64_t label) const { return llvm::is_contained(labels, label); }
};

// The factor with `order` as its labels; the others have size 1, and are dropped. Dense, in `shape`.
mlir::Value Arrange(Builder& builder, const Factor& factor, llvm::ArrayRef<int64_t> order,
                    llvm::ArrayRef<int64_t> shape);

Dims DenseStrides(llvm::ArrayRef<int64_t> shape);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_HLO_BUILD_ARRANGE_H_
