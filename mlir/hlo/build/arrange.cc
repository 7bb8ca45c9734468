#include "mlir/hlo/build/arrange.h"

namespace ferry::hlo {

mlir::Value Arrange(Builder& builder, const Factor& factor, llvm::ArrayRef<int64_t> order,
                    llvm::ArrayRef<int64_t> shape) {
  Dims dims;
  for (int64_t label : order) dims.push_back(llvm::find(factor.labels, label) - factor.labels.begin());
  for (auto [dim, label] : llvm::enumerate(factor.labels)) {
    if (!llvm::is_contained(order, label)) dims.push_back(static_cast<int64_t>(dim));
  }
  return builder.Reshape(builder.Transpose(factor.value, dims), shape);
}

Dims DenseStrides(llvm::ArrayRef<int64_t> shape) {
  Dims strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim-- > 1;) strides[dim - 1] = strides[dim] * shape[dim];
  return strides;
}

}  // namespace ferry::hlo
