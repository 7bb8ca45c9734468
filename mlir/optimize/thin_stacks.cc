// The gradient of a scan stacks many values for the backward loop that a few instructions make of other stacks, or that
// never change. Their readers make them again, with the same bits, and the stacks become dead code.

#include <mlir/IR/IRMapping.h>

#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/hlo/build/builder.h"
#include "mlir/optimize/dead_code.h"
#include "mlir/optimize/passes.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr int64_t kMaxCost = 4;  // in instructions; more take longer than a store and a load
constexpr int64_t kMaxOps = 12;  // with the free ones

// An array that has a row for each trip. A row's dimensions lie along `dims` of it.
struct Stack {
  Value array;
  llvm::ArrayRef<int64_t> dims;
};

class Thinner {
 public:
  Thinner(WhileOp loop, const CountedLoop& counted, RowOrder order)
      : loop_(loop), body_(loop.getBody().front()), counted_(counted), order_(order) {}

  // Returns whether it has changed anything.
  bool Run() {
    for (const mlir::OpResult result : loop_.getResults()) {
      ScatterOp update = SoleUpdateOf(loop_, result.getResultNumber());
      if (update && ReplacesEachRow(update, counted_) == order_)
        stacks_[update.getUpdates()[0]].push_back({result, update.getDims()});
    }
    if (stacks_.empty()) return false;
    for (const auto& [row, stacks] : stacks_) {
      if (!row.getDefiningOp() || IsOutside(row)) Settle(row, stacks);
    }
    for (Operation& op : body_.without_terminator()) {
      auto gather = mlir::dyn_cast<GatherOp>(op);
      if (gather && IsOutside(gather.getInput()) && ReadsEachRow(gather, counted_) == order_)
        kept_[gather] = {gather.getInput(), gather.getDims()};
      for (const Value result : op.getResults()) {
        if (const auto found = stacks_.find(result); found != stacks_.end()) Settle(result, found->second);
      }
    }
    return has_changed_;
  }

 private:
  bool IsOutside(Value value) const { return value.getParentBlock() != &body_; }

  // Whether a reader can make the value of what is kept. Takes its ops and their cost from the allowances.
  bool CanMake(Value value, int64_t& ops, int64_t& cost) const {
    if (IsOutside(value) || kept_.contains(value)) return true;
    Operation* op = value.getDefiningOp();
    if (!mlir::isa_and_present<ConstantOp, MapOp, ViewOp, ReshapeOp>(op)) return false;
    if (auto map = mlir::dyn_cast<MapOp>(op)) cost -= InfoOf(map.getKind()).cost;
    --ops;
    // A reader should not need a larger row in place of this one.
    return ops >= 0 && cost >= 0 && llvm::all_of(op->getOperands(), [&](Value input) {
             return (IsOutside(input) || SizeOf(input) <= SizeOf(value)) && CanMake(input, ops, cost);
           });
  }

  Value Make(Value value, Value trip, Builder& builder) {
    if (IsOutside(value)) return value;
    const std::tuple key(value, trip, builder.op_builder().getInsertionBlock());
    const Value known = made_.lookup(key);
    if (known && known.getDefiningOp()->isBeforeInBlock(&*builder.op_builder().getInsertionPoint())) return known;
    Value made;
    if (const auto found = kept_.find(value); found != kept_.end()) {
      made = builder.Create<GatherOp>(value.getType(), found->second.array, trip, Dims{0}, found->second.dims);
    } else {
      mlir::IRMapping inputs;
      for (const Value input : value.getDefiningOp()->getOperands()) inputs.map(input, Make(input, trip, builder));
      made = builder.op_builder().clone(*value.getDefiningOp(), inputs)->getResult(0);
    }
    return made_[key] = made;
  }

  static bool ReadsARow(Operation* reader, Value row, const Stack& stack) {
    auto gather = mlir::dyn_cast<GatherOp>(reader);
    return gather && gather.getInput() == stack.array && gather.getType() == row.getType() &&
           gather.getDims() == stack.dims && gather.getStartDims().equals({0}) && RankOf(gather.getStarts()[0]) == 0;
  }

  void Settle(Value row, llvm::ArrayRef<Stack> stacks) {
    for (Stack stack : stacks) {
      int64_t ops = kMaxOps, cost = kMaxCost;
      const auto reads_a_row = [&](Operation* reader) { return ReadsARow(reader, row, stack); };
      if (!llvm::all_of(stack.array.getUsers(), reads_a_row) || !CanMake(row, ops, cost)) {
        kept_.try_emplace(row, stack);
        continue;
      }
      for (Operation* reader : llvm::to_vector(stack.array.getUsers())) {
        mlir::OpBuilder op_builder(reader);
        Builder builder(op_builder, reader->getLoc());
        reader->getResult(0).replaceAllUsesWith(Make(row, mlir::cast<GatherOp>(reader).getStarts()[0], builder));
        has_changed_ = true;
      }
    }
  }

  WhileOp loop_;
  mlir::Block& body_;
  const CountedLoop& counted_;
  const RowOrder order_;
  llvm::MapVector<Value, llvm::SmallVector<Stack, 1>> stacks_;  // by the value of a trip that each holds
  llvm::DenseMap<Value, Stack> kept_;
  llvm::DenseMap<std::tuple<Value, Value, mlir::Block*>, Value> made_;
  bool has_changed_ = false;
};

mlir::LogicalResult ThinStacks(mlir::ModuleOp module) {
  llvm::SmallVector<WhileOp> loops;
  module.walk([&](WhileOp loop) { loops.push_back(loop); });
  bool has_changed = false;
  for (WhileOp loop : loops) {
    const std::optional<CountedLoop> counted = AsCountedLoop(loop);
    for (const RowOrder order : {RowOrder::kUp, RowOrder::kDown})
      has_changed |= counted && Thinner(loop, *counted, order).Run();
  }
  if (has_changed) RemoveDeadCode(module);
  return mlir::success();
}

}  // namespace
}  // namespace ferry::hlo

const ferry::PassInfo ferry::kThinStacks = {"hlo-thin-stacks", "Make cheap values again that a scan would stack",
                                            hlo::ThinStacks};
