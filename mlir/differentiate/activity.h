// Finds the values that a derivative passes through: those that depend on a variable, and that a result depends on.

#ifndef FERRY_MLIR_DIFFERENTIATE_ACTIVITY_H_
#define FERRY_MLIR_DIFFERENTIATE_ACTIVITY_H_

#include <llvm/ADT/DenseSet.h>

#include "mlir/lowering/core/term.h"

namespace ferry::differentiate {

using namespace lowering;  // NOLINT(google-build-using-namespace): the rules are written in its notation

// A run of one block's ops, in their order.
using Ops = llvm::SmallVector<Operation*>;
using ValueSet = llvm::DenseSet<Value>;

inline bool IsDifferentiable(Value value) { return IsFloat(PartType(ElementTypeOf(value))) && SizeOf(value) > 0; }

// Those of `ops` and their regions, and the variables that count. No op of `ops` makes a variable.
ValueSet FindActive(ArrayRef<Operation*> ops, ValueRange variables, ValueRange results);

// The ops that `derivative` is about. Fails, with a diagnostic, if its operands do not stand where they must.
FailureOr<Ops> OpsOf(hlo::DerivativeOp derivative);
Ops OpsOf(mlir::Block& block);

// The constant of one element that `value` is, or is a view of. Null if there is none.
mlir::DenseElementsAttr SplatBehind(Value value);
bool IsSplatOf(Value value, llvm::function_ref<bool(const llvm::APFloat&)> holds);

// Gives `value`, for its users so far, the derivative of what `model` makes of it.
void Explain(Value value, llvm::function_ref<Term(const Term&)> model);

llvm::SmallVector<unsigned> NumbersOfActive(ValueRange values, const ValueSet& active);
Values At(ValueRange values, ArrayRef<unsigned> numbers);
// The values of `active` that the op's regions use from outside it.
Values CapturedBy(Operation* op, const ValueSet& active);
// Those, and its operands among them, each once.
Values ActiveInputsOf(Operation* op, const ValueSet& active);

}  // namespace ferry::differentiate

#endif  // FERRY_MLIR_DIFFERENTIATE_ACTIVITY_H_
