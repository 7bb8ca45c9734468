// A loop over a batch of small arrays, as vmap makes of a solver or a simulation, holds them with the batch as the
// last dimension. Every slice, sum and product of those arrays then fills whole vectors, and shuffles nothing.

#include <llvm/ADT/TypeSwitch.h>

#include "mlir/fusion/batch_shape.h"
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
    return SoleUpdateOf(loop_, number) && llvm::any_of(loop_.getResult(number).getUsers(), [&](Operation* user) {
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
    if (loop->hasAttr(kTiles)) return mlir::WalkResult::advance();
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
