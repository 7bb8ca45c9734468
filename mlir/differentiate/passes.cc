// hlo-differentiate: replaces each hlo.derivative with the ops that compute it.

#include "mlir/differentiate/passes.h"

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/differentiate/bit_tricks.h"
#include "mlir/differentiate/pieces.h"
#include "mlir/differentiate/request.h"
#include "mlir/differentiate/shifts.h"
#include "mlir/differentiate/sweeps.h"
#include "mlir/lowering/core/entry.h"
#include "mlir/lowering/passes.h"

namespace ferry {
namespace differentiate {
namespace {

constexpr int64_t kDefaultMemoryBytes = int64_t{1} << 30;

// State that never changes would be saved in every trip, and hide a constant limit.
void BypassFixedState(hlo::WhileOp loop) {
  for (auto [number, init] : llvm::enumerate(loop.getInits())) {
    if (loop.getBody().front().back().getOperand(number) != loop.getBody().getArgument(number)) continue;
    for (Value value :
         Values{loop.getCondition().getArgument(number), loop.getBody().getArgument(number), loop.getResult(number)})
      value.replaceAllUsesWith(init);
  }
}

LogicalResult Expand(hlo::DerivativeOp op) {
  const FailureOr<Ops> ops = OpsOf(op);
  if (mlir::failed(ops)) return mlir::failure();
  mlir::OpBuilder builder(op);
  Emitter b(builder, op.getLoc());
  const Limits limits{static_cast<int64_t>(std::min<uint64_t>(op.getMaxTrips(), INT32_MAX)),
                      static_cast<int64_t>(op.getMemoryBytes() ? std::min<uint64_t>(op.getMemoryBytes(), INT64_MAX)
                                                               : kDefaultMemoryBytes)};
  const FailureOr<Values> derivatives =
      op.getForward() ? Forward(*ops, op.getVariables(), op.getSeeds(), op.getValues())
                      : Reverse(b, limits, *ops, op.getVariables(), op.getValues(), op.getSeeds());
  if (mlir::failed(derivatives)) return mlir::failure();
  op.replaceAllUsesWith(OrZeros(b, *derivatives, op.getResults()));
  op.erase();
  return mlir::success();
}

llvm::SmallVector<hlo::DerivativeOp> DerivativesIn(Operation* root) {
  llvm::SmallVector<hlo::DerivativeOp> all;
  root->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    if (auto loop = mlir::dyn_cast<hlo::WhileOp>(op)) BypassFixedState(loop);
    if (auto derivative = mlir::dyn_cast<hlo::DerivativeOp>(op)) all.push_back(derivative);
  });
  return all;
}

LogicalResult Differentiate(mlir::ModuleOp module) {
  mlir::func::FuncOp function = FindEntry(module);
  if (!function) return mlir::failure();
  if (function->hasAttr(kExpandedAttribute))
    return mlir::emitError(function.getLoc())
           << "formulas have replaced the program's functions; differentiate before --ferry-lower";
  if (mlir::failed(Answer(function))) return mlir::failure();
  ExplainBitTricks(function);
  HoldShiftsFixed(function);
  MendSoftplus(function);
  JoinPolynomials(function);
  for (hlo::DerivativeOp op : DerivativesIn(function)) {
    if (mlir::failed(Expand(op))) return mlir::failure();
  }
  EraseDeadOps(function.front());
  module->setAttr(kLoweredAttribute, mlir::UnitAttr::get(module.getContext()));
  return mlir::success();
}

}  // namespace

bool IsDifferentiated(mlir::ModuleOp module) {
  const auto stop_at_gradient = [](stablehlo::CustomCallOp call) {
    return mlir::WalkResult(mlir::failure(call.getCallTargetName() == kGradientTarget));
  };
  return module->hasAttr(kRequestAttribute) || module.walk(stop_at_gradient).wasInterrupted();
}

std::vector<bool> FindConnected(mlir::ModuleOp module) {
  const llvm::SmallVector<hlo::DerivativeOp> all = DerivativesIn(module);
  if (all.empty()) return {};
  hlo::DerivativeOp last = all.back();
  ExplainBitTricks(module);
  const ValueSet active = FindActive(OpsOf(last).value_or(Ops()), last.getVariables(), last.getValues());
  std::vector<bool> connected;
  for (Value variable : last.getVariables()) connected.push_back(active.contains(variable));
  return connected;
}

const PassInfo kDifferentiatePass = {"hlo-differentiate", "Compute the derivatives that are asked for", Differentiate};

}  // namespace differentiate

llvm::ArrayRef<const PassInfo*> DifferentiationPasses() {
  static const auto* const passes = [] {
    auto* list = new llvm::SmallVector<const PassInfo*>(LegalizingPasses());
    list->push_back(&differentiate::kDifferentiatePass);
    return list;
  }();
  return *passes;
}

}  // namespace ferry
