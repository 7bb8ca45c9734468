// Gives a private copy of a splat, iota or broadcast to each user that is in another region or overwrites it. Making
// such a value again is cheaper than reading or copying it.

#include <mlir/IR/Builders.h>

#include "mlir/fusion/passes.h"
#include "mlir/hlo/analysis/access.h"

namespace ferry::hlo {
namespace {

bool IsSource(mlir::Operation* op) {
  if (auto view = mlir::dyn_cast<ViewOp>(op)) return SizeOf(view) > SizeOf(view.getInput());
  return mlir::isa<IotaOp>(op) || IsSplat(op);
}

bool IsOverwritten(mlir::OpOperand& use) {
  return use.getOwner()->hasTrait<mlir::OpTrait::IsTerminator>() ||
         use.getOperandNumber() < OverwrittenBy(use.getOwner()).size();
}

void Sink(mlir::Operation* source) {
  const mlir::Value value = source->getResult(0);
  for (mlir::OpOperand& use : llvm::make_early_inc_range(value.getUses())) {
    mlir::Operation* user = use.getOwner();
    if (user->getBlock() == source->getBlock() && (!IsOverwritten(use) || value.hasOneUse())) continue;
    use.set(mlir::OpBuilder(user).clone(*source)->getResult(0));
  }
  if (value.use_empty()) source->erase();
}

mlir::LogicalResult SinkSources(mlir::ModuleOp module) {
  llvm::SmallVector<mlir::Operation*> sources;
  module.walk([&](mlir::Operation* op) {
    if (IsSource(op)) sources.push_back(op);
  });
  // Users first, so that the source of a broadcast follows it.
  for (mlir::Operation* source : llvm::reverse(sources)) Sink(source);
  return mlir::success();
}

}  // namespace

const PassInfo kSinkSources{"hlo-sink-sources", "Make splats, iotas and broadcasts again where they are used",
                            SinkSources};

}  // namespace ferry::hlo
