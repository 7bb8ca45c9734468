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

// Whether the product may run a few rows at a time in a row fusion, which is a loop around it too. One with a batch
// has to be thin for that, as those of attention are.
bool ManyRowsShare(DotOp dot, mlir::Value matrix, const FusionSizes& sizes) {
  const int64_t depth = llvm::product_of(dot.getContractedShape()), columns = ShapeOf(dot).back();
  const bool may_fuse = SizeOf(matrix) == depth * columns
                            ? BytesOf(matrix) <= sizes.max_shared_factor
                            : std::min(depth, columns) <= sizes.max_thin_side &&
                                  BytesOf(dot) / columns * std::max(depth, columns) >= sizes.min_uncached_bytes;
  return sizes.panel_bytes > 0 && may_fuse && BytesOf(matrix) >= sizes.min_packed_bytes &&
         SizeOf(dot) * depth / SizeOf(matrix) >= sizes.min_sharing_rows;
}

mlir::LogicalResult LayOutInvariants(mlir::ModuleOp module, const Target& target) {
  Layouts layouts(target);
  module.walk([&](DotOp dot) {
    layouts.LayOutFactors(dot, Layouts::Reuse::kInRun, [&](mlir::Value matrix) -> mlir::Operation* {
      if (BytesOf(matrix) > target.sizes.max_laid_out_bytes) return nullptr;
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
  if (IsKept(matrix)) {
    known.getDefiningOp()->setDiscardableAttr(kKept, op_builder.getUnitAttr());
  } else {
    bytes_made_ += BytesOf(known);
  }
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

// The factor that has the result's columns becomes [batch..., panels, summed..., columns of a panel].
bool Layouts::CutIntoPanels(DotOp dot, Reuse reuse, Place place_for) {
  const FusionSizes& sizes = target_.sizes;
  const int64_t rank = RankOf(dot), column = rank - 1, width = sizes.panel_bytes / ElementBytes(ElementTypeOf(dot));
  const bool is_lhs = llvm::is_contained(dot.getLhsDims(), column);
  if (width == 0 || rank == 0 || is_lhs == llvm::is_contained(dot.getRhsDims(), column)) return false;
  const mlir::Value matrix = is_lhs ? dot.getLhs() : dot.getRhs();
  const llvm::ArrayRef<int64_t> labels = is_lhs ? dot.getLhsDims() : dot.getRhsDims();
  auto view = matrix.getDefiningOp<ViewOp>();
  const mlir::Value source = view ? view.getInput() : matrix;
  const int64_t columns = ShapeOf(dot).back(), padded = llvm::alignTo(columns, width);
  const int64_t rows = SizeOf(dot) * llvm::product_of(dot.getContractedShape()) / SizeOf(matrix);
  const bool is_thin_batch = rows * columns < SizeOf(dot) && ManyRowsShare(dot, matrix, sizes);
  // Many rows hide the packing, but not a constant's way from memory.
  if (SizeOf(matrix) > SizeOf(source) || BytesOf(matrix) < sizes.min_packed_bytes || padded > columns + columns / 6 ||
      (padded == width && !is_thin_batch) || rows < sizes.min_packed_rows ||
      (rows > sizes.max_packed_rows && (reuse == Reuse::kAcrossRuns ? padded > columns : !is_thin_batch))) {
    return false;
  }
  mlir::Operation* place = place_for(source);
  if (!place) return false;

  Dims order = llvm::to_vector<6>(llvm::seq<int64_t>(std::ssize(labels)));
  std::ranges::sort(order, {}, [&](int64_t dim) { return labels[dim] == column ? INT64_MAX : labels[dim]; });
  const int64_t batch = llvm::count_if(labels, [&](int64_t label) { return label < column; });
  Dims key = order;
  key.push_back(batch);
  const mlir::Value panels = Make(matrix, key, place, [&](Builder& builder) {
    mlir::Value whole = builder.Transpose(view ? builder.op_builder().clone(*view)->getResult(0) : matrix, order);
    Dims shape(ShapeOf(whole)), zeros(shape.size(), 0);
    shape.back() = padded;
    if (padded > columns) {
      const mlir::Value zero = BuildZeros(builder, TypeOf(matrix).clone(Dims()));
      whole = builder.Create<PadOp>(TypeOf(matrix).clone(shape), whole, zero, zeros, zeros);
    }
    Dims moved = llvm::to_vector<6>(llvm::seq<int64_t>(std::ssize(shape) + 1));
    std::rotate(moved.begin() + batch, moved.end() - 2, moved.end() - 1);
    shape.back() /= width;
    shape.push_back(width);
    return builder.Transpose(builder.Reshape(whole, shape), moved);
  });

  mlir::OpBuilder op_builder(dot);
  Builder builder(op_builder, dot.getLoc());
  const auto shifted = [&](int64_t label) { return label + (label >= column); };
  Dims shape(ShapeOf(dot)),
      panel_labels = llvm::map_to_vector<6>(order, [&](int64_t dim) { return shifted(labels[dim]); });
  panel_labels.insert(panel_labels.begin() + batch, column);
  shape.back() = padded;
  const Dims padded_shape = shape;
  shape.back() /= width;
  shape.push_back(width);
  const mlir::Value product =
      builder.Create<DotOp>(dot.getType().clone(shape), is_lhs ? dot.getRhs() : dot.getLhs(), panels,
                            llvm::map_to_vector(is_lhs ? dot.getRhsDims() : dot.getLhsDims(), shifted), panel_labels);
  dot.replaceAllUsesWith(builder.Slice(builder.Reshape(product, padded_shape), column, 0, columns));
  dot.erase();
  return true;
}

void Layouts::LayOutFactors(DotOp dot, Reuse reuse, Place place_for) {
  if (target_.IsForLibrary(dot) || SizeOf(dot.getLhs()) == 0 || SizeOf(dot.getRhs()) == 0 ||
      CutIntoPanels(dot, reuse, place_for)) {
    return;
  }
  Transpose(dot, /*is_lhs=*/true, place_for);
  Transpose(dot, /*is_lhs=*/false, place_for);
}

const PassInfo kLayOutInvariants{"hlo-lay-out-invariants", "Transpose or pack the matrices that loops multiply with",
                                 LayOutInvariants};

}  // namespace ferry::hlo
