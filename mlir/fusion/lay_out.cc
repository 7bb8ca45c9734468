#include "mlir/fusion/lay_out.h"

#include "mlir/fusion/passes.h"
#include "mlir/optimize/core/evaluate.h"

namespace ferry::hlo {
namespace {

// The outermost loop that `value` is made outside of and `op` inside, with no branch between them.
mlir::Operation* LoopAround(mlir::Operation* op, mlir::Value value) {
  mlir::Operation* loop = nullptr;
  for (; op->getBlock() != value.getParentBlock() && mlir::isa<WhileOp>(op->getParentOp()); op = loop)
    loop = op->getParentOp();
  return loop;
}

// Whether the product may run a few rows at a time in a row fusion, which is a loop around it too.
bool ManyRowsShare(DotOp dot, mlir::Value matrix, const FusionSizes& sizes) {
  const int64_t depth = llvm::product_of(dot.getContractedShape());
  return sizes.panel_bytes > 0 && SizeOf(matrix) == depth * ShapeOf(dot).back() &&
         BytesOf(matrix) >= sizes.min_packed_bytes && BytesOf(matrix) <= sizes.max_shared_factor &&
         SizeOf(dot) / ShapeOf(dot).back() >= sizes.min_sharing_rows;
}

mlir::LogicalResult LayOutInvariants(mlir::ModuleOp module, const Target& target) {
  Layouts layouts(target);
  module.walk([&](DotOp dot) {
    layouts.LayOutFactors(dot, [&](mlir::Value matrix) -> mlir::Operation* {
      if (mlir::Operation* loop = LoopAround(dot, matrix)) return loop;
      return ManyRowsShare(dot, matrix, target.sizes) ? dot : nullptr;
    });
  });
  return mlir::success();
}

}  // namespace

mlir::Value Layouts::Make(mlir::Value matrix, llvm::ArrayRef<int64_t> order, mlir::Operation* place,
                          llvm::function_ref<mlir::Value(Builder&)> build) {
  mlir::OpBuilder op_builder(place);
  mlir::Value& known = known_[{matrix, op_builder.getDenseI64ArrayAttr(order), place}];
  if (known) return known;
  Builder builder(op_builder, matrix.getLoc());
  known = build(builder);
  if (mlir::isa<DotOp>(place))
    known = builder.Create<BarrierOp>(known.getType(), known).getResult(0);  // or it would fuse
  made_.insert(known);
  bytes_made_ += BytesOf(known);
  return known;
}

void Layouts::Transpose(DotOp dot, bool is_lhs, Place place_for) {
  const FusionSizes& sizes = target_.sizes;
  mlir::OpOperand& operand = dot->getOpOperand(is_lhs ? 0 : 1);
  const mlir::Value matrix = operand.get();
  Dims labels(is_lhs ? dot.getLhsDims() : dot.getRhsDims());
  const int64_t column = RankOf(dot) - 1, position = llvm::find(labels, column) - labels.begin();
  auto view = matrix.getDefiningOp<ViewOp>();
  const mlir::Value source = view ? view.getInput() : matrix;
  if (SizeOf(matrix) > SizeOf(source) || position == std::ssize(labels) || labels.back() <= column) return;
  const bool by_vector = SizeOf(dot) * llvm::product_of(dot.getContractedShape()) == SizeOf(matrix);
  if (ShapeOf(dot).back() < sizes.min_transposed_columns || BytesOf(matrix) > sizes.max_laid_out_bytes ||
      (by_vector && ShapeOf(matrix).back() > sizes.max_transposed_row))
    return;
  mlir::Operation* place = place_for(source);
  if (!place) return;

  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(labels)));
  std::rotate(order.begin() + position, order.begin() + position + 1, order.end());
  std::rotate(labels.begin() + position, labels.begin() + position + 1, labels.end());
  operand.set(Make(matrix, order, place, [&](Builder& builder) {
    return builder.Transpose(view ? builder.op_builder().clone(*view)->getResult(0) : matrix, order);
  }));
  is_lhs ? dot.setLhsDims(labels) : dot.setRhsDims(labels);
}

// For a plain product of rows with a matrix whose columns come last.
void Layouts::CutIntoPanels(DotOp dot, Place place_for) {
  const FusionSizes& sizes = target_.sizes;
  const mlir::Value matrix = dot.getRhs();
  const int64_t rank = RankOf(dot), width = sizes.panel_bytes / ElementBytes(ElementTypeOf(matrix));
  if (rank == 0 || !dot.getRhsDims().equals({rank, rank - 1}) || llvm::is_contained(dot.getLhsDims(), rank - 1) ||
      BytesOf(matrix) < sizes.min_packed_bytes || BytesOf(matrix) > sizes.max_laid_out_bytes) {
    return;
  }
  const int64_t depth = ShapeOf(matrix)[0], columns = ShapeOf(matrix)[1], rows = SizeOf(dot) / columns;
  const int64_t padded = llvm::alignTo(columns, width);
  if (padded > columns + columns / 6 || padded == width || rows < sizes.min_packed_rows || rows > sizes.max_packed_rows)
    return;
  mlir::Operation* place = place_for(matrix);
  if (!place) return;

  const mlir::Value panels = Make(matrix, {}, place, [&](Builder& builder) {
    mlir::Value whole = matrix;
    if (padded > columns) {
      const mlir::Value zero = BuildZeros(builder, TypeOf(matrix).clone(Dims()));
      whole = builder.Create<PadOp>(TypeOf(matrix).clone({depth, padded}), matrix, zero, Dims{0, 0}, Dims{0, 0});
    }
    return builder.Transpose(builder.Reshape(whole, {depth, padded / width, width}), {1, 0, 2});
  });
  mlir::OpBuilder op_builder(dot);
  Builder builder(op_builder, dot.getLoc());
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

void Layouts::LayOutFactors(DotOp dot, Place place_for) {
  if (target_.IsForLibrary(dot)) return;
  Transpose(dot, /*is_lhs=*/true, place_for);
  Transpose(dot, /*is_lhs=*/false, place_for);
  if (target_.sizes.panel_bytes > 0) CutIntoPanels(dot, place_for);
}

const PassInfo kLayOutInvariants{"hlo-lay-out-invariants", "Transpose or pack the matrices that loops multiply with",
                                 LayOutInvariants};

}  // namespace ferry::hlo
