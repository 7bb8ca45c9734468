// A loop that takes a batch of tiny arrays apart and stacks them again, as vmap makes of `jnp.array([dx, dy, dz])`,
// holds each of their elements as an array of its own. Its trip is then elementwise, and fuses into one kernel.

#include <llvm/ADT/TypeSwitch.h>

#include "mlir/fusion/passes.h"
#include "mlir/fusion/storage.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/build/control_flow.h"
#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/dead_code.h"
#include "mlir/optimize/simplify.h"

namespace ferry::hlo {
namespace {

using llvm::ArrayRef;
using mlir::Operation;
using mlir::Value;

constexpr int64_t kMaxFields = 12;                         // more outgrow the registers
constexpr int64_t kMaxSplitWeight = 4 * kMaxKernelWeight;  // more costs too much compile time

// An array of the batch's size for each element of a member, in row-major order.
using Fields = llvm::SmallVector<Value, 4>;

int64_t FieldCountOf(Value value) { return llvm::product_of(ShapeOf(value).drop_front()); }

// The index of each element of a member; its first entry, for the batch, is 0.
std::vector<Dims> IndicesOf(Value value) {
  const ArrayRef<int64_t> shape = ShapeOf(value);
  std::vector<Dims> indices(FieldCountOf(value), Dims(shape.size()));
  for (int64_t number = 0; Dims& index : indices) {
    for (int64_t rest = number++, dim = RankOf(value) - 1; dim > 0; rest /= shape[dim--])
      index[dim] = rest % shape[dim];
  }
  return indices;
}

Fields ForEachField(Value value, llvm::function_ref<Value(const Dims&)> make) {
  return llvm::map_to_vector<4>(IndicesOf(value), make);
}

int64_t NumberOf(ArrayRef<int64_t> index, Value value) {
  int64_t number = 0;
  for (auto [at, size] : llvm::zip(index, ShapeOf(value))) number = number * size + at;
  return number;
}

Value Stack(Builder& builder, const Fields& fields, Value like) {
  const int64_t count = ShapeOf(like)[0];
  if (fields.size() == 1) return builder.Broadcast(fields[0], ShapeOf(like), {0});
  const auto columns =
      llvm::map_to_vector(fields, [&](Value field) { return builder.Broadcast(field, {count, 1}, {0}); });
  return builder.Reshape(builder.Create<ConcatenateOp>(TypeOf(like).clone({count, std::ssize(fields)}), columns, 1),
                         ShapeOf(like));
}

llvm::SmallVector<Value, 2> ColumnOf(ArrayRef<Fields> arrays, size_t number) {
  return llvm::map_to_vector<2>(arrays, [&](const Fields& fields) { return fields[number]; });
}

// Each of these gives the field at `index` of the op's result, from the fields of its operands.

Value FieldOf(Builder& builder, MapOp op, ArrayRef<Fields> inputs, const Dims& index) {
  return builder.Create<MapOp>(op.getType().clone({ShapeOf(op)[0]}), op.getKind(),
                               ColumnOf(inputs, NumberOf(index, op)));
}

Value FieldOf(Builder&, ReshapeOp op, ArrayRef<Fields> inputs, const Dims& index) {
  return inputs[0][NumberOf(index, op)];
}

Value FieldOf(Builder&, ViewOp op, ArrayRef<Fields> inputs, const Dims& index) {
  Dims source(op.getOffsets());
  for (auto [dim, step, at] : llvm::zip(op.getDims(), op.getSteps(), index)) {
    if (dim >= 0) source[dim] += step * at;
  }
  return inputs[0][NumberOf(source, op.getInput())];
}

Value FieldOf(Builder&, ConcatenateOp op, ArrayRef<Fields> inputs, Dims index) {
  const auto length_of = [&](size_t piece) { return ShapeOf(op.getOperand(piece))[op.getDim()]; };
  size_t piece = 0;
  for (int64_t& at = index[op.getDim()]; at >= length_of(piece);) at -= length_of(piece++);
  return inputs[piece][NumberOf(index, op.getOperand(piece))];
}

Value FieldOf(Builder&, PadOp op, ArrayRef<Fields> inputs, const Dims& index) {
  Dims source;
  for (auto [at, low, gap, size] : llvm::zip(index, op.getLow(), op.getInterior(), ShapeOf(op.getInput()))) {
    if (at < low || (at - low) % (gap + 1) != 0 || (at - low) / (gap + 1) >= size) return inputs[1][0];
    source.push_back((at - low) / (gap + 1));
  }
  return inputs[0][NumberOf(source, op.getInput())];
}

// The fields of each result.
llvm::SmallVector<Fields, 1> SplitReduction(Builder& builder, ReduceOp op, ArrayRef<Fields> inputs) {
  const Value input = op.getOperand(0), result = op.getResult(0);
  llvm::SmallVector<Fields, 1> results;
  for (const Fields& init : inputs.drop_front(op.getNumResults())) results.emplace_back(FieldCountOf(result), init[0]);
  for (const Dims& index : IndicesOf(input)) {
    Dims kept = index;
    for (const int64_t dim : llvm::reverse(op.getDims())) kept.erase(kept.begin() + dim);
    const int64_t number = NumberOf(kept, result);
    const auto next = ColumnOf(inputs.take_front(op.getNumResults()), NumberOf(index, input));
    for (auto [fields, sum] :
         llvm::zip(results, InlineCombiner(op.getCombiner(), ColumnOf(results, number), next, builder)))
      fields[number] = sum;
  }
  return results;
}

class Splitter {
 public:
  Splitter(WhileOp loop, int64_t lanes) : loop_(loop), lanes_(lanes) {}

