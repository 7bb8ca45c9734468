#include "compiler/cpu/library_calls.h"

#include <llvm/ADT/TypeSwitch.h>

#include "mlir/hlo/ops.h"
#include "runtime/library/plan.h"

namespace ferry::cpu {
namespace {

using hlo::ShapeOf;

int ElementBytesOf(mlir::Value value) { return hlo::ElementBytes(hlo::ElementTypeOf(value)); }

// The size of all but the last `rank` dimensions.
int64_t BatchOf(mlir::Value value, int64_t rank) {
  return mlir::ShapedType::getNumElements(ShapeOf(value).drop_back(rank));
}

library::Matrices MatricesOf(mlir::ValueRange parts) {
  return {ElementBytesOf(parts[0]), parts.size() == 2, BatchOf(parts[0], 2), ShapeOf(parts[0]).back()};
}

library::Call Plan(hlo::ArgsortOp op) {
  const mlir::Value keys = op.getKeys();
  const mlir::Type type = hlo::ElementTypeOf(keys);
  return library::PlanArgsort({.kind = type.isFloat()             ? library::KeyKind::kFloat
                                       : type.isUnsignedInteger() ? library::KeyKind::kUnsigned
                                                                  : library::KeyKind::kSigned,
                               .key_bytes = ElementBytesOf(keys),
                               .rows = BatchOf(keys, 1),
                               .length = ShapeOf(keys).back(),
                               .k = ShapeOf(op.getResult()).back(),
                               .descending = op.getDescending()});
}

library::FftKind KindOf(hlo::FftOp op) {
  switch (op.getKind()) {
    case hlo::FftKind::forward:
      return library::FftKind::kForward;
    case hlo::FftKind::inverse:
      return library::FftKind::kInverse;
    case hlo::FftKind::real_forward:
      return library::FftKind::kRealForward;
    case hlo::FftKind::real_inverse:
      return library::FftKind::kRealInverse;
  }
}

library::Call Plan(hlo::FftOp op) {
  const mlir::Value part = op.getParts()[0];
  const llvm::ArrayRef<int64_t> lengths = op.getLengths();
  return library::PlanFft(KindOf(op), ElementBytesOf(part), BatchOf(part, lengths.size()), lengths);
}

library::Call Plan(hlo::CholeskyOp op) { return library::PlanCholesky(MatricesOf(op.getParts())); }

library::Call Plan(hlo::TriangularSolveOp op) {
  return library::PlanTriangularSolve(
      MatricesOf(op.getA()), ShapeOf(op.getB()[0]).back(),
      {.lower = op.getLower(), .transpose = op.getTranspose(), .unit_diagonal = op.getUnitDiagonal()});
}

library::Call Plan(hlo::LinalgOp op) {
  using hlo::Routine;
  using library::Vectors;
  const mlir::Value last = op.getParts().back();
  // The first operand that is a matrix.
  const mlir::Value matrix = hlo::RankOf(last) > hlo::RankOf(op.getParts().front()) ? last : op.getParts().front();
  const library::Matrices a = {ElementBytesOf(matrix), op.getComplex(), BatchOf(matrix, 2),
                               ShapeOf(matrix).drop_back().back()};
  const int64_t columns = ShapeOf(matrix).back();
  switch (op.getRoutine()) {
    case Routine::lu:
      return library::PlanLu(a, columns);
    case Routine::qr:
      return library::PlanQr(a, columns);
    case Routine::pivoted_qr:
      return library::PlanPivotedQr(a, columns);
    case Routine::hessenberg:
      return library::PlanHessenberg(a);
    case Routine::householder_product:
      return library::PlanHouseholderProduct(a, columns, ShapeOf(last).back());
    case Routine::tridiagonal_solve:
      return library::PlanTridiagonalSolve(a, columns);
    case Routine::perturbed_tridiagonal_solve:
      return library::PlanTridiagonalSolve(a, columns, /*perturb=*/true);
    case Routine::eigh:
      return library::PlanEigh(
          a, op->getResults().take_front(a.complex ? 2 : 1).use_empty() ? Vectors::kNone : Vectors::kSome);
    case Routine::eig_values:
      return library::PlanEig(a, Vectors::kNone);
    case Routine::eig_right:
      return library::PlanEig(a, Vectors::kSome);
    case Routine::eig_both:
      return library::PlanEig(a, Vectors::kAll);
    case Routine::schur:
      return library::PlanSchur(a);
    case Routine::svd_values:
      return library::PlanSvd(a, columns, Vectors::kNone);
    case Routine::svd_thin:
      return library::PlanSvd(a, columns, Vectors::kSome);
    case Routine::svd_full:
      return library::PlanSvd(a, columns, Vectors::kAll);
  }
}

}  // namespace

std::optional<LibraryCall> AsLibraryCall(mlir::Operation* op) {
  return llvm::TypeSwitch<mlir::Operation*, std::optional<LibraryCall>>(op)
      .Case<hlo::ArgsortOp, hlo::FftOp, hlo::CholeskyOp, hlo::TriangularSolveOp, hlo::LinalgOp>([](auto routine) {
        library::Call call = Plan(routine);
        return LibraryCall{std::move(call.symbol), std::move(call.parameters), call.workspace_bytes,
                           call.worker_scratch_bytes};
      })
      .Default([](mlir::Operation*) { return std::nullopt; });
}

}  // namespace ferry::cpu
