// The derivative of each op. Most need only a forward rule: reverse mode transposes the linear ops that it emits.

#ifndef FERRY_MLIR_DIFFERENTIATE_RULES_H_
#define FERRY_MLIR_DIFFERENTIATE_RULES_H_

#include <optional>

#include "mlir/differentiate/sweeps.h"

namespace ferry::differentiate {

using TangentOf = llvm::function_ref<Value(Value)>;

// rules.cc, which chooses among the rest.
// Emits simpler ops with the same derivative, for an op that has no rule, and returns their results.
std::optional<Values> Decompose(Emitter& b, Operation* op, const ValueSet& active);
// The tangents of the op's results.
FailureOr<Values> PushForward(Emitter& b, Operation* op, const ValueSet& active, TangentOf tangent);
// Adds to the cotangents of the operands, if the op is linear in each one that is active. Otherwise emits nothing.
bool PullBack(Emitter& b, Operation* op, Cotangents& cotangents);
// Starts an error, as in "the eigenvectors of a general matrix have no derivative".
mlir::InFlightDiagnostic NoDerivative(Operation* op, const llvm::Twine& what);
// The op, on the tangents of its differentiable operands.
Values ApplyToTangents(Emitter& b, Operation* op, TangentOf tangent);
// Null if both are.
Value Plus(Emitter& b, Value first, Value second);

// maps.cc
Term Times(const Term& cotangent, const Term& slope);
FailureOr<Values> PushForward(Emitter& b, hlo::MapOp op, TangentOf tangent);
bool PullBack(Emitter& b, hlo::MapOp op, Cotangents& cotangents);

// views.cc
void PullBack(Emitter& b, hlo::ViewOp op, Cotangents& cotangents);
void PullBack(Emitter& b, hlo::PadOp op, Cotangents& cotangents);
void PullBack(Emitter& b, hlo::ConcatenateOp op, Cotangents& cotangents);
void PullBack(Emitter& b, hlo::DotOp op, Cotangents& cotangents);
void PullBackSum(Emitter& b, hlo::ReduceOp op, Cotangents& cotangents);
bool IsViewOfWindows(Value value);

// combiners.cc: gathers, scatters, reductions and scans.
std::optional<Values> DecomposeCombiner(Emitter& b, Operation* op, const ValueSet& active);
Values PushForwardCombiner(Emitter& b, Operation* op, TangentOf tangent);
bool PullBackCombiner(Emitter& b, Operation* op, Cotangents& cotangents);
void PullBack(Emitter& b, hlo::GatherOp op, Cotangents& cotangents);

// library.cc: transforms, solves and factorizations.
FailureOr<Values> PushForwardRoutine(Emitter& b, Operation* op, const ValueSet& active, TangentOf tangent);
bool PullBackRoutine(Emitter& b, Operation* op, Cotangents& cotangents);

// control_flow.cc and loops.cc. The first sets `op` to its replacement.
FailureOr<Values> ForwardControlFlow(Operation*& op, const ValueSet& active, TangentOf tangent);
LogicalResult ReverseBranches(Emitter& b, const Limits& limits, hlo::CaseOp op, Cotangents& cotangents);
LogicalResult ReverseLoop(Emitter& b, const Limits& limits, hlo::WhileOp op, Cotangents& cotangents);

}  // namespace ferry::differentiate

#endif  // FERRY_MLIR_DIFFERENTIATE_RULES_H_
