// Once kernels are made and in order, barriers have done their work.

#include "mlir/fusion/passes.h"
#include "mlir/hlo/ir/ops.h"

namespace ferry::hlo {
namespace {

mlir::LogicalResult RemoveBarriers(mlir::ModuleOp module) {
  module.walk([](BarrierOp barrier) {
    barrier->replaceAllUsesWith(barrier.getInputs());
    barrier.erase();
  });
  return mlir::success();
}

}  // namespace

const PassInfo kRemoveBarriers{"hlo-remove-barriers", "Replace barriers by their operands", RemoveBarriers};

}  // namespace ferry::hlo
