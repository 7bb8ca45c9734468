#include "compiler/cuda/schedule/nests.h"

#include <cmath>

#include "compiler/cuda/target/tuning.h"
#include "compiler/scalar/elementwise.h"
#include "mlir/fusion/storage.h"

namespace ferry::cuda {
namespace {

using hlo::ShapeOf;
using hlo::SizeOf;
using kernel::Expr;
using kernel::Nest;
using kernel::Op;
using mlir::Operation;
using mlir::Value;

// One matrix of a batch.
class Matrix {
 public:
  Matrix(Value array, BufferOf buffer_of, Expr item)
      : buffer_(buffer_of(array)),
        type_(scalar::StorageType(hlo::ElementTypeOf(array))),
        columns_(ShapeOf(array).back()),
        start_(Times(item, ShapeOf(array).drop_back().back() * columns_)) {}

  Expr At(int64_t row, Expr column) const {
    return builder().Load(buffer_, type_, Place(row, column), builder().Bool(true));
  }
  Expr At(int64_t row, int64_t column) const { return At(row, builder().Index(column)); }
  kernel::Store Set(int64_t row, Expr column, Expr value) const {
    return {buffer_, Place(row, column), value, builder().Bool(true)};
  }

 private:
  kernel::Builder& builder() const { return *start_->builder; }
  Expr Place(int64_t row, Expr column) const { return Plus(start_ + column, row * columns_); }

  int buffer_;
  kernel::Type type_;
  int64_t columns_;
  Expr start_;
};

int64_t BatchOf(Value array) { return llvm::product_of(ShapeOf(array).drop_back(2)); }

Expr MinusProduct(Expr from, Expr a, Expr b) { return Apply(Op::kFma, {Apply(Op::kNeg, a), b, from}); }

// A pivot that is not positive gives a NaN, which reaches the last pivot.
Nest CholeskyNest(hlo::CholeskyOp op, BufferOf buffer_of, kernel::Builder& builder) {
  Nest nest{.builder = &builder};
  const int64_t n = ShapeOf(op.getResult(0)).back();
  const Expr item = nest.AddAxis(BatchOf(op.getResult(0)));
  const Matrix a(op.getOperand(0), buffer_of, item), result(op.getResult(0), buffer_of, item);
  const Expr zero = ConstantLike(a.At(0, 0), 0), nan = ConstantLike(zero, NAN);
  std::vector<std::vector<Expr>> l(n, std::vector<Expr>(n, zero));
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = j; i < n; ++i) {
      Expr rest = a.At(i, j);
      for (int64_t k = 0; k < j; ++k) rest = MinusProduct(rest, l[i][k], l[j][k]);
      l[i][j] = i > j ? rest / l[j][j] : Select(Apply(Op::kLt, {zero, rest}), Apply(Op::kSqrt, rest), nan);
    }
  }
  const Expr failed = Apply(Op::kNe, {l.back().back(), l.back().back()});
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j)
      nest.stores.push_back(result.Set(i, builder.Index(j), Select(failed, nan, l[i][j])));
  }
  return nest;
}

Nest SolveNest(hlo::TriangularSolveOp op, BufferOf buffer_of, kernel::Builder& builder) {
  Nest nest{.builder = &builder};
  const int64_t n = ShapeOf(op.getA()[0]).back();
  const Expr item = nest.AddAxis(BatchOf(op.getResult(0))), column = nest.AddAxis(ShapeOf(op.getResult(0)).back());
  const Matrix a(op.getA()[0], buffer_of, item), b(op.getB()[0], buffer_of, item),
      result(op.getResult(0), buffer_of, item);
  const auto row_of = [&](int64_t step) { return op.getLower() != op.getTranspose() ? step : n - 1 - step; };
  std::vector<Expr> x;
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = row_of(step);
    Expr rest = b.At(i, column);
    for (int64_t earlier = 0; earlier < step; ++earlier) {
      const int64_t j = row_of(earlier);
      rest = MinusProduct(rest, op.getTranspose() ? a.At(j, i) : a.At(i, j), x[earlier]);
    }
    x.push_back(op.getUnitDiagonal() ? rest : rest / a.At(i, i));
    nest.stores.push_back(result.Set(i, column, x.back()));
  }
  return nest;
}

