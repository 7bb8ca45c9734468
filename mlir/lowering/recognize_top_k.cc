// hlo-recognize-top-k: shortens an argsort, and the arrays that it permutes, to the leading part that is read.

#include <algorithm>
#include <optional>
#include <vector>

#include "mlir/lowering/core/emitter.h"
#include "mlir/lowering/passes.h"

namespace ferry::lowering {
namespace {

// An array whose element i along `dim` depends on position i of the argsort, and on no other.
struct Sorted {
  Value value;
  int64_t dim;
};

// The result of `user`, if it is such an array too.
std::optional<Sorted> Follow(const Sorted& from, Operation* user) {
  if (mlir::isa<hlo::MapOp>(user) && user->getNumOperands() == 1) return Sorted{user->getResult(0), from.dim};
  if (auto gather = mlir::dyn_cast<hlo::GatherOp>(user)) {
    const bool permutes =
        gather.getStarts().size() == 1 && gather.getInput() != from.value && gather.getDims()[from.dim] == -1;
    return permutes ? std::optional(Sorted{gather, from.dim}) : std::nullopt;
  }
  auto view = mlir::dyn_cast<hlo::ViewOp>(user);
  if (!view || llvm::count(view.getDims(), from.dim) != 1) return std::nullopt;
  const int64_t dim = llvm::find(view.getDims(), from.dim) - view.getDims().begin();
  const bool whole = view.getSteps()[dim] == 1 && ShapeOf(view)[dim] == ShapeOf(from.value)[from.dim];
  return whole ? std::optional(Sorted{view, dim}) : std::nullopt;
}

// How many leading elements `user` needs.
int64_t CountRead(const Sorted& from, Operation* user) {
  auto view = mlir::dyn_cast<hlo::ViewOp>(user);
  if (!view) return ShapeOf(from.value)[from.dim];
  int64_t last = view.getOffsets()[from.dim];
  for (auto [dim, step, size] : llvm::zip(view.getDims(), view.getSteps(), ShapeOf(view))) {
    if (dim == from.dim && step > 0) last += step * (size - 1);
  }
  return last + 1;
}

void Shorten(hlo::ArgsortOp op) {
  std::vector<Sorted> arrays = {{op, RankOf(op) - 1}};
  int64_t count = 1;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Sorted array = arrays[i];
    for (Operation* user : array.value.getUsers()) {
      if (const std::optional<Sorted> next = Follow(array, user)) {
        arrays.push_back(*next);
      } else {
        count = std::max(count, CountRead(array, user));
      }
    }
  }
  if (count >= ShapeOf(op).back()) return;
  for (auto [value, dim] : arrays) {
    Dims shape(ShapeOf(value));
    shape[dim] = count;
    value.setType(TypeOf(value).clone(shape));
  }
}

LogicalResult RecognizeTopK(mlir::ModuleOp module) {
  module.walk(Shorten);
  return mlir::success();
}

}  // namespace

const PassInfo kRecognizeTopKPass = {"hlo-recognize-top-k", "Sort only as many elements as are read", RecognizeTopK};

}  // namespace ferry::lowering
