// The product of a matrix with its own transpose is symmetric, as a covariance or a Gram matrix is. One triangle is
// computed, and read twice.

#include "mlir/fusion/passes.h"
#include "mlir/hlo/build/builder.h"
#include "mlir/optimize/core/view_map.h"

namespace ferry::hlo {
namespace {

constexpr int64_t kMinOrder = 128;  // smaller matrices are a tile or two wide
constexpr int64_t kMinDepth = 256;  // fewer steps cost less than reading the triangle across its rows

// An operand, as it was before a conversion and a transpose.
struct Factor {
  mlir::Value array;
  Dims labels;
  bool operator==(const Factor&) const = default;
};

Factor FactorOf(mlir::Value array, llvm::ArrayRef<int64_t> labels) {
  if (auto map = array.getDefiningOp<MapOp>(); map && map.getKind() == Kind::convert) array = map.getInputs()[0];
  auto view = array.getDefiningOp<ViewOp>();
  if (!view || !ViewMap::Of(view).Rearranges(ShapeOf(view.getInput())) || RankOf(view) != RankOf(view.getInput()) ||
      llvm::is_contained(view.getDims(), -1))
    return {array, Dims(labels)};
  Factor factor{view.getInput(), Dims(labels.size())};
  for (auto [dim, label] : llvm::zip(view.getDims(), labels)) factor.labels[dim] = label;
  return factor;
}

// Whether the operands differ only in which of the result's last two dimensions they give.
bool IsSymmetric(DotOp dot) {
  const int64_t row = RankOf(dot) - 2, column = row + 1;
  Factor mirrored = FactorOf(dot.getLhs(), dot.getLhsDims());
  if (row < 0 || llvm::is_contained(mirrored.labels, row) == llvm::is_contained(mirrored.labels, column)) return false;
  for (int64_t& label : mirrored.labels) label = label == row ? column : label == column ? row : label;
  return mirrored == FactorOf(dot.getRhs(), dot.getRhsDims());
}

void Halve(DotOp dot) {
  const llvm::ArrayRef<int64_t> shape = ShapeOf(dot);
  // The triangle is one more array, which should not outgrow the operand.
  if (!IsSymmetric(dot) || shape.back() < kMinOrder ||
      llvm::product_of(dot.getContractedShape()) < std::max(kMinDepth, shape.back()))
    return;
  mlir::OpBuilder ops(dot);
  Builder builder(ops, dot.getLoc());
  auto upper = mlir::cast<DotOp>(ops.clone(*dot));
  upper.setUpperTriangle(true);
  const int64_t row = RankOf(dot) - 2;
  Dims order = llvm::to_vector<6>(llvm::seq(RankOf(dot)));
  std::swap(order[row], order[row + 1]);
  const auto along = [&](int64_t dim) -> mlir::Value {
    return builder.Create<IotaOp>(mlir::RankedTensorType::get(shape, ops.getI32Type()), dim);
  };
  const mlir::Value is_upper = builder.Map(Kind::le, {along(row), along(row + 1)});
  dot.replaceAllUsesWith(builder.Map(Kind::select, {is_upper, upper, builder.Transpose(upper, order)}));
  dot.erase();
}

mlir::LogicalResult HalveProducts(mlir::ModuleOp module, const Target& target) {
  if (!target.suits_library) module.walk(Halve);
  return mlir::success();
}

}  // namespace

const PassInfo kHalveProducts{"hlo-halve-products", "Compute one triangle of a matrix times its own transpose",
                              HalveProducts};

}  // namespace ferry::hlo
