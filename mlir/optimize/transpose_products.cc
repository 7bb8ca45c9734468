// Makes a product, and the elementwise ops that follow it, in the order in which they are read. Under vmap JAX puts the
// batch last in a product and first everywhere else, and a short last dimension leaves most lanes empty.

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/IRMapping.h>

#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/dead_code.h"
#include "mlir/optimize/passes.h"
#include "mlir/optimize/simplify.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr size_t kMaxFollowers = 128;

struct Followers {
  llvm::SmallSetVector<Operation*, 16> maps;
  llvm::SmallVector<ViewOp> transposes;  // all alike, and the only other users
};

std::optional<Followers> FollowersOf(DotOp dot) {
  Followers found;
  for (size_t i = 0; i <= found.maps.size(); ++i) {
    for (Operation* user : (i == 0 ? dot : found.maps[i - 1])->getUsers()) {
      if (user->getBlock() != dot->getBlock() || found.maps.size() > kMaxFollowers) return std::nullopt;
      if (auto view = mlir::dyn_cast<ViewOp>(user)) {
        found.transposes.push_back(view);
      } else if (mlir::isa<MapOp>(user)) {
        found.maps.insert(user);
      } else {
        return std::nullopt;
      }
    }
  }
  if (found.transposes.empty()) return std::nullopt;
  const ViewMap map = ViewMap::Of(found.transposes[0]);
  // Another array would then be read across its rows. A broadcast, such as a bias, does not mind.
  const auto follows = [&](Value input) {
    auto view = input.getDefiningOp<ViewOp>();
    return input == dot || found.maps.contains(input.getDefiningOp()) || SplatOf(input) ||
           (view && (SizeOf(view.getInput()) < SizeOf(view) || map.After(ViewMap::Of(view)).KeepsOrder()));
  };
  const bool fits = map.Rearranges(ShapeOf(dot)) &&
                    llvm::all_of(found.transposes, [&](ViewOp view) { return ViewMap::Of(view) == map; }) &&
                    llvm::all_of(found.maps, [&](Operation* op) { return llvm::all_of(op->getOperands(), follows); });
  return fits ? std::optional(std::move(found)) : std::nullopt;
}

void Transpose(DotOp dot, Followers followers) {
  const ViewMap map = ViewMap::Of(followers.transposes[0]);
  mlir::OpBuilder op_builder(dot);
  Builder at_dot(op_builder, dot.getLoc());
  const Value product = FoldViewIntoDot(map, dot, at_dot);
  if (!product) return;
  mlir::IRMapping transposed;
  transposed.map(dot.getResult(), product);
  auto maps = followers.maps.takeVector();
  llvm::sort(maps, [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); });
  for (auto op : llvm::map_range(maps, llvm::CastTo<MapOp>)) {
    op_builder.setInsertionPoint(op);
    Builder builder(op_builder, op.getLoc());
    const auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value input) {
      return transposed.contains(input) ? transposed.lookup(input) : BuildView(builder, input, map);
    });
    transposed.map(op.getResult(),
                   builder.Create<MapOp>(op.getType().clone(map.shape), op.getKind(), inputs).getResult());
  }
  for (ViewOp view : followers.transposes) view.replaceAllUsesWith(transposed.lookup(view.getInput()));
}

mlir::LogicalResult TransposeProducts(mlir::ModuleOp module) {
  llvm::SmallVector<DotOp> dots;
  module.walk([&](DotOp dot) { dots.push_back(dot); });
  for (DotOp dot : dots) {
    if (auto followers = FollowersOf(dot)) Transpose(dot, std::move(*followers));
  }
  RemoveDeadCode(module);
  return mlir::success();
}

}  // namespace
}  // namespace ferry::hlo

const ferry::PassInfo ferry::kTransposeProducts = {
    "hlo-transpose-products", "Make products and their epilogues in the order in which they are read",
    hlo::TransposeProducts};
