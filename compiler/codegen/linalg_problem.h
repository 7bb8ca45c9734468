// Reads the sizes of a factorization or a solve off its op, for whichever library runs it.

#ifndef FERRY_COMPILER_CODEGEN_LINALG_PROBLEM_H_
#define FERRY_COMPILER_CODEGEN_LINALG_PROBLEM_H_

#include <mlir/IR/Operation.h>

#include "runtime/library/plan.h"

namespace ferry {

// `op` is an hlo.cholesky, an hlo.triangular_solve or an hlo.linalg.
library::LinalgProblem ProblemOf(mlir::Operation* op);

}  // namespace ferry

#endif  // FERRY_COMPILER_CODEGEN_LINALG_PROBLEM_H_
