// Recognizes the masks that keep the first n places of a dimension, for an n that is known at run time.

#ifndef FERRY_MLIR_FUSION_MASKS_H_
#define FERRY_MLIR_FUSION_MASKS_H_

#include "mlir/hlo/analysis/limit.h"

namespace ferry::hlo {

class Masks {
 public:
  // A mask has the value that is asked about only within `limits`; and if `is_exact`, everywhere within them.
  struct Shape {
    Limits limits;
    bool is_exact = false;
  };
  // An array is `fill` everywhere outside `limits`.
  struct Filled {
    Limits limits;
    llvm::APInt fill = llvm::APInt(1, 0);
  };

  // Those of fewer places are not recognized.
  explicit Masks(int64_t min_span) : min_span_(min_span) {}

  Shape ShapeOf(mlir::Value mask, bool value);
  Filled FillOf(mlir::Value array);

 private:
  Shape Compute(mlir::Value mask, bool value);
  Shape OfComparison(MapOp comparison, bool value) const;

  const int64_t min_span_;
  llvm::DenseMap<std::pair<mlir::Value, int>, Shape> shapes_;
  int depth_ = 0;
};

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_FUSION_MASKS_H_
