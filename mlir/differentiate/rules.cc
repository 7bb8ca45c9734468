#include "mlir/differentiate/rules.h"

#include <llvm/ADT/TypeSwitch.h>

namespace ferry::differentiate {
namespace {

bool HasCombiner(Operation* op) { return mlir::isa<hlo::ScatterOp, hlo::ReduceOp, hlo::ScanOp>(op); }
bool IsRoutine(Operation* op) {
  return mlir::isa<hlo::FftOp, hlo::CholeskyOp, hlo::TriangularSolveOp, hlo::LinalgOp>(op);
}

Value PushForward(Emitter& b, hlo::DotOp op, TangentOf tangent) {
  Value sum;
  for (mlir::OpOperand& factor : op->getOpOperands()) {
    const Value moved = tangent(factor.get());
    if (!moved) continue;
    Operation* product = b.op_builder().clone(*op);
    product->setOperand(factor.getOperandNumber(), moved);
    sum = Plus(b, sum, product->getResult(0));
  }
  return sum;
}

}  // namespace

std::optional<Values> Decompose(Emitter& b, Operation* op, const ValueSet& active) {
  return HasCombiner(op) ? DecomposeCombiner(b, op, active) : std::nullopt;
}

FailureOr<Values> PushForward(Emitter& b, Operation* op, const ValueSet& active, TangentOf tangent) {
  if (auto map = mlir::dyn_cast<hlo::MapOp>(op)) return PushForward(b, map, tangent);
  if (auto dot = mlir::dyn_cast<hlo::DotOp>(op)) return Values{PushForward(b, dot, tangent)};
  if (mlir::isa<hlo::BarrierOp>(op)) return llvm::map_to_vector<2>(op->getOperands(), tangent);
  if (mlir::isa<hlo::ViewOp, hlo::ReshapeOp, hlo::PadOp, hlo::ConcatenateOp, hlo::GatherOp, hlo::FftOp>(op))
    return ApplyToTangents(b, op, tangent);
  if (HasCombiner(op)) return PushForwardCombiner(b, op, tangent);
  if (IsRoutine(op)) return PushForwardRoutine(b, op, active, tangent);
  if (auto call = mlir::dyn_cast<hlo::CustomCallOp>(op))
    return NoDerivative(op, "the custom call @" + call.getTarget());
  return NoDerivative(op, op->getName().getStringRef());
}

bool PullBack(Emitter& b, Operation* op, Cotangents& cotangents) {
  return llvm::TypeSwitch<Operation*, bool>(op)
      .Case([&](hlo::MapOp map) { return PullBack(b, map, cotangents); })
      .Case<hlo::ViewOp, hlo::PadOp, hlo::ConcatenateOp, hlo::DotOp, hlo::GatherOp>([&](auto linear) {
        PullBack(b, linear, cotangents);
        return true;
      })
      .Case([&](hlo::ReshapeOp reshape) {
        cotangents.Add(b, reshape.getInput(), b.Reshape(cotangents.Of(reshape), ShapeOf(reshape.getInput())));
        return true;
      })
      .Default([&](Operation*) {
        return HasCombiner(op) ? PullBackCombiner(b, op, cotangents)
                               : IsRoutine(op) && PullBackRoutine(b, op, cotangents);
      });
}

mlir::InFlightDiagnostic NoDerivative(Operation* op, const llvm::Twine& what) {
  return mlir::emitError(op->getLoc()) << "there is no derivative of " << what;
}

Values ApplyToTangents(Emitter& b, Operation* op, TangentOf tangent) {
  const Values operands = llvm::map_to_vector<2>(op->getOperands(), [&](Value operand) {
    return IsDifferentiable(operand) ? OrZeros(b, tangent(operand), operand) : operand;
  });
  Operation* copy = b.op_builder().clone(*op);
  copy->setOperands(operands);
  return copy->getResults();
}

Value Plus(Emitter& b, Value first, Value second) {
  return first && second ? b.Map(Kind::add, {first, second}) : first ? first : second;
}

}  // namespace ferry::differentiate
