// The ops of MLIR's arith, tensor and shape dialects, in which torch-mlir and TensorFlow compute sizes.

#ifndef FERRY_MLIR_IO_SHAPE_OPS_H_
#define FERRY_MLIR_IO_SHAPE_OPS_H_

#include <mlir/IR/BuiltinOps.h>

namespace ferry {

// Says them in StableHLO. A scalar becomes a tensor of rank 0, and an index an i64. The module need not be verified.
mlir::LogicalResult ReplaceShapeOps(mlir::ModuleOp module);

}  // namespace ferry

#endif  // FERRY_MLIR_IO_SHAPE_OPS_H_