  // Whether that saves more stacking than it adds.
  bool Choose() {
    for (size_t before = -1; std::exchange(before, split_.size()) != split_.size();) {
      for (mlir::Region& region : loop_->getRegions()) {
        for (Operation& op : region.front()) {
          if (IsSplit(&op)) split_.insert_range(op.getResults());
        }
      }
      for (auto [number, next] : llvm::enumerate(loop_.getBody().front().back().getOperands())) {
        if (!split_.contains(next) || RankOf(next) < 2) continue;
        for (mlir::Region& region : loop_->getRegions()) split_.insert(region.getArgument(number));
      }
    }
    int64_t gain = 0, weight = 0;
    for (const Value value : split_) {
      Operation* op = value.getDefiningOp();
      if (op && mlir::isa<MapOp, ReduceOp>(op)) weight += WeightOf(op) * FieldCountOf(op->getOperand(0));
      if (op && mlir::isa<ConcatenateOp, PadOp>(op)) gain += FieldCountOf(value);
      if (RankOf(value) > 1 && llvm::any_of(value.getUsers(), [&](Operation* user) { return NeedsWhole(user); }))
        gain -= FieldCountOf(value);
    }
    return gain > 0 && weight <= kMaxSplitWeight;
  }

  void Run() {
    mlir::OpBuilder op_builder(loop_);
    Builder builder(op_builder, loop_.getLoc());
    llvm::SmallVector<State> states;
    llvm::SmallVector<Value> more;
    for (const mlir::BlockArgument state : loop_.getBody().getArguments()) {
      if (!split_.contains(state)) continue;
      states.push_back({state.getArgNumber(), loop_.getNumResults() + more.size()});
      more.append(FieldsOf(builder, loop_.getInits()[state.getArgNumber()]));
    }
    loop_ = mlir::cast<WhileOp>(WithMoreResults(loop_, more));
    for (mlir::Region& region : loop_->getRegions()) SplitBlock(region.front(), states);
    op_builder.setInsertionPointAfter(loop_);
    for (const State& state : states) ReplaceState(op_builder, loop_.getResults(), state);
  }

 private:
  struct State {
    size_t number, first_field;  // among the loop's
  };

  bool IsBatch(Value value) const {
    return RankOf(value) > 0 && ShapeOf(value)[0] >= lanes_ && SizeOf(value) > 0 && FieldCountOf(value) <= kMaxFields;
  }

  // It starts at what stacks, and spreads to the ops that keep the members apart.
  bool IsSplit(Operation* op) const {
    if (op->getNumResults() == 0 || op->getNumOperands() == 0 || !IsBatch(op->getResult(0)) ||
        !llvm::all_of(op->getOperands(), [&](Value input) {
          return RankOf(input) == 0 || (IsBatch(input) && ShapeOf(input)[0] == ShapeOf(op->getResult(0))[0]);
        })) {
      return false;
    }
    const bool follows =
        llvm::any_of(op->getOperands(), [&](Value input) { return RankOf(input) > 1 && split_.contains(input); });
    return llvm::TypeSwitch<Operation*, bool>(op)
        .Case([&](ConcatenateOp concatenate) { return concatenate.getDim() > 0; })
        .Case([&](PadOp pad) { return RankOf(pad) > 1; })
        .Case<MapOp, ReshapeOp>([&](auto) { return follows; })
        .Case([&](ViewOp view) {
          return follows && view.getDims()[0] == 0 && view.getSteps()[0] == 1 && llvm::count(view.getDims(), 0) == 1;
        })
        .Case([&](ReduceOp reduce) { return follows && !llvm::is_contained(reduce.getDims(), 0); })
        .Default(false);
  }

