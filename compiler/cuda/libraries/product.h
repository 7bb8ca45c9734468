// What the rewrites of a dot into a matrix product and into a convolution share.

#ifndef FERRY_COMPILER_CUDA_LIBRARIES_PRODUCT_H_
#define FERRY_COMPILER_CUDA_LIBRARIES_PRODUCT_H_

#include <array>
#include <optional>

#include "mlir/hlo/build/arrange.h"

namespace ferry::cuda {

using hlo::DenseStrides;
using hlo::Factor;

// A dot with its operands in the narrowest type that holds them.
struct Product {
  hlo::DotOp dot;
  std::array<Factor, 2> factors;
  hlo::Dims sizes;  // of each label

  int64_t rank() const { return hlo::RankOf(dot->getResult(0)); }
  int64_t SizeOf(llvm::ArrayRef<int64_t> labels) const;
  bool allows_tf32() const;
  bool is_of_bytes() const { return hlo::ElementTypeOf(factors[0].value).getIntOrFloatBitWidth() == 8; }
};

// Lowering widens the operands of a dot. This is their type before that.
mlir::Type SourceTypeOf(mlir::Value value);
// The narrowest types that hold the dot's operands and that a library multiplies; nothing if there are none.
using FactorTypes = std::array<mlir::Type, 2>;
std::optional<FactorTypes> LibraryTypesOf(hlo::DotOp dot, bool has_f8);
Product ProductOf(hlo::DotOp dot, const FactorTypes& types);

// The converse of hlo::Arrange, for the dot's result.
mlir::Value Restore(hlo::Builder& builder, mlir::Value arranged, const Product& product, llvm::ArrayRef<int64_t> order);

bool PadsWithZeros(hlo::PadOp pad);
mlir::Value ZeroOf(mlir::Type type, hlo::Builder& builder);

// The conversion to the operands' narrower type that is the only use of the dot, or null.
hlo::MapOp NarrowingOf(const Product& product);

// Each replaces the uses of the dot and returns true, or does not apply.
bool RewriteAsMatmul(Product product);
bool RewriteAsConvolution(Product product);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_LIBRARIES_PRODUCT_H_
