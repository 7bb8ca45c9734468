// Gives each region its own copy of the splats, iotas and broadcasts that it uses. There they fuse into their users;
// outside they would be written to memory in full.

#include <llvm/ADT/DenseMap.h>

#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/dead_code.h"
#include "mlir/optimize/passes.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

bool IsCheaperToRepeat(Value value) {
  auto view = value.getDefiningOp<ViewOp>();
  if (!view) return SplatOf(value) || value.getDefiningOp<IotaOp>();
  return SizeOf(view) > SizeOf(view.getInput());
}

void SinkInto(mlir::Block& block) {
  llvm::DenseMap<Value, Value> copies;
  for (Operation& op : block) {
    for (mlir::OpOperand& use : op.getOpOperands()) {
      Value value = use.get();
      if (value.getParentBlock() == &block || !IsCheaperToRepeat(value)) continue;
      Value& copy = copies[value];
      if (!copy) copy = mlir::OpBuilder(&op).clone(*value.getDefiningOp())->getResult(0);
      use.set(copy);
    }
  }
}

mlir::LogicalResult SinkBroadcasts(mlir::ModuleOp module) {
  // A combiner uses only rank-0 values, so it gets nothing but constants.
  module.walk([](YieldOp yield) { SinkInto(*yield->getBlock()); });
  RemoveDeadCode(module);
  return mlir::success();
}

}  // namespace
}  // namespace ferry::hlo

const ferry::PassInfo ferry::kSinkBroadcasts = {
    "hlo-sink-broadcasts", "Repeat splats, iotas and broadcasts in the regions that use them", hlo::SinkBroadcasts};
