// How the ops of a kernel read their inputs, as far as fusion and in-place updates care.

#ifndef FERRY_MLIR_HLO_ANALYSIS_ACCESS_H_
#define FERRY_MLIR_HLO_ANALYSIS_ACCESS_H_

#include <llvm/ADT/MapVector.h>

#include "mlir/hlo/ir/ops.h"

namespace ferry::hlo {

struct Access {
  // Element i of the results, counted in row-major order, reads element i alone.
  bool aligned;
  // Cut the results and the input into n equal, contiguous parts, for any n that divides `rows`: part r reads part r
  // alone.
  int64_t rows;
};

using Accesses = llvm::SmallMapVector<mlir::Value, Access, 4>;

// The values from outside that `ops` read to make `results`. The ops are in program order.
Accesses AccessesOf(llvm::ArrayRef<mlir::Operation*> ops, mlir::ValueRange results);
// The same for a fusion's body; the keys are its arguments.
Accesses AccessesOf(FusionOp fusion);

// Access::rows for one op and one of its operands.
int64_t RowsKept(mlir::OpOperand& operand);

// A reshape, or a view that only adds and drops dimensions of size 1.
bool IsReshape(mlir::Operation* op);
// Whether element i of the op's result, in row-major order, reads element i of the operand alone.
bool IsAligned(mlir::OpOperand& operand);
bool IsSplat(mlir::Operation* op);
inline bool IsControlFlow(mlir::Operation* op) { return mlir::isa<WhileOp, CaseOp>(op); }
// Whether it is a loop, or has one in its regions.
bool HoldsLoop(mlir::Operation* op);

// The op's operands, and what its regions use from outside.
llvm::SmallVector<mlir::Value> InputsOf(mlir::Operation* op);

// The operands that `op` turns into its first results by writing into them.
mlir::OperandRange OverwrittenBy(mlir::Operation* op);
// Those, and for a case the values from outside that its branches overwrite or hand on.
llvm::SmallVector<mlir::Value> MayOverwrite(mlir::Operation* op);

// The operand that a result of a transform or factorization may share its buffer with, or null. On every device these
// read each line or matrix before they write it.
mlir::OpOperand* ReplaceableBy(mlir::OpResult result);
// Whether the op leaves junk in its operands, as a real inverse transform does on its way through several axes.
bool SpoilsOperands(mlir::Operation* op);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_HLO_ANALYSIS_ACCESS_H_
