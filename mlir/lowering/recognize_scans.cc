// hlo-recognize-scans: cumsum and its kin arrive as a reduction of windows as long as the array, which takes quadratic
// time. This makes them scans.

#include <optional>

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "mlir/lowering/core/emitter.h"
#include "mlir/lowering/passes.h"
#include "mlir/optimize/simplify.h"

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

// A scan of a few long rows leaves lanes and threads idle. This scans chunks of each row side by side, and then folds
// into each what came before it. Each chunk ends on just the value that the next starts from, so a sum of positive
// numbers never falls. The combiner must be commutative, with the inits as its identity.
void SplitIntoChunks(hlo::ScanOp scan) {
  constexpr int64_t kChunks = 32, kMinLength = 4096;
  const int64_t dim = scan.getDim(), size = ShapeOf(scan.getResult(0))[dim];
  if (size < kMinLength) return;
  // Very long chunks are cut again, for many cores. More chunks at once would let the sum of their totals drift.
  const int64_t enough_rows = size >= kChunks * kMinLength ? 4 * kChunks : kChunks / 4;
  if (SizeOf(scan.getResult(0)) / size >= enough_rows) return;
  mlir::OpBuilder builder(scan);
  Emitter b(builder, scan.getLoc());
  const Dims shape(ShapeOf(scan.getResult(0))), zeros(shape.size(), 0);
  const int64_t length = llvm::divideCeilSigned(size, kChunks);
  Dims padded = shape, chunked = shape, ends = shape, shift = zeros;
  padded[dim] = kChunks * length;
  chunked[dim] = ends[dim] = kChunks;
  chunked.insert(chunked.begin() + dim + 1, length);
  shift[dim] = scan.getReverse() ? -1 : 1;

  auto each = [&](ValueRange values, llvm::function_ref<Value(Value, Value)> make) {
    Values made;
    for (auto [value, init] : llvm::zip(values, scan.getInits())) made.push_back(make(value, init));
    return made;
  };
  auto scan_along = [&](ValueRange inputs, int64_t along, bool one_by_one) {
    auto part = b.Create<hlo::ScanOp>(inputs.getTypes(), inputs, scan.getInits(), along, scan.getReverse(), one_by_one);
    mlir::IRMapping mapping;
    scan.getCombiner().cloneInto(&part.getCombiner(), mapping);
    return Values(part.getResults());
  };
  const Values chunks = each(scan.getInputs(), [&](Value input, Value init) {
    return b.Reshape(b.Pad(input, init, padded, zeros, zeros), chunked);
  });
  const Values within = scan_along(chunks, dim + 1, /*one_by_one=*/false);
  const Values totals =
      each(within, [&](Value sums, Value) { return b.Pick(sums, dim + 1, scan.getReverse() ? 0 : length - 1); });
  const Values before = each(scan_along(totals, dim, /*one_by_one=*/true), [&](Value sums, Value init) {
    return b.Broadcast(b.Pad(sums, init, ends, shift, zeros), chunked, OtherDims(std::ssize(chunked), dim + 1));
  });
  scan->replaceAllUsesWith(each(hlo::InlineCombiner(scan.getCombiner(), before, within, b),
                                [&](Value sums, Value) { return b.Slice(b.Reshape(sums, padded), dim, 0, size); }));
  scan.erase();
  SplitIntoChunks(within[0].getDefiningOp<hlo::ScanOp>());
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
  if (op.getAnyOrder()) SplitIntoChunks(scan);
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
