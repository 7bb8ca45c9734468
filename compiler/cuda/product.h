// What the rewrites of a dot into a matrix product and into a convolution share.

#ifndef FERRY_COMPILER_CUDA_PRODUCT_H_
#define FERRY_COMPILER_CUDA_PRODUCT_H_

#include <array>

#include "mlir/hlo/builder.h"
#include "proto/cuda.pb.h"

namespace ferry::cuda {

// An operand of a dot, with a label for each dimension.
struct Factor {
  mlir::Value value;
  hlo::Dims labels;

  bool Has(int64_t label) const { return llvm::is_contained(labels, label); }
};

// A dot with its operands in the narrowest type that holds them.
struct Product {
  hlo::DotOp dot;
  std::array<Factor, 2> factors;
  hlo::Dims sizes;  // of each label

  int64_t rank() const { return hlo::RankOf(dot->getResult(0)); }
  int64_t SizeOf(llvm::ArrayRef<int64_t> labels) const;
  proto::cuda::Precision precision() const;
};

// The factor with `order` as its labels; the others have size 1, and are dropped. Dense, in `shape`.
mlir::Value Arrange(hlo::Builder& builder, const Factor& factor, llvm::ArrayRef<int64_t> order,
                    llvm::ArrayRef<int64_t> shape);
// The converse, for the dot's result.
mlir::Value Restore(hlo::Builder& builder, mlir::Value arranged, const Product& product, llvm::ArrayRef<int64_t> order);

bool PadsWithZeros(hlo::PadOp pad);

// The conversion to the operands' narrower type that is the only use of the dot, or null.
hlo::MapOp NarrowingOf(const Product& product);

// `offset` counts elements from the start of the operand or result.
proto::cuda::Array DescribeArray(mlir::Type element, llvm::ArrayRef<int64_t> dims, llvm::ArrayRef<int64_t> strides,
                                 int64_t offset = 0);
hlo::Dims DenseStrides(llvm::ArrayRef<int64_t> shape);

inline constexpr char kCommandAttribute[] = "command";

// An op that holds `command`, as text.
mlir::Value CreateCall(hlo::Builder& builder, llvm::StringRef name, const proto::cuda::Command& command,
                       const Product& product, mlir::ValueRange operands, mlir::Type result);

// Each replaces the uses of the dot and returns true, or does not apply.
bool RewriteAsMatmul(Product product);
bool RewriteAsConvolution(Product product);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_PRODUCT_H_
