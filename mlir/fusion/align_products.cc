// Gives a product of a large computed operand that operand's order of rows, and transposes its small result instead.
// The product can then be fused by rows with what makes the operand, as the second one of attention with its softmax.

#include "mlir/fusion/passes.h"
#include "mlir/hlo/build/builder.h"

namespace ferry::hlo {
namespace {

// Whether a map makes it, but for dimensions of size 1 that are added or dropped.
bool IsComputed(mlir::Value value) {
  auto view = value.getDefiningOp<ViewOp>();
  if (!view) return value.getDefiningOp<MapOp>();
  Dims dims;
  for (auto [dim, size] : llvm::zip(view.getDims(), ShapeOf(view))) {
    if (size != 1) dims.push_back(dim);
  }
  return SizeOf(view) == SizeOf(view.getInput()) && llvm::is_sorted(dims) && IsComputed(view.getInput());
}

void Align(DotOp dot, const Target& target) {
  if (target.IsForLibrary(dot)) return;
  const bool is_lhs = SizeOf(dot.getLhs()) >= SizeOf(dot.getRhs());
  const mlir::Value large = is_lhs ? dot.getLhs() : dot.getRhs();
  if (BytesOf(large) < target.sizes.min_uncached_bytes || SizeOf(large) < 2 * SizeOf(dot) || !IsComputed(large)) return;
  const int64_t rank = RankOf(dot);
  const llvm::ArrayRef<int64_t> labels = is_lhs ? dot.getLhsDims() : dot.getRhsDims();
  Dims order(labels.take_while([&](int64_t label) { return label < rank; }));
  if (llvm::any_of(labels.drop_front(order.size()), [&](int64_t label) { return label < rank; })) return;
  for (int64_t label = 0; label < rank; ++label) {
    if (!llvm::is_contained(order, label)) order.push_back(label);
  }
  if (llvm::is_sorted(llvm::filter_to_vector(order, [&](int64_t label) { return ShapeOf(dot)[label] != 1; }))) return;

  auto relabel = [&](auto&& old_labels) {
    return llvm::map_to_vector(old_labels, [&](int64_t label) -> int64_t {
      return label < rank ? llvm::find(order, label) - order.begin() : label;
    });
  };
  const auto shape = llvm::map_to_vector(order, [&](int64_t label) { return ShapeOf(dot)[label]; });
  mlir::OpBuilder op_builder(dot);
  Builder builder(op_builder, dot.getLoc());
  const mlir::Value aligned = builder.Create<DotOp>(dot.getType().clone(shape), dot.getLhs(), dot.getRhs(),
                                                    relabel(dot.getLhsDims()), relabel(dot.getRhsDims()));
  dot.replaceAllUsesWith(builder.Transpose(aligned, relabel(llvm::seq(rank))));
  dot.erase();
}

mlir::LogicalResult AlignProducts(mlir::ModuleOp module, const Target& target) {
  module.walk([&](DotOp dot) { Align(dot, target); });
  return mlir::success();
}

}  // namespace

const PassInfo kAlignProducts{"hlo-align-products", "Keep the order of a large operand's rows in its product",
                              AlignProducts};

}  // namespace ferry::hlo
