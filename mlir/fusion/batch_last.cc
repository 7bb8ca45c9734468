// A loop over a batch of small arrays, as vmap makes of a solver or a simulation, holds them with the batch as the
// last dimension. Every slice, sum and product of those arrays then fills whole vectors, and shuffles nothing.

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/TypeSwitch.h>

#include "mlir/fusion/passes.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/core/view_map.h"
#include "mlir/optimize/dead_code.h"

namespace ferry::hlo {
namespace {

using llvm::ArrayRef;
using mlir::Operation;
using mlir::OpOperand;
using mlir::Value;

constexpr int64_t kMaxMemberSize = 512;  // elements of one array of the batch; larger ones have loops worth keeping
constexpr int64_t kUnknownTrips = 16;
constexpr int64_t kMaxWorkPerGain = 32;     // a smaller gain is not worth disturbing the rest of the loop
constexpr int64_t kCostOfScatteredRow = 6;  // for each element, beside that of a shuffle

// The transposition that takes one dimension to the end, or none.
struct Move {
  int64_t dim = -1;

  bool operator==(const Move&) const = default;
  int64_t PlaceOf(int64_t old, int64_t rank) const {
    return dim < 0 || old < dim ? old : old == dim ? rank - 1 : old - 1;
  }
  Dims Apply(ArrayRef<int64_t> list) const {
    Dims moved(list);
    if (dim >= 0) std::rotate(moved.begin() + dim, moved.begin() + dim + 1, moved.end());
    return moved;
  }
  Dims PlacesOf(ArrayRef<int64_t> dims, int64_t rank) const {
    return llvm::map_to_vector<6>(dims, [&](int64_t old) { return old < rank ? PlaceOf(old, rank) : old; });
  }
};

bool FillsVectors(int64_t row, int64_t lanes) {
  return row >= lanes && 3 * row > 2 * static_cast<int64_t>(llvm::alignTo(row, lanes));
}

struct BatchShape {
  int64_t count, lanes;

  // The batch is the first dimension, or follows that of a scan's trips.
  Move MoveOf(ArrayRef<int64_t> shape) const {
    const int64_t dim = llvm::find(shape.take_front(2), count) - shape.begin();
    if (dim >= std::min<int64_t>(std::ssize(shape), 2)) return {};
    ArrayRef<int64_t> member = shape.drop_front(dim + 1);
    while (!member.empty() && member.back() == 1) member = member.drop_back();
    const bool is_narrow = !member.empty() && !FillsVectors(member.back(), lanes);
    return {is_narrow && llvm::product_of(member) <= kMaxMemberSize ? dim : -1};
  }
  Move MoveOf(Value value) const { return MoveOf(ShapeOf(value)); }
  bool Moves(Value value) const { return MoveOf(value).dim >= 0; }
  int64_t MovedSize(mlir::ValueRange values) const {
    return llvm::sum_of(llvm::map_range(values, [&](Value value) { return Moves(value) ? SizeOf(value) : 0; }));
  }
};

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

// The size of the batch that gains most, if any repays transposing the loop's arrays before and after it.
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
  const std::optional<CountedLoop> counted = AsCountedLoop(loop);
  const int64_t trips = counted ? std::max<int64_t>(counted->trips, 1) : kUnknownTrips;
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

// Changes the types of a loop's values in place, and puts a view wherever a user needs another order.
class Mover {
 public:
  Mover(WhileOp loop, BatchShape batch) : loop_(loop), batch_(batch) {}

  void Run() {
    auto moves = llvm::map_to_vector(loop_.getResults(), [&](Value result) { return batch_.MoveOf(result); });
    for (auto [number, move] : llvm::enumerate(moves)) {
      if (move.dim > 0 && IsOutputStack(number)) move = {};
    }
    VisitControlFlow(loop_, moves);
    for (Value result : loop_.getResults()) {
      if (moves_.lookup(result).dim < 0) continue;
      mlir::OpBuilder op_builder(loop_->getNextNode());
      const Value restored = Reordered(op_builder, result, {});
      result.replaceAllUsesExcept(restored, restored.getDefiningOp());
      for (Operation* user : llvm::to_vector(restored.getUsers())) {
        auto view = mlir::dyn_cast<ViewOp>(user);
        if (!view) continue;
        op_builder.setInsertionPoint(view);
        Builder builder(op_builder, view.getLoc());
        view.replaceAllUsesWith(BuildView(builder, restored, ViewMap::Of(view)));
      }
    }
  }

