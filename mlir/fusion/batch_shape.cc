#include "mlir/fusion/batch_shape.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/TypeSwitch.h>

#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/optimize/core/evaluate.h"

namespace ferry::hlo {
namespace {

using llvm::ArrayRef;
using mlir::Operation;
using mlir::Value;

constexpr int64_t kMaxMemberSize = 512;     // elements of one array of the batch; larger ones have loops worth keeping
constexpr int64_t kMaxWorkPerGain = 32;     // a smaller gain is not worth disturbing the rest of the loop
constexpr int64_t kCostOfScatteredRow = 6;  // for each element, beside that of a shuffle

bool FillsVectors(int64_t row, int64_t lanes) {
  return row >= lanes && 3 * row > 2 * static_cast<int64_t>(llvm::alignTo(row, lanes));
}

// Of a gather or a scatter.
template <typename Op>
int64_t GainOfIndexing(const BatchShape& batch, Op op, Value array, Value window) {
  const bool picks_members = llvm::is_contained(op.getStartDims(), batch.MoveOf(array).dim);
  return picks_members ? -kCostOfScatteredRow * SizeOf(window) : 0;
}

int64_t GainOfProduct(const BatchShape& batch, DotOp dot) {
  const llvm::SmallVector<Value> arrays = {dot.getLhs(), dot.getRhs(), dot.getResult()};
  const int64_t moved = batch.MovedSize(arrays);
  if (moved == 0) return 0;
  // Wide rows are best made a few at a time, together with the narrow ones.
  for (const Value array : arrays) {
    if (RankOf(array) > 1 && ShapeOf(array)[0] == batch.count && ShapeOf(array).back() >= batch.lanes &&
        !batch.Moves(array))
      return -SizeOf(array);
  }
  // A sum over the batch would end with a sum across lanes for each result.
  const bool sums_batch = batch.Moves(dot.getLhs()) && batch.Moves(dot.getRhs()) && dot.getLhsDims()[0] >= RankOf(dot);
  return sums_batch ? -moved - batch.lanes * SizeOf(dot) : moved;
}

// In elements that need a shuffle or leave lanes empty.
int64_t GainOf(const BatchShape& batch, Operation* op) {
  const int64_t read = batch.MovedSize(op->getOperands()), made = batch.MovedSize(op->getResults());
  return llvm::TypeSwitch<Operation*, int64_t>(op)
      .Case<ConstantOp, IotaOp, MapOp, WhileOp, CaseOp, BarrierOp, YieldOp>([](auto) { return 0; })
      .Case<PadOp, ConcatenateOp>([&](auto) { return made; })
      .Case<ReduceOp, ScanOp>([&](auto) { return read; })
      .Case([&](ViewOp view) {
        const bool has_batch = llvm::is_contained(ShapeOf(view), batch.count);
        return RankOf(view.getInput()) > 0 && has_batch && read + made > 0 ? SizeOf(view) : 0;
      })
      .Case([&](ReshapeOp reshape) {
        return batch.MoveOf(reshape).dim == 0 && batch.MoveOf(reshape.getInput()).dim == 0 ? 0 : -read - made;
      })
      .Case([&](DotOp dot) { return GainOfProduct(batch, dot); })
      .Case([&](GatherOp gather) { return GainOfIndexing(batch, gather, gather.getInput(), gather); })
      .Case([&](ScatterOp scatter) {
        return GainOfIndexing(batch, scatter, scatter.getInputs()[0], scatter.getUpdates()[0]);
      })
      .Default(-read - made);
}

}  // namespace

Move BatchShape::MoveOf(Value value) const {
  const ArrayRef<int64_t> shape = ShapeOf(value);
  const int64_t dim = llvm::find(shape.take_front(2), count) - shape.begin();
  if (dim >= std::min<int64_t>(std::ssize(shape), 2)) return {};
  ArrayRef<int64_t> member = shape.drop_front(dim + 1);
  while (!member.empty() && member.back() == 1) member = member.drop_back();
  const bool is_narrow = !member.empty() && !FillsVectors(member.back(), lanes);
  return {is_narrow && llvm::product_of(member) <= kMaxMemberSize ? dim : -1};
}

int64_t BatchShape::MovedSize(mlir::ValueRange values) const {
  return llvm::sum_of(llvm::map_range(values, [&](Value value) { return Moves(value) ? SizeOf(value) : 0; }));
}

std::optional<BatchShape> FindBatch(WhileOp loop, int64_t lanes) {
  constexpr size_t kMaxCandidates = 4;
  llvm::SmallMapVector<int64_t, int64_t, 4> sizes;
  int64_t work = 0;
  loop.walk([&](Operation* op) {
    if (mlir::isa<ScatterOp, ConstantOp>(op) || IsControlFlow(op)) return;
    for (Value result : op->getResults()) {
      work += SizeOf(result);
      if (RankOf(result) < 2 || !FillsVectors(ShapeOf(result)[0], lanes)) continue;
      sizes[ShapeOf(result)[0]] += BatchShape{ShapeOf(result)[0], lanes}.MovedSize(result);
    }
  });
  auto candidates = sizes.takeVector();
  std::ranges::sort(candidates, std::greater(), [](auto each) { return std::pair(each.second, each.first); });
  const int64_t trips = std::max<int64_t>(KnownTrips(loop).value_or(kUnknownTrips), 1);
  std::optional<BatchShape> best;
  int64_t most = work / kMaxWorkPerGain;
  for (const auto [count, size] : ArrayRef(candidates).take_front(kMaxCandidates)) {
    const BatchShape batch{count, lanes};
    int64_t gain = 0;
    for (const Value state : loop.getInits()) {
      const bool is_new_stack = batch.MoveOf(state).dim > 0 && SplatOf(state);
      if (!is_new_stack) gain -= 2 * batch.MovedSize(state) / trips;
    }
    loop.walk([&](Operation* op) { gain += GainOf(batch, op); });
    if (gain > most) best = batch, most = gain;
  }
  return best;
}

}  // namespace ferry::hlo
