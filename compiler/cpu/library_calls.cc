#include "compiler/cpu/library_calls.h"

#include "compiler/codegen/linalg_problem.h"
#include "compiler/cpu/attention.h"
#include "mlir/hlo/ir/ops.h"

namespace ferry::cpu {
namespace {

using hlo::ShapeOf;

int ElementBytesOf(mlir::Value value) { return hlo::ElementBytes(hlo::ElementTypeOf(value)); }

// The size of all but the last `rank` dimensions.
int64_t BatchOf(mlir::Value value, int64_t rank) {
  return mlir::ShapedType::getNumElements(ShapeOf(value).drop_back(rank));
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

// The two lists of kinds have one order.
library::Call Plan(hlo::FftOp op) {
  const mlir::Value part = op.getParts()[0];
  const llvm::ArrayRef<int64_t> lengths = op.getLengths();
  return library::PlanFft(static_cast<library::FftKind>(op.getKind()), ElementBytesOf(part),
                          BatchOf(part, lengths.size()), lengths);
}

}  // namespace

bool IsLibraryCall(mlir::Operation* op) {
  return mlir::isa<hlo::ArgsortOp, hlo::FftOp, hlo::AttentionOp, hlo::CholeskyOp, hlo::TriangularSolveOp,
                   hlo::LinalgOp>(op);
}

library::Call PlanLibraryCall(mlir::Operation* op) {
  if (auto sort = mlir::dyn_cast<hlo::ArgsortOp>(op)) return Plan(sort);
  if (auto fft = mlir::dyn_cast<hlo::FftOp>(op)) return Plan(fft);
  if (auto attention = mlir::dyn_cast<hlo::AttentionOp>(op)) return PlanAttention(attention);
  return library::PlanLinalg(ProblemOf(op));
}

}  // namespace ferry::cpu
