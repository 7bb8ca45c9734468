// Builds ops again for many values of their inputs at once, along a new first dimension.

#ifndef FERRY_MLIR_HLO_BUILD_BATCH_H_
#define FERRY_MLIR_HLO_BUILD_BATCH_H_

#include <mlir/IR/IRMapping.h>

#include "mlir/hlo/build/builder.h"

namespace ferry::hlo {

mlir::RankedTensorType BatchOf(mlir::RankedTensorType type, int64_t count);

// Whether Batch::Add takes the op, if the values that `is_shared` accepts are the same for the whole batch.
bool CanBatch(mlir::Operation* op, llvm::function_ref<bool(mlir::Value)> is_shared);

class Batch {
 public:
  Batch(Builder& builder, int64_t count) : builder_(builder), count_(count) {}

  void Set(mlir::Value value, mlir::Value batched) { batched_[value] = batched; }
  // An op whose inputs are all shared is only copied.
  void Add(mlir::Operation* op);
  // A value that has not been set or added is shared, and is repeated.
  mlir::Value Of(mlir::Value value);

 private:
  void Adjust(DotOp dot, DotOp batched);
  void Adjust(GatherOp gather, GatherOp batched);

  Builder& builder_;
  const int64_t count_;
  llvm::DenseMap<mlir::Value, mlir::Value> batched_;
  mlir::IRMapping shared_;
};

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_HLO_BUILD_BATCH_H_
