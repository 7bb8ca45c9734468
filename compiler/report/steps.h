// Fills in a Report from the program.

#ifndef FERRY_COMPILER_REPORT_STEPS_H_
#define FERRY_COMPILER_REPORT_STEPS_H_

#include <llvm/ADT/DenseMap.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "compiler/buffers/buffer_assignment.h"
#include "compiler/report/report.h"

namespace ferry {

// Each op's position in Report::steps.
using StepNumbers = llvm::DenseMap<mlir::Operation*, int>;

// What a kernel computes, each name once, or else the op's own name.
std::vector<std::string> NamesIn(mlir::Operation& op);
// As in "dot, add, tanh -> f32[8,4]".
std::string Summarize(mlir::Operation& op);

void CountOps(mlir::Operation* module, Report& report);
StepNumbers ListSteps(mlir::func::FuncOp function, const BufferAssignment& buffers, Report& report);
// Once there is code.
void ListReasons(mlir::func::FuncOp function, const StepNumbers& steps, Report& report);

}  // namespace ferry

#endif  // FERRY_COMPILER_REPORT_STEPS_H_
