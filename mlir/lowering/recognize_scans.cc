// hlo-recognize-scans: cumsum and its kin arrive as a reduction of windows as long as the array, which takes quadratic
// time. This makes them scans.

#include <optional>

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "mlir/lowering/emitter.h"
#include "mlir/lowering/passes.h"

namespace ferry::lowering {
namespace {

struct Prefixes {
  Value array;
  bool reverse;
};

// Matches windows along `dim` that end, or start, at each element in turn, and are filled up with `init`.
std::optional<Prefixes> MatchPrefixes(Value windows, Value init, int64_t dim) {
  auto view = windows.getDefiningOp<hlo::ViewOp>();
  auto pad = view ? view.getInput().getDefiningOp<hlo::PadOp>() : nullptr;
  if (!pad || pad.getFill() != init || dim >= RankOf(pad)) return std::nullopt;

  const int64_t rank = RankOf(pad), size = ShapeOf(pad.getInput())[dim];
  const bool reverse = pad.getLow()[dim] == 0;
  Dims shape(ShapeOf(pad.getInput())), dims = Sequence(rank), low(rank, 0);
  shape.insert(shape.begin() + dim, size);
  dims.insert(dims.begin() + dim, dim);
  low[dim] = reverse ? 0 : size - 1;
  const Dims zeros(rank, 0);
  if (!ShapeOf(view).equals(shape) || !view.getDims().equals(dims) || !view.getSteps().equals(Dims(rank + 1, 1)) ||
      !view.getOffsets().equals(zeros) || !pad.getLow().equals(low) || !pad.getInterior().equals(zeros)) {
    return std::nullopt;
  }
  return Prefixes{pad.getInput(), reverse};
}

// A reverse scan's running value comes from later in the array than the new element.
void SwapOldAndNew(mlir::Block& combiner) {
  const unsigned count = combiner.getNumArguments() / 2;
  for (unsigned i = 0; i < count; ++i) {
    mlir::BlockArgument old = combiner.getArgument(i);
    old.replaceAllUsesWith(combiner.addArgument(old.getType(), old.getLoc()));
  }
  combiner.eraseArguments(0, count);
}

// A scan folds the initial value in only once, which the specification allows.
bool ReplaceWithScan(hlo::ReduceOp op) {
  if (op.getDims().size() != 1 || op.getDims()[0] == 0) return false;
  const int64_t dim = op.getDims()[0] - 1;
  Values arrays;
  bool reverse = false;
  for (auto [input, init] : llvm::zip(op.getInputs(), op.getInits())) {
    const std::optional<Prefixes> prefixes = MatchPrefixes(input, init, dim);
    if (!prefixes || (!arrays.empty() && prefixes->reverse != reverse)) return false;
    arrays.push_back(prefixes->array);
    reverse = prefixes->reverse;
  }
  mlir::OpBuilder builder(op);
  auto scan = hlo::ScanOp::create(builder, op.getLoc(), op.getResultTypes(), arrays, op.getInits(), dim, reverse);
  scan.getCombiner().takeBody(op.getCombiner());
  if (reverse && !op.getAnyOrder()) SwapOldAndNew(scan.getCombiner().front());
  op->replaceAllUsesWith(scan);
  op.erase();
  return true;
}

LogicalResult RecognizeScans(mlir::ModuleOp module) {
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    bool changed = false;
    function.walk([&](hlo::ReduceOp op) { changed |= ReplaceWithScan(op); });
    if (changed) EraseDeadOps(function.front());
  }
  return mlir::success();
}

}  // namespace

const PassInfo kRecognizeScansPass = {"hlo-recognize-scans", "Turn cumulative window reductions into scans",
                                      RecognizeScans};

}  // namespace ferry::lowering
