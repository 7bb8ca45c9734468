// Fills in a Report from the program.

#ifndef FERRY_COMPILER_STEPS_H_
#define FERRY_COMPILER_STEPS_H_

#include <llvm/ADT/DenseMap.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "compiler/buffer_assignment.h"
#include "compiler/report.h"

namespace ferry {

// Each op's position in Report::steps.
using StepNumbers = llvm::DenseMap<mlir::Operation*, int>;

void CountOps(mlir::Operation* module, Report& report);
StepNumbers ListSteps(mlir::func::FuncOp function, const BufferAssignment& buffers, Report& report);

}  // namespace ferry

#endif  // FERRY_COMPILER_STEPS_H_