Extent ExtentOfFusion(hlo::FusionOp fusion) {
  Extent extent{.points = SizeOf(fusion.getResult(0))};
  int64_t weight = 0, products_per_work = 1;
  for (Operation& op : fusion.getBody().front().without_terminator()) {
    weight += hlo::WeightOf(&op);
    if (auto dot = mlir::dyn_cast<hlo::DotOp>(op)) {
      extent.steps = llvm::product_of(dot.getContractedShape());
      products_per_work = kProductsPerWork;
    } else if (mlir::isa<hlo::ReduceOp>(op) && extent.points > 0) {
      extent.steps = SizeOf(op.getOperand(0)) / extent.points;
    } else if (auto scatter = mlir::dyn_cast<hlo::ScatterOp>(op)) {
      extent.points = 1;
      for (auto [size, dim] : llvm::zip(ShapeOf(scatter.getUpdates()[0]), scatter.getDims())) {
        extent.collides |= dim < 0 && size > 1 && !scatter.getUnique();
      }
      for (auto [size, dim] : llvm::zip(ShapeOf(scatter.getUpdates()[0]), scatter.getDims())) {
        const bool is_serial = extent.collides && (dim < 0 || llvm::is_contained(scatter.getStartDims(), dim));
        (is_serial ? extent.steps : extent.points) *= size;
      }
    }
  }
  const double work = static_cast<double>(extent.points) * (static_cast<double>(extent.steps) / products_per_work) *
                      (1 + static_cast<double>(weight) / kOpsPerWork);
  extent.work = static_cast<int64_t>(std::min(work, 1e18));
  return extent;
}

}  // namespace

bool HasNest(Operation* op) {
  if (!mlir::isa<hlo::CholeskyOp, hlo::TriangularSolveOp>(op)) return mlir::isa<hlo::FusionOp, hlo::CopyOp>(op);
  return op->getNumResults() == 1 && ShapeOf(op->getOperand(0)).back() <= kMaxUnrolledOrder;
}

Nest CopyNest(int from, int to, Value like, kernel::Builder& builder) {
  return ferry::CopyNest(from, to, scalar::StorageType(hlo::ElementTypeOf(like)), SizeOf(like), builder);
}

std::optional<Nest> NestOf(Operation* op, BufferOf buffer_of, kernel::Builder& builder) {
  if (auto fusion = mlir::dyn_cast<hlo::FusionOp>(op)) return WholeNest(fusion, buffer_of, builder);
  const Value result = op->getResult(0);
  if (SizeOf(result) == 0) return std::nullopt;
  if (auto cholesky = mlir::dyn_cast<hlo::CholeskyOp>(op)) return CholeskyNest(cholesky, buffer_of, builder);
  if (auto solve = mlir::dyn_cast<hlo::TriangularSolveOp>(op)) return SolveNest(solve, buffer_of, builder);
  return CopyNest(buffer_of(op->getOperand(0)), buffer_of(result), result, builder);
}

Extent ExtentOf(Operation* op) {
  if (auto fusion = mlir::dyn_cast<hlo::FusionOp>(op)) return ExtentOfFusion(fusion);
  const Value result = op->getResult(0);
  if (mlir::isa<hlo::CopyOp>(op)) return {.points = SizeOf(result), .work = SizeOf(result)};
  const int64_t n = ShapeOf(op->getOperand(0)).back();
  return {.points = BatchOf(result) * (mlir::isa<hlo::CholeskyOp>(op) ? 1 : ShapeOf(result).back()),
          .steps = n * n,
          .work = SizeOf(result) * n};
}

}  // namespace ferry::cuda
