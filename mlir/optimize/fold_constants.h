// Replaces ops on constants by their values, within a budget: what it leaves costs a kernel, never minutes of
// compiling.

#ifndef FERRY_MLIR_OPTIMIZE_FOLD_CONSTANTS_H_
#define FERRY_MLIR_OPTIMIZE_FOLD_CONSTANTS_H_

#include "mlir/hlo/build/builder.h"

namespace ferry::hlo {

class ConstantFolder {
 public:
  // The constant that `op` computes, or null.
  mlir::Value Fold(mlir::Operation* op, Builder& builder);

 private:
  bool Afford(mlir::Operation* op);

  int64_t budget_ = 1 << 16;  // in elements
};

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_OPTIMIZE_FOLD_CONSTANTS_H_