  bool NeedsWhole(Operation* user) {
    return user != &loop_.getBody().front().back() &&
           (user->getNumResults() == 0 || !split_.contains(user->getResult(0)));
  }

  Fields FieldsOf(Builder& builder, Value value) {
    if (const auto known = fields_.find(value); known != fields_.end()) return known->second;
    return ForEachField(value, [&](const Dims& index) {
      const int64_t count = ShapeOf(value)[0];
      if (const auto splat = SplatOf(value)) return BuildConstant(builder, TypeOf(value).clone({count}), *splat);
      return BuildView(builder, value, {.shape = {count}, .dims = {0}, .steps = {1}, .offsets = index});
    });
  }

  // What is stacked for no user is dead, and so is what it replaces.
  void Replace(mlir::OpBuilder& op_builder, Value value, const Fields& fields) {
    Builder builder(op_builder, value.getLoc());
    const Value whole = Stack(builder, fields, value);
    value.replaceAllUsesWith(whole);
    fields_[whole] = fields;
  }

  void ReplaceState(mlir::OpBuilder& op_builder, mlir::ValueRange all, const State& state) {
    Replace(op_builder, all[state.number], Fields(all.slice(state.first_field, FieldCountOf(all[state.number]))));
  }

  void SplitBlock(mlir::Block& block, ArrayRef<State> states) {
    const auto ops = llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
    auto op_builder = mlir::OpBuilder::atBlockBegin(&block);
    for (const State& state : states) ReplaceState(op_builder, block.getArguments(), state);
    for (Operation* op : ops) {
      if (op->getNumResults() == 0 || !split_.contains(op->getResult(0))) continue;
      op_builder.setInsertionPoint(op);
      Builder builder(op_builder, op->getLoc());
      for (auto [result, fields] : llvm::zip(op->getResults(), Split(builder, op))) Replace(op_builder, result, fields);
    }
    if (&block != &loop_.getBody().front()) return;
    Operation& yield = block.back();
    for (const State& state : states) {
      yield.insertOperands(yield.getNumOperands(), fields_.at(yield.getOperand(state.number)));
      yield.setOperand(state.number, block.getArgument(state.number));
    }
  }

  llvm::SmallVector<Fields, 1> Split(Builder& builder, Operation* op) {
    const Value result = op->getResult(0);
    const int64_t count = ShapeOf(result)[0];
    const auto inputs = llvm::map_to_vector(op->getOperands(), [&](Value input) {
      return RankOf(input) > 0 ? FieldsOf(builder, input) : Fields{BroadcastScalar(builder, input, {count})};
    });
    if (auto reduce = mlir::dyn_cast<ReduceOp>(op)) return SplitReduction(builder, reduce, inputs);
    return {ForEachField(result, [&](const Dims& index) {
      return llvm::TypeSwitch<Operation*, Value>(op)
          .Case<MapOp, ReshapeOp, ViewOp, ConcatenateOp, PadOp>(
              [&](auto typed) { return FieldOf(builder, typed, inputs, index); })
          .DefaultUnreachable();
    })};
  }

  WhileOp loop_;
  const int64_t lanes_;
  llvm::DenseSet<Value> split_;
  llvm::DenseMap<Value, Fields> fields_;  // of the stacks that stand for split values
};

mlir::LogicalResult SplitMembers(mlir::ModuleOp module, const Target& target) {
  if (target.sizes.batch_lanes == 0) return mlir::success();
  bool has_split = false;
  // Inner loops come first: what they take apart and stack, an outer one then keeps apart.
  module.walk([&](WhileOp loop) {
    Splitter splitter(loop, target.sizes.batch_lanes);
    if (!splitter.Choose()) return;
    splitter.Run();
    has_split = true;
  });
  if (has_split) RemoveDeadCode(module);
  return mlir::success();
}

}  // namespace

const PassInfo kSplitMembers{"hlo-split-members", "Hold each element of a loop's batches of tiny arrays apart",
                             SplitMembers};

}  // namespace ferry::hlo
