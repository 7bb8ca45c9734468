// Gives the expression for any one element of a value inside a fusion.

#ifndef FERRY_COMPILER_CODEGEN_ELEMENTS_H_
#define FERRY_COMPILER_CODEGEN_ELEMENTS_H_

#include <map>

#include "compiler/codegen/build_nest.h"

namespace ferry {

class Elements {
 public:
  using Index = llvm::ArrayRef<kernel::Expr>;

  // `inputs` has one entry for each of the fusion's operands.
  Elements(kernel::Builder& builder, llvm::SmallVector<Placement> inputs)
      : builder_(builder), inputs_(std::move(inputs)) {}

  // In the form of registers. `index` must be in bounds.
  kernel::Expr At(mlir::Value value, Index index) { return At(value, index, builder_.Bool(true)); }

  // Makes `value` be `expr` wherever it is read: a combiner's argument, or a reduction's result.
  void Define(mlir::Value value, kernel::Expr expr) { defined_[value] = expr; }

  struct Window {
    llvm::SmallVector<kernel::Expr> index;  // always in bounds
    kernel::Expr fits;                      // whether it was so before clamping
  };
  // Where element `index` of a gather's result or a scatter's update, `part`, lies in `whole`.
  Window Locate(mlir::Value part, mlir::Value whole, mlir::ValueRange starts, llvm::ArrayRef<int64_t> start_dims,
                llvm::ArrayRef<int64_t> dims, Index index, kernel::Expr guard);

 private:
  // Where `guard` is false the index may be out of bounds, and the value is unspecified.
  kernel::Expr At(mlir::Value value, Index index, kernel::Expr guard);
  kernel::Expr Compute(mlir::Value value, Index index, kernel::Expr guard);
  kernel::Expr Pad(hlo::PadOp pad, Index index, kernel::Expr guard);
  kernel::Expr Concatenate(llvm::ArrayRef<mlir::Value> inputs, int64_t dim, Index index, kernel::Expr guard);

  kernel::Builder& builder_;
  llvm::SmallVector<Placement> inputs_;
  llvm::DenseMap<mlir::Value, kernel::Expr> defined_;
  std::map<llvm::SmallVector<const void*, 8>, kernel::Expr> known_;
};

}  // namespace ferry

#endif  // FERRY_COMPILER_CODEGEN_ELEMENTS_H_
