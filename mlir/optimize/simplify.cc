// Algebraic simplification. It folds constants on its way, since each of the two opens chances for the other.

#include "mlir/optimize/simplify.h"

#include <llvm/ADT/TypeSwitch.h>

#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/fold_constants.h"
#include "mlir/optimize/passes.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

bool ComputesNothing(Operation* op) {
  return !mlir::isa<ConstantOp>(op) &&
         llvm::all_of(op->getResults(), [](Value result) { return SizeOf(result) == 0; }) &&
         mlir::isMemoryEffectFree(op);
}

mlir::LogicalResult SimplifyModule(mlir::ModuleOp module) {
  ConstantFolder folder;
  Rewrite(module, [&](Operation* op, Builder& builder) -> Replacement {
    if (ComputesNothing(op)) {
      return llvm::map_to_vector<2>(op->getResults(),
                                    [&](Value result) { return BuildZeros(builder, TypeOf(result)); });
    }
    if (Value constant = folder.Fold(op, builder)) return {constant};
    return llvm::TypeSwitch<Operation*, Replacement>(op)
        .Case<MapOp, ViewOp, ReshapeOp, IotaOp, PadOp, ConcatenateOp, GatherOp, DotOp>(
            [&](auto typed) { return ReplaceWith(Simplify(typed, builder)); })
        .Case<ScatterOp, ReduceOp>([&](auto typed) { return Simplify(typed, builder); })
        .Default(Replacement());
  });
  return mlir::success();
}

}  // namespace
}  // namespace ferry::hlo

const ferry::PassInfo ferry::kSimplify = {"hlo-simplify", "Rewrite ops into cheaper ones with the same results",
                                          hlo::SimplifyModule};