 private:
  // Such a state is only written, and moving it back would take a second array of its size.
  bool IsOutputStack(unsigned number) {
    const Value state = loop_.getBody().getArgument(number);
    auto scatter = loop_.getBody().front().back().getOperand(number).getDefiningOp<ScatterOp>();
    return scatter && state.hasOneUse() && scatter.getInputs()[0] == state && scatter->hasOneUse() &&
           llvm::any_of(loop_.getResult(number).getUsers(), [&](Operation* user) {
             return user->getBlock() == loop_->getBlock() && !mlir::isa<ViewOp>(user);
           });
  }

  bool IsCaptured(Value value) { return !loop_->isAncestor(value.getParentBlock()->getParentOp()); }

  void Retype(Value value, Move move) {
    if (move.dim < 0 || move.dim == RankOf(value) - 1) return;
    value.setType(TypeOf(value).clone(move.Apply(ShapeOf(value))));
    moves_[value] = move;
  }

  Value Reordered(mlir::OpBuilder& op_builder, Value value, Move wanted) {
    Builder builder(op_builder, value.getLoc());
    const int64_t rank = RankOf(value);
    const Dims order = moves_.lookup(value).PlacesOf(wanted.Apply(llvm::to_vector(llvm::seq(rank))), rank);
    ViewMap map = ViewMap::Identity(llvm::map_to_vector(order, [&](int64_t dim) { return ShapeOf(value)[dim]; }));
    map.dims = order;
    const auto splat = SplatOf(value);
    if (!splat) return BuildView(builder, value, map);
    const Value filled = BuildConstant(builder, TypeOf(value).clone(map.shape), *splat);
    filled.getDefiningOp()->setDiscardableAttrs(value.getDefiningOp()->getDiscardableAttrDictionary());
    return filled;
  }

  void Read(OpOperand& use, Move wanted) {
    const Value value = use.get();
    if (moves_.lookup(value) == wanted || RankOf(value) == 0) return;
    mlir::OpBuilder op_builder(use.getOwner());
    if (IsCaptured(value)) op_builder.setInsertionPointAfterValue(value);  // Outside any further loop too
    Value& known = copies_[{value, wanted.dim, op_builder.getInsertionBlock()}];
    if (!known) known = Reordered(op_builder, value, wanted);
    use.set(known);
  }
  void Read(llvm::MutableArrayRef<OpOperand> uses, Move wanted) {
    for (OpOperand& use : uses) Read(use, wanted);
  }

  // For an op that takes any order. A scan's input is not copied for the sake of the one row that a trip reads.
  Move ReadAsItIs(OpOperand& use) {
    const Value value = use.get();
    if (!IsCaptured(value)) return moves_.lookup(value);
    Move move = batch_.MoveOf(value);
    if (move.dim > 0 && !value.getDefiningOp<ViewOp>()) move = {};
    Read(use, move);
    return move;
  }

  Move MoveOfOld(Value value) { return moves_.contains(value) ? moves_[value] : batch_.MoveOf(value); }

  void VisitControlFlow(Operation* op, ArrayRef<Move> moves) {
    for (auto [use, move] : llvm::zip(op->getOpOperands(), moves)) Read(use, move);
    for (mlir::Region& region : op->getRegions()) {
      for (auto [state, move] : llvm::zip(region.getArguments(), moves)) Retype(state, move);
      for (Operation& inner : llvm::make_early_inc_range(region.front().without_terminator())) Visit(&inner);
      for (auto [use, move] : llvm::zip(region.front().back().getOpOperands(), moves)) Read(use, move);
    }
    for (auto [result, move] : llvm::zip(op->getResults(), moves)) Retype(result, move);
  }

  void Visit(Operation* op) {
    if (IsControlFlow(op)) {
      return VisitControlFlow(op,
                              llvm::map_to_vector(op->getResults(), [&](Value each) { return batch_.MoveOf(each); }));
    }
    if (mlir::isa<BarrierOp>(op)) {
      for (auto [input, result] : llvm::zip(op->getOperands(), op->getResults())) Retype(result, moves_.lookup(input));
      return;
    }
    const Move move =
        llvm::TypeSwitch<Operation*, Move>(op)
            .Case<IotaOp, MapOp, ViewOp, ReshapeOp, PadOp, ConcatenateOp, GatherOp, ScatterOp, ReduceOp, ScanOp, DotOp>(
                [&](auto typed) { return Adjust(typed, batch_.MoveOf(op->getResult(0))); })
            .Default([&](Operation*) { return Keep(op); });
    for (Value result : op->getResults()) Retype(result, move);
  }

  Move Keep(Operation* op) {
    Read(op->getOpOperands(), {});
    return {};
  }

  // Each of these is given the move that suits the op's results, and returns the one that they get.

  static Move Adjust(IotaOp op, Move move) {
    op.setDim(move.PlaceOf(static_cast<int64_t>(op.getDim()), RankOf(op)));
    return move;
  }

