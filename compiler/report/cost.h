// Estimates the arithmetic and the memory traffic of fused hlo.

#ifndef FERRY_COMPILER_REPORT_COST_H_
#define FERRY_COMPILER_REPORT_COST_H_

namespace mlir {
class Operation;
}  // namespace mlir

namespace ferry {

struct Cost {
  double flops = 0;  // a function such as exp counts as one
  double bytes = 0;  // read and written, each once
};

// Of a kernel or a library routine; or of all that a function, loop or case holds. A loop that does not plainly count
// to a constant is taken to run once, and a case to run every branch.
Cost CostOf(mlir::Operation* op);

}  // namespace ferry

#endif  // FERRY_COMPILER_REPORT_COST_H_
