#include "mlir/io/dialects.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Quant/IR/Quant.h>
#include <mlir/Dialect/Shape/IR/Shape.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "mlir/dialects/chlo/ops.h"
#include "mlir/dialects/sdy/sdy.h"
#include "mlir/dialects/stablehlo/attributes.h"
#include "mlir/hlo/ir/ops.h"

namespace ferry {

void RegisterDialects(mlir::DialectRegistry& registry) {
  registry.insert<mlir::func::FuncDialect, mlir::quant::QuantDialect, chlo::ChloDialect, hlo::HloDialect,
                  sdy::SdyDialect, stablehlo::StablehloDialect>();
  // Only until ReplaceShapeOps.
  registry.insert<mlir::arith::ArithDialect, mlir::shape::ShapeDialect, mlir::tensor::TensorDialect>();
}

}  // namespace ferry
