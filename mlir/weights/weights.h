// Finds the values that depend only on constants and bound weights, and the products with them.

#ifndef FERRY_MLIR_WEIGHTS_WEIGHTS_H_
#define FERRY_MLIR_WEIGHTS_WEIGHTS_H_

#include <mlir/IR/BuiltinOps.h>

#include "mlir/lowering/core/emitter.h"

namespace ferry::hlo {

// One operand of a dot, with the label of each of its dimensions.
struct Factor {
  // With the dimensions of these labels, in this order. A label that it lacks gives a dimension of 1, and those that
  // are left out have that size.
  mlir::Value ArrangedAs(llvm::ArrayRef<int64_t> wanted, Builder& builder) const;

  mlir::Value value;
  Dims labels;
};

// A dot of data with a weight that has one dimension of the result, the features.
struct Layer {
  // The result's labels but for the features, and the summed ones.
  Dims RowLabels() const;
  Dims SummedLabels() const;
  bool IsDepthwise() const { return llvm::is_contained(data.labels, feature); }

  DotOp dot;
  Factor data, weight;
  int64_t feature;
};

class Weights {
 public:
  explicit Weights(mlir::ModuleOp module);

  bool Contains(mlir::Value value) const { return values_.contains(value); }
  std::optional<Layer> AsLayer(DotOp dot) const;
  // Whether `op` gathers whole rows of a long constant matrix, as an embedding does.
  bool IsLookUp(mlir::Operation* op) const;

  // Moves `builder` to before the outermost op around it, and returns the weight's value there.
  mlir::Value Hoist(mlir::Value weight, mlir::OpBuilder& builder) const;

 private:
  llvm::DenseSet<mlir::Value> values_;
};

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_WEIGHTS_WEIGHTS_H_
