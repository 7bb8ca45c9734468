#include "mlir/chlo/ops.h"

#include <mlir/IR/Builders.h>
#include <mlir/IR/TypeUtilities.h>

#include "mlir/chlo/dialect.cc.inc"
#include "mlir/stablehlo/type_kinds.h"
#define GET_OP_CLASSES
#include "mlir/chlo/ops.cc.inc"

namespace ferry::chlo {

void ChloDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "mlir/chlo/ops.cc.inc"  // NOLINT(readability-duplicate-include)
      >();
}

mlir::LogicalResult TopKOp::verify() {
  const mlir::RankedTensorType type = getOperand().getType();
  const int64_t k = getKAttr().getInt();
  llvm::SmallVector<int64_t> shape(type.getShape());
  if (shape.empty() || k < 0 || (mlir::ShapedType::isStatic(shape.back()) && k > shape.back())) {
    return emitError() << "chlo.top_k cannot take " << k << " elements from the last dimension of " << type;
  }
  shape.back() = k;
  if (failed(mlir::verifyCompatibleShape(shape, getValues().getType().getShape())) ||
      failed(mlir::verifyCompatibleShape(shape, getIndices().getType().getShape())) ||
      getValues().getType().getElementType() != type.getElementType()) {
    return emitError() << "chlo.top_k gives values of " << type.clone(shape) << " and indices of that shape";
  }
  return mlir::success();
}

}  // namespace ferry::chlo
