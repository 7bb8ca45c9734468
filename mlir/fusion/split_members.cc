// A loop that takes a batch of tiny arrays apart and stacks them again, as vmap makes of `jnp.array([dx, dy, dz])`,
// holds each of their elements as an array of its own. Its trip is then elementwise, and fuses into one kernel.

#include <llvm/ADT/TypeSwitch.h>

#include "mlir/fusion/passes.h"
#include "mlir/fusion/storage.h"
#include "mlir/hlo/analysis/access.h"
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

// Calls `make` with the index of each element of a member; its first entry, for the batch, is 0.
Fields ForEachField(Value value, llvm::function_ref<Value(const Dims&)> make) {
  Fields fields;
  const ArrayRef<int64_t> shape = ShapeOf(value);
  for (int64_t number = 0; number < FieldCountOf(value); ++number) {
    Dims index(shape.size());
    for (int64_t rest = number, dim = RankOf(value) - 1; dim > 0; rest /= shape[dim--]) index[dim] = rest % shape[dim];
    fields.push_back(make(index));
  }
  return fields;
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
    llvm::SmallVector<unsigned> states;
    llvm::SmallVector<Value> inits = loop_.getInits();
    for (const mlir::BlockArgument state : loop_.getBody().getArguments()) {
      if (!split_.contains(state)) continue;
      states.push_back(state.getArgNumber());
      inits.append(FieldsOf(builder, inits[states.back()]));
    }
    auto wider = builder.Create<WhileOp>(mlir::ValueRange(inits).getTypes(), inits, loop_->getAttrs());
    for (mlir::Region& region : loop_->getRegions()) SplitBlock(region.front(), states);
    for (auto [to, from] : llvm::zip(wider->getRegions(), loop_->getRegions())) to.takeBody(from);
    llvm::SmallVector<Value> results = wider.getResults().take_front(loop_.getNumResults());
    mlir::ValueRange fields = wider.getResults().drop_front(results.size());
    for (const unsigned number : states) {
      const int64_t count = FieldCountOf(results[number]);
      results[number] = Stack(builder, Fields(fields.take_front(count)), results[number]);
      fields = fields.drop_front(count);
    }
    loop_.replaceAllUsesWith(results);
    loop_.erase();
  }

 private:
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

  void SplitBlock(mlir::Block& block, ArrayRef<unsigned> states) {
    const auto ops = llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
    auto op_builder = mlir::OpBuilder::atBlockBegin(&block);
    // What is stacked for no user is dead, and so is what it replaces.
    const auto replace = [&](Value value, const Fields& fields) {
      Builder builder(op_builder, value.getLoc());
      const Value whole = Stack(builder, fields, value);
      value.replaceAllUsesWith(whole);
      fields_[whole] = fields;
    };
    for (const unsigned number : states) {
      const Value state = block.getArgument(number);
      replace(state, ForEachField(state, [&](const Dims&) {
                return block.addArgument(TypeOf(state).clone({ShapeOf(state)[0]}), state.getLoc());
              }));
    }
    for (Operation* op : ops) {
      if (op->getNumResults() == 0 || !split_.contains(op->getResult(0))) continue;
      op_builder.setInsertionPoint(op);
      Builder builder(op_builder, op->getLoc());
      for (auto [result, fields] : llvm::zip(op->getResults(), Split(builder, op))) replace(result, fields);
    }
    if (&block != &loop_.getBody().front()) return;
    Operation& yield = block.back();
    for (const unsigned number : states) {
      yield.insertOperands(yield.getNumOperands(), fields_.at(yield.getOperand(number)));
      yield.setOperand(number, block.getArgument(number));
    }
  }

  llvm::SmallVector<Fields, 1> Split(Builder& builder, Operation* op) {
    const Value result = op->getResult(0);
    const int64_t count = ShapeOf(result)[0];
    const auto inputs = llvm::map_to_vector(op->getOperands(), [&](Value input) {
      return RankOf(input) > 0 ? FieldsOf(builder, input) : Fields{BroadcastScalar(builder, input, {count})};
    });
    const auto column = [](const auto& lists, size_t number) {
      return llvm::map_to_vector<2>(lists, [&](const auto& fields) { return fields[number]; });
    };
    if (auto reduce = mlir::dyn_cast<ReduceOp>(op)) {
      const size_t arrays = reduce.getNumResults();
      std::vector<Replacement> sums(FieldCountOf(result), column(ArrayRef(inputs).drop_front(arrays), 0));
      ForEachField(op->getOperand(0), [&](const Dims& index) {
        Dims kept = index;
        for (const int64_t dim : llvm::reverse(reduce.getDims())) kept.erase(kept.begin() + dim);
        Replacement& sum = sums[NumberOf(kept, result)];
        const auto next = column(ArrayRef(inputs).take_front(arrays), NumberOf(index, op->getOperand(0)));
        sum = InlineCombiner(reduce.getCombiner(), sum, next, builder);
        return Value();
      });
      return llvm::map_to_vector<1>(llvm::seq(arrays), [&](size_t number) { return Fields(column(sums, number)); });
    }
    return {ForEachField(result, [&](const Dims& index) {
      return llvm::TypeSwitch<Operation*, Value>(op)
          .Case([&](MapOp map) {
            return builder.Create<MapOp>(map.getType().clone({count}), map.getKind(),
                                         column(inputs, NumberOf(index, map)));
          })
          .Case([&](ReshapeOp) { return inputs[0][NumberOf(index, result)]; })
          .Case([&](ViewOp view) {
            Dims source(view.getOffsets());
            for (auto [dim, step, at] : llvm::zip(view.getDims(), view.getSteps(), index)) {
              if (dim >= 0) source[dim] += step * at;
            }
            return inputs[0][NumberOf(source, view.getInput())];
          })
          .Case([&](ConcatenateOp concatenate) {
            Dims source = index;
            size_t piece = 0;
            for (int64_t& at = source[concatenate.getDim()];
                 at >= ShapeOf(op->getOperand(piece))[concatenate.getDim()];)
              at -= ShapeOf(op->getOperand(piece++))[concatenate.getDim()];
            return inputs[piece][NumberOf(source, op->getOperand(piece))];
          })
          .Case([&](PadOp pad) {
            Dims source;
            for (auto [at, low, gap, size] :
                 llvm::zip(index, pad.getLow(), pad.getInterior(), ShapeOf(pad.getInput()))) {
              if (at < low || (at - low) % (gap + 1) != 0 || (at - low) / (gap + 1) >= size) return inputs[1][0];
              source.push_back((at - low) / (gap + 1));
            }
            return inputs[0][NumberOf(source, pad.getInput())];
          })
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
