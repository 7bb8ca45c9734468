// Lays out, once and outside a loop, a matrix that the loop multiplies with: transposed, if its rows would otherwise be
// summed lane by lane at every step, and in panels, if each step would pack it again for a few rows.

#include "mlir/fusion/passes.h"
#include "mlir/hlo/build/builder.h"
#include "mlir/optimize/evaluate.h"

namespace ferry::hlo {
namespace {

// The outermost loop that `value` is made outside of and `op` inside, with no branch between them.
mlir::Operation* LoopAround(mlir::Operation* op, mlir::Value value) {
  mlir::Operation* loop = nullptr;
  for (; op->getBlock() != value.getParentBlock() && mlir::isa<WhileOp>(op->getParentOp()); op = loop)
    loop = op->getParentOp();
  return loop;
}

void Transpose(DotOp dot, bool is_lhs, const FusionSizes& sizes) {
  mlir::OpOperand& operand = dot->getOpOperand(is_lhs ? 0 : 1);
  const mlir::Value matrix = operand.get();
  Dims labels(is_lhs ? dot.getLhsDims() : dot.getRhsDims());
  const int64_t column = RankOf(dot) - 1, position = llvm::find(labels, column) - labels.begin();
  auto view = matrix.getDefiningOp<ViewOp>();
  const mlir::Value source = view ? view.getInput() : matrix;
  mlir::Operation* loop = LoopAround(dot, source);
  if (!loop || SizeOf(matrix) > SizeOf(source) || position == std::ssize(labels) || labels.back() <= column) return;
  const bool by_vector = SizeOf(dot) * llvm::product_of(dot.getContractedShape()) == SizeOf(matrix);
  if (ShapeOf(dot).back() < sizes.min_transposed_columns || BytesOf(matrix) > sizes.max_laid_out_bytes ||
      (by_vector && ShapeOf(matrix).back() > sizes.max_transposed_row))
    return;

  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(labels)));
  std::rotate(order.begin() + position, order.begin() + position + 1, order.end());
  std::rotate(labels.begin() + position, labels.begin() + position + 1, labels.end());
  mlir::OpBuilder before_loop(loop);
  operand.set(
      Builder(before_loop, dot.getLoc()).Transpose(view ? before_loop.clone(*view)->getResult(0) : matrix, order));
  is_lhs ? dot.setLhsDims(labels) : dot.setRhsDims(labels);
}

// For a plain product of rows with a matrix whose columns come last.
void CutIntoPanels(DotOp dot, const FusionSizes& sizes) {
  const mlir::Value matrix = dot.getRhs();
  const int64_t rank = RankOf(dot), width = sizes.panel_bytes / ElementBytes(ElementTypeOf(matrix));
  mlir::Operation* loop = LoopAround(dot, matrix);
  if (!loop || rank == 0 || !dot.getRhsDims().equals({rank, rank - 1}) ||
      llvm::is_contained(dot.getLhsDims(), rank - 1) || BytesOf(matrix) < sizes.min_packed_bytes ||
      BytesOf(matrix) > sizes.max_laid_out_bytes) {
    return;
  }
  const int64_t depth = ShapeOf(matrix)[0], columns = ShapeOf(matrix)[1], rows = SizeOf(dot) / columns;
  const int64_t padded = llvm::alignTo(columns, width);
  if (padded > columns + columns / 6 || padded == width || rows < sizes.min_packed_rows || rows > sizes.max_packed_rows)
    return;

  mlir::OpBuilder op_builder(loop);
  Builder builder(op_builder, dot.getLoc());
  mlir::Value whole = matrix;
  if (padded > columns) {
    const auto type = mlir::cast<mlir::RankedTensorType>(matrix.getType());
    const mlir::Value zero = BuildZeros(builder, type.clone(Dims()));
    whole = builder.Create<PadOp>(type.clone({depth, padded}), matrix, zero, Dims{0, 0}, Dims{0, 0});
  }
  const mlir::Value panels = builder.Transpose(builder.Reshape(whole, {depth, padded / width, width}), {1, 0, 2});
  op_builder.setInsertionPoint(dot);
  Dims shape(ShapeOf(dot)), lhs_labels(dot.getLhsDims());
  shape.back() = padded;
  const Dims padded_shape = shape;
  shape.back() /= width;
  shape.push_back(width);
  for (int64_t& label : lhs_labels) label += label == rank;
  const mlir::Value product = builder.Create<DotOp>(dot.getType().clone(shape), dot.getLhs(), panels, lhs_labels,
                                                    Dims{rank - 1, rank + 1, rank});
  dot.replaceAllUsesWith(builder.Slice(builder.Reshape(product, padded_shape), rank - 1, 0, columns));
  dot.erase();
}

mlir::LogicalResult LayOutInvariants(mlir::ModuleOp module, const Target& target) {
  module.walk([&](DotOp dot) {
    if (target.IsForLibrary(dot)) return;
    Transpose(dot, /*is_lhs=*/true, target.sizes);
    Transpose(dot, /*is_lhs=*/false, target.sizes);
    if (target.sizes.panel_bytes > 0) CutIntoPanels(dot, target.sizes);
  });
  return mlir::success();
}

}  // namespace

const PassInfo kLayOutInvariants{"hlo-lay-out-invariants", "Transpose or pack the matrices that loops multiply with",
                                 LayOutInvariants};

}  // namespace ferry::hlo
