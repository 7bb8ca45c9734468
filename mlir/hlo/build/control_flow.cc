#include "mlir/hlo/build/control_flow.h"

#include <mlir/IR/Builders.h>

namespace ferry::hlo {

using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;

Operation* WithMoreResults(Operation* op, ValueRange more) {
  const bool is_loop = mlir::isa<WhileOp>(op);
  mlir::OperationState state(op->getLoc(), op->getName(), op->getOperands(), op->getResultTypes(), op->getAttrs());
  llvm::append_range(state.types, more.getTypes());
  if (is_loop) state.addOperands(more);
  for (mlir::Region& region : op->getRegions()) {
    for (Value value : is_loop ? more : ValueRange()) region.addArgument(value.getType(), op->getLoc());
    state.addRegion()->takeBody(region);
  }
  Operation* wider = mlir::OpBuilder(op).create(state);
  op->replaceAllUsesWith(wider->getResults().drop_back(more.size()));
  op->erase();
  return wider;
}

}  // namespace ferry::hlo
