// Transposes, once and outside a loop, a matrix that the loop multiplies with, if its rows would otherwise be summed
// lane by lane at every step.

#include "mlir/fusion/passes.h"
#include "mlir/hlo/builder.h"

namespace ferry::hlo {
namespace {

constexpr int64_t kMinColumns = 8;
constexpr int64_t kLongRow = 256;       // a matrix-vector product along rows this long is as fast as it is
constexpr int64_t kMaxBytes = 4 << 20;  // of the extra copy

// The outermost loop that `value` is made outside of and `op` inside, with no branch between them.
mlir::Operation* LoopAround(mlir::Operation* op, mlir::Value value) {
  mlir::Operation* loop = nullptr;
  for (; op->getBlock() != value.getParentBlock() && mlir::isa<WhileOp>(op->getParentOp()); op = loop)
    loop = op->getParentOp();
  return loop;
}

void LayOut(DotOp dot, bool is_lhs) {
  mlir::OpOperand& operand = dot->getOpOperand(is_lhs ? 0 : 1);
  const mlir::Value matrix = operand.get();
  Dims labels(is_lhs ? dot.getLhsDims() : dot.getRhsDims());
  const int64_t column = RankOf(dot) - 1, position = llvm::find(labels, column) - labels.begin();
  auto view = matrix.getDefiningOp<ViewOp>();
  const mlir::Value source = view ? view.getInput() : matrix;
  mlir::Operation* loop = LoopAround(dot, source);
  if (!loop || SizeOf(matrix) > SizeOf(source) || position == std::ssize(labels) || labels.back() <= column) return;
  const bool by_vector = SizeOf(dot) * llvm::product_of(dot.getContractedShape()) == SizeOf(matrix);
  if (ShapeOf(dot).back() < kMinColumns || BytesOf(matrix) > kMaxBytes ||
      (by_vector && ShapeOf(matrix).back() >= kLongRow))
    return;

  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(labels)));
  std::rotate(order.begin() + position, order.begin() + position + 1, order.end());
  std::rotate(labels.begin() + position, labels.begin() + position + 1, labels.end());
  mlir::OpBuilder before_loop(loop);
  operand.set(
      Builder(before_loop, dot.getLoc()).Transpose(view ? before_loop.clone(*view)->getResult(0) : matrix, order));
  is_lhs ? dot.setLhsDims(labels) : dot.setRhsDims(labels);
}

mlir::LogicalResult LayOutInvariants(mlir::ModuleOp module) {
  module.walk([](DotOp dot) {
    LayOut(dot, /*is_lhs=*/true);
    LayOut(dot, /*is_lhs=*/false);
  });
  return mlir::success();
}

}  // namespace

const PassInfo kLayOutInvariants{"hlo-lay-out-invariants", "Transpose the matrices that loops multiply with",
                                 LayOutInvariants};

}  // namespace ferry::hlo
