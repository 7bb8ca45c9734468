// What each element type and each elementwise op means, in the kernel IR. Every device shares it.

#ifndef FERRY_COMPILER_SCALAR_ELEMENTWISE_H_
#define FERRY_COMPILER_SCALAR_ELEMENTWISE_H_

#include "compiler/kernel/expr.h"
#include "mlir/hlo/ir/ops.h"

namespace ferry::scalar {

// An element has a form in memory and one in registers. i1 is a byte and a kBool. An integer narrower than a byte is
// its low bits, and is extended in a kI8. A float narrower than f32 is its bits, and a kF32 of exactly its value.
kernel::Type StorageType(mlir::Type element);
kernel::Type RegisterType(mlir::Type element);
kernel::Expr FromStorage(kernel::Expr stored, mlir::Type element);
kernel::Expr ToStorage(kernel::Expr value, mlir::Type element);

// The rest takes and returns the form in registers.
kernel::Expr SplatValue(kernel::Builder& builder, mlir::DenseElementsAttr splat);
kernel::Expr Convert(kernel::Expr value, mlir::Type from, mlir::Type to);
// `from` is the element type of the last operand, and `to` that of the result.
kernel::Expr Map(hlo::Kind kind, llvm::ArrayRef<kernel::Expr> operands, mlir::Type from, mlir::Type to);

}  // namespace ferry::scalar

#endif  // FERRY_COMPILER_SCALAR_ELEMENTWISE_H_
