#include "mlir/weights/passes.h"

#include "mlir/weights/weights.h"

namespace ferry {

llvm::ArrayRef<const PassInfo*> WeightPasses() {
  static constexpr const PassInfo* kPasses[] = {&hlo::kPutChannelsLast, &hlo::kQuantize, &hlo::kUseWinograd};
  return kPasses;
}

bool MultipliesWeights(mlir::ModuleOp module) {
  const hlo::Weights weights(module);
  const auto stop_at_weight = [&](mlir::Operation* op) {
    auto dot = mlir::dyn_cast<hlo::DotOp>(op);
    return mlir::WalkResult(mlir::failure((dot && weights.AsLayer(dot)) || weights.IsLookUp(op)));
  };
  return module.walk(stop_at_weight).wasInterrupted();
}

}  // namespace ferry
