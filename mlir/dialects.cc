#include "mlir/dialects.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "mlir/hlo/ops.h"

namespace ferry {

void RegisterDialects(mlir::DialectRegistry& registry) { registry.insert<mlir::func::FuncDialect, hlo::HloDialect>(); }

}  // namespace ferry
