#include "compiler/codegen/linalg_problem.h"

#include "mlir/hlo/ir/ops.h"

namespace ferry {
namespace {

using library::Routine;

// The library lists hlo.linalg's routines in their order, after the two that have ops of their own.
constexpr Routine ToLibrary(hlo::Routine routine) {
  return static_cast<Routine>(static_cast<int>(Routine::kLu) + static_cast<int>(routine));
}
static_assert(ToLibrary(hlo::Routine::perturbed_tridiagonal_solve) == Routine::kPerturbedTridiagonalSolve);

}  // namespace

library::LinalgProblem ProblemOf(mlir::Operation* op) {
  library::LinalgProblem problem{.routine = Routine::kCholesky, .complex = op->getNumResults() == 2};
  if (auto solve = mlir::dyn_cast<hlo::TriangularSolveOp>(op)) {
    problem.routine = Routine::kTriangularSolve;
    problem.lower = solve.getLower();
    problem.transpose = solve.getTranspose();
    problem.unit_diagonal = solve.getUnitDiagonal();
  } else if (auto other = mlir::dyn_cast<hlo::LinalgOp>(op)) {
    problem.routine = ToLibrary(other.getRoutine());
    problem.complex = other.getComplex();
  }
  const mlir::Value last = op->getOperands().back();
  const bool is_solve = llvm::is_contained(
      {Routine::kTriangularSolve, Routine::kTridiagonalSolve, Routine::kPerturbedTridiagonalSolve}, problem.routine);
  const mlir::Value matrix = is_solve ? last : op->getOperand(0);
  const llvm::ArrayRef<int64_t> shape = hlo::ShapeOf(matrix);
  problem.part_bytes = static_cast<int>(hlo::ElementBytes(hlo::ElementTypeOf(matrix)));
  problem.batch = llvm::product_of(shape.drop_back(2));
  problem.rows = shape.drop_back().back();
  problem.columns = shape.back();
  if (problem.routine == Routine::kHouseholderProduct) problem.reflectors = hlo::ShapeOf(last).back();
  problem.skips_vectors =
      problem.routine == Routine::kEigh && op->getResults().take_front(problem.complex ? 2 : 1).use_empty();
  return problem;
}

}  // namespace ferry