  Move Adjust(MapOp op, Move move) {
    Read(op->getOpOperands(), move);
    return move;
  }

  Move Adjust(ViewOp op, Move move) {
    const Move from = ReadAsItIs(op.getInputMutable());
    op.setDims(move.Apply(from.PlacesOf(op.getDims(), RankOf(op.getInput()))));
    op.setSteps(move.Apply(op.getSteps()));
    op.setOffsets(from.Apply(op.getOffsets()));
    return move;
  }

  Move Adjust(ReshapeOp op, Move move) {
    if (move.dim != 0 || MoveOfOld(op.getInput()).dim != 0) return Keep(op);
    Read(op.getInputMutable(), move);
    return move;
  }

  Move Adjust(PadOp op, Move move) {
    Read(op.getInputMutable(), move);
    op.setLow(move.Apply(op.getLow()));
    op.setInterior(move.Apply(op.getInterior()));
    return move;
  }

  template <typename Op>
  Move AdjustAlongDim(Op op, Move move) {
    Read(op->getOpOperands(), move);
    op.setDim(move.PlaceOf(static_cast<int64_t>(op.getDim()), RankOf(op->getResult(0))));
    return move;
  }
  Move Adjust(ConcatenateOp op, Move move) { return AdjustAlongDim(op, move); }
  Move Adjust(ScanOp op, Move move) { return AdjustAlongDim(op, move); }

  template <typename Op>
  void AdjustIndexing(Op op, Move array, Move window) {
    const int64_t rank = RankOf(op->getOperand(0));
    Read(op.getStartsMutable(), window);
    op.setStartDims(array.PlacesOf(op.getStartDims(), rank));
    op.setDims(window.Apply(array.PlacesOf(op.getDims(), rank)));
  }

  Move Adjust(GatherOp op, Move move) {
    AdjustIndexing(op, ReadAsItIs(op.getInputMutable()), move);
    return move;
  }

  Move Adjust(ScatterOp op, Move move) {
    if (mlir::isa<mlir::BlockArgument>(op.getInputs()[0]) && !IsCaptured(op.getInputs()[0]))
      move = moves_.lookup(op.getInputs()[0]);
    // Updates that may collide keep their order.
    const Move window = op.getUnique() ? MoveOfOld(op.getUpdates()[0]) : Move();
    Read(op.getInputsMutable(), move);
    Read(op.getUpdatesMutable(), window);
    AdjustIndexing(op, move, window);
    return move;
  }

  Move Adjust(ReduceOp op, Move) {
    const Move from = MoveOfOld(op.getInputs()[0]);
    const Dims old(op.getDims());
    const bool folds_batch = llvm::is_contained(old, from.dim);
    if (from.dim < 0 || (folds_batch && old.size() > 1 && !op.getAnyOrder())) return Keep(op);
    Read(op->getOpOperands(), from);
    Dims dims = from.PlacesOf(old, RankOf(op.getInputs()[0]));
    llvm::sort(dims);
    op.setDims(dims);
    return {folds_batch ? -1 : from.dim - llvm::count_if(old, [&](int64_t dim) { return dim < from.dim; })};
  }

  Move Adjust(DotOp op, Move move) {
    op.setLhsDims(ReadAsItIs(op.getLhsMutable()).Apply(move.PlacesOf(op.getLhsDims(), RankOf(op))));
    op.setRhsDims(ReadAsItIs(op.getRhsMutable()).Apply(move.PlacesOf(op.getRhsDims(), RankOf(op))));
    return move;
  }

  WhileOp loop_;
  const BatchShape batch_;
  llvm::DenseMap<Value, Move> moves_;  // of the values whose types have changed
  llvm::DenseMap<std::tuple<Value, int64_t, mlir::Block*>, Value> copies_;
};

mlir::LogicalResult PutBatchesLast(mlir::ModuleOp module, const Target& target) {
  if (target.sizes.batch_lanes == 0) return mlir::success();
  llvm::SmallVector<std::pair<WhileOp, BatchShape>> chosen;
  module.walk<mlir::WalkOrder::PreOrder>([&](WhileOp loop) {
    const std::optional<BatchShape> batch = FindBatch(loop, target.sizes.batch_lanes);
    if (batch) chosen.emplace_back(loop, *batch);
    return batch ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
  });
  for (auto [loop, batch] : chosen) Mover(loop, batch).Run();
  if (!chosen.empty()) RemoveDeadCode(module);
  return mlir::success();
}

}  // namespace

const PassInfo kBatchLast{"hlo-batch-last", "Hold a loop's batches of small arrays with the batch innermost",
                          PutBatchesLast};

}  // namespace ferry::hlo
