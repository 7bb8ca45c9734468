// Builds hlo ops, working out their result types.

#ifndef FERRY_MLIR_HLO_BUILD_BUILDER_H_
#define FERRY_MLIR_HLO_BUILD_BUILDER_H_

#include <mlir/IR/Builders.h>

#include "mlir/hlo/ir/ops.h"

namespace ferry::hlo {

// Inserts at `builder`'s insertion point, and gives every op one location.
class Builder {
 public:
  Builder(mlir::OpBuilder& builder, mlir::Location location) : builder_(builder), location_(location) {}

  template <typename Op, typename... Args>
  Op Create(Args&&... args) {
    return Op::create(builder_, location_, std::forward<Args>(args)...);
  }
  mlir::OpBuilder& op_builder() { return builder_; }
  mlir::Location location() const { return location_; }

  mlir::Value Constant(mlir::DenseElementsAttr value);
  // For every kind whose result type follows from its operands: all but convert and bitcast.
  mlir::Value Map(Kind kind, mlir::ValueRange inputs);
  mlir::Value Convert(mlir::Value input, mlir::Type element);
  mlir::Value Bitcast(mlir::Value input, mlir::Type element);

  // An op that would change nothing is left out.
  mlir::Value View(mlir::Value input, llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> dims,
                   llvm::ArrayRef<int64_t> steps, llvm::ArrayRef<int64_t> offsets);
  // Input dimension d becomes result dimension `placement[d]`, and is stretched if its size is 1.
  mlir::Value Broadcast(mlir::Value input, llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> placement);
  // Result dimension r is input dimension `order[r]`.
  mlir::Value Transpose(mlir::Value input, llvm::ArrayRef<int64_t> order);
  mlir::Value Slice(mlir::Value input, int64_t dim, int64_t start, int64_t size);
  mlir::Value Reshape(mlir::Value input, llvm::ArrayRef<int64_t> shape);

 private:
  mlir::OpBuilder& builder_;
  mlir::Location location_;
};

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_HLO_BUILD_BUILDER_H_
