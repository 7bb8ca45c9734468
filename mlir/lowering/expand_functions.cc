// hlo-expand-functions: replaces the kinds of hlo.map that no back end has with their formulas.

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "mlir/lowering/core/entry.h"
#include "mlir/lowering/math/complex_math.h"
#include "mlir/lowering/math/real_math.h"
#include "mlir/lowering/math/special_functions.h"
#include "mlir/lowering/passes.h"

namespace ferry::lowering {
namespace {

struct UnaryFunction {
  Kind kind;
  Term (*real)(const Term&);
  Complex (*complex)(const Complex&) = nullptr;
};

constexpr UnaryFunction kUnaryFunctions[] = {
    {Kind::acos, Acos, Acos}, {Kind::acosh, Acosh, Acosh}, {Kind::asin, Asin, Asin}, {Kind::asinh, Asinh, Asinh},
    {Kind::atan, Atan, Atan}, {Kind::atanh, Atanh, Atanh}, {Kind::cosh, Cosh, Cosh}, {Kind::sinh, Sinh, Sinh},
    {Kind::digamma, Digamma}, {Kind::erfc, Erfc},          {Kind::erf_inv, ErfInv},  {Kind::lgamma, Lgamma},
};

Value Expand(hlo::MapOp op) {
  mlir::OpBuilder builder(op);
  Emitter b(builder, op.getLoc());
  const Term x(b, op.getInputs().front()), y(b, op.getInputs().back());
  if (op.getKind() == Kind::stand_in) return x;
  if (op.getKind() == Kind::polygamma) return Polygamma(x, y).To(x.element());
  if (op.getKind() == Kind::zeta) return Zeta(x, y).To(x.element());
  const UnaryFunction* function = std::ranges::find(kUnaryFunctions, op.getKind(), &UnaryFunction::kind);
  return ApplyToAny(function->real, function->complex, x);
}

LogicalResult ExpandFunctions(mlir::ModuleOp module) {
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    bool changed = false;
    function.walk([&](hlo::MapOp op) {
      if (op.getKind() < Kind::stand_in) return;
      op.replaceAllUsesWith(Expand(op));
      op.erase();
      changed = true;
    });
    if (!changed) continue;
    EraseDeadOps(function.front());
    function->setAttr(kExpandedAttribute, mlir::UnitAttr::get(module.getContext()));
  }
  return mlir::success();
}

}  // namespace

const PassInfo kExpandFunctionsPass = {"hlo-expand-functions", "Replace special functions with their formulas",
                                       ExpandFunctions};

}  // namespace ferry::lowering
