#include "mlir/dialects.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Quant/IR/Quant.h>

#include "mlir/chlo/ops.h"
#include "mlir/hlo/ops.h"
#include "mlir/sdy/sdy.h"
#include "mlir/stablehlo/attributes.h"

namespace ferry {

void RegisterDialects(mlir::DialectRegistry& registry) {
  registry.insert<mlir::func::FuncDialect, mlir::quant::QuantDialect, chlo::ChloDialect, hlo::HloDialect,
                  sdy::SdyDialect, stablehlo::StablehloDialect>();
}

}  // namespace ferry
