// The rule of updates.h for sums: `array + zeros.at[i].add(u)`, which is what the gradient of `x[i]` does.

#include <llvm/ADT/DenseSet.h>

#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/core/trip_count.h"
#include "mlir/optimize/updates.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

bool IsZeros(Value value) {
  const auto splat = SplatOf(value);
  return splat && splat->isZero();
}

// Whether updates that meet may be added to the other term one by one, and not to each other first. That rounds more,
// so it is for loops alone, which would pay for a whole array in each trip; and narrow floats could not bear it.
bool MayReorder(MapOp sum) {
  const mlir::Type element = ElementTypeOf(sum);
  return element.isInteger() || (element.getIntOrFloatBitWidth() >= 32 && sum->getParentOfType<WhileOp>());
}

bool Adds(ScatterOp op) {
  mlir::Block& combiner = op.getCombiner().front();
  auto sum = combiner.back().getOperand(0).getDefiningOp<MapOp>();
  return sum && sum.getKind() == Kind::add &&
         std::ranges::is_permutation(llvm::to_vector(sum.getInputs()),
                                     llvm::to_vector_of<Value>(combiner.getArguments()));
}

// Whether no two updates meet, and each replaces what was there.
bool SetsOnce(ScatterOp op) {
  mlir::Block& combiner = op.getCombiner().front();
  const auto stays_apart = [](auto each) { return std::get<0>(each) >= 0 || std::get<1>(each) == 1; };
  return combiner.back().getOperand(0) == combiner.getArgument(1) &&
         (op.getUnique() || llvm::all_of(llvm::zip(op.getDims(), ShapeOf(op.getUpdates()[0])), stays_apart));
}

// Adding +0 changes only -0, and a sum is -0 only if all its terms are.
class ZeroSigns {
 public:
  bool ArePositive(Value value) {
    if (ElementTypeOf(value).isInteger() || IsZeros(value)) return true;
    if (++steps_ > kMaxUpdateSearch) return false;
    Operation* op = value.getDefiningOp();
    if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
      auto loop = mlir::dyn_cast<WhileOp>(argument.getOwner()->getParentOp());
      return loop && InState(loop, argument.getArgNumber());
    }
    if (auto loop = mlir::dyn_cast<WhileOp>(op))
      return InState(loop, mlir::cast<mlir::OpResult>(value).getResultNumber());
    if (mlir::isa<CaseOp>(op)) {
      return llvm::all_of(op->getRegions(), [&](mlir::Region& branch) {
        return ArePositive(branch.front().back().getOperand(mlir::cast<mlir::OpResult>(value).getResultNumber()));
      });
    }
    if (auto scatter = mlir::dyn_cast<ScatterOp>(op))
      return op->getNumResults() == 1 && Adds(scatter) && ArePositive(op->getOperand(0));
    const auto is_positive = [&](Value input) { return ArePositive(input); };
    auto map = mlir::dyn_cast<MapOp>(op);
    if (map && map.getKind() == Kind::select) return llvm::all_of(map.getInputs().drop_front(), is_positive);
    return (map ? map.getKind() == Kind::add : mlir::isa<ViewOp, ReshapeOp>(op)) &&
           llvm::any_of(op->getOperands(), is_positive);
  }

 private:
  // By induction over the trips.
  bool InState(WhileOp loop, unsigned number) {
    if (!assumed_.insert(loop.getResult(number)).second) return true;
    const bool holds =
        ArePositive(loop.getInits()[number]) && ArePositive(loop.getBody().front().back().getOperand(number));
    assumed_.erase(loop.getResult(number));
    return holds;
  }

  llvm::SmallDenseSet<Value> assumed_;
  int steps_ = 0;
};

Value PlusZero(Value array, Operation* before) {
  mlir::OpBuilder op_builder(before);
  Builder builder(op_builder, before->getLoc());
  return builder.Map(Kind::add, {array, BuildZeros(builder, TypeOf(array))});
}

// `array + 0`, for `user`. If `sum` is all that a loop does to its state, that is added once, before the loop.
Value WithPositiveZeros(Value array, MapOp sum, Operation* user) {
  if (ZeroSigns().ArePositive(array)) return array;
  auto state = mlir::dyn_cast<mlir::BlockArgument>(array);
  auto loop = mlir::dyn_cast<WhileOp>(sum->getParentOp());
  if (!state || !loop || state.getOwner() != &loop.getBody().front() || !state.hasOneUse())
    return PlusZero(array, user);
  const unsigned number = state.getArgNumber();
  // A loop that never runs must give its state back as it was.
  if (state.getOwner()->back().getOperand(number) != sum || !loop.getCondition().getArgument(number).use_empty() ||
      CountTrips(loop) != Trips::kAtLeastOne) {
    return PlusZero(array, user);
  }
  loop->setOperand(number, PlusZero(loop.getInits()[number], loop));
  return array;
}

// Whether adding the updates to `array` one by one gives what `sum` would with their result.
bool MayAdd(const Updates& updates, Value array, MapOp sum) {
  if (updates.empty() || !llvm::all_of(llvm::drop_begin(updates), Adds)) return false;
  ScatterOp first = updates[0];
  // Added to a -0, a -0 that is set would have to stay.
  if (!Adds(first) && !(SetsOnce(first) && ZeroSigns().ArePositive(array))) return false;
  return (updates.size() == 1 && (SetsOnce(first) || first.getUnique())) || MayReorder(sum);
}

// To an array that has no -0.
Value Add(const Updates& updates, Value array, Builder& builder) {
  const llvm::ArrayRef<int64_t> shape = ShapeOf(array);
  for (ScatterOp update : updates) {
    ScatterOp added = CloneOnto(update, builder.Reshape(array, ShapeOf(update.getResult(0))), builder);
    mlir::Block& combiner = added.getCombiner().front();
    mlir::OpBuilder inside(&combiner.back());
    if (!Adds(added))
      combiner.back().setOperand(0, Builder(inside, builder.location()).Map(Kind::add, combiner.getArguments()));
    array = added.getResult(0);
  }
  return builder.Reshape(array, shape);
}

Value AddInUpdates(Value array, Value term, MapOp sum, Builder& builder) {
  const Updates updates = UpdatesIn(term, sum, IsZeros);
  return MayAdd(updates, array, sum) ? Add(updates, WithPositiveZeros(array, sum, sum), builder) : Value();
}

bool IsMadeBefore(Value value, Operation* op) {
  Operation* maker = value.getDefiningOp();
  return !maker || maker->getBlock() != op->getBlock() || maker->isBeforeInBlock(op);
}

// Branches that each give zeros or updates of zeros can add them to the other term instead.
Value AddInBranches(Value array, Value term, MapOp sum) {
  auto choice = OwnedProducer<CaseOp>(term, sum);
  if (!choice || !IsMadeBefore(array, choice)) return {};
  llvm::SmallVector<std::pair<mlir::OpOperand*, Updates>> branches;
  for (mlir::Region& branch : choice.getBranches()) {
    mlir::OpOperand& yielded = branch.front().back().getOpOperand(mlir::cast<mlir::OpResult>(term).getResultNumber());
    branches.emplace_back(&yielded, UpdatesIn(yielded.get(), yielded.getOwner(), IsZeros));
    if (!IsZeros(yielded.get()) && !MayAdd(branches.back().second, array, sum)) return {};
  }
  array = WithPositiveZeros(array, sum, choice);
  for (const auto& [yielded, updates] : branches) {
    mlir::OpBuilder inside(yielded->getOwner());
    Builder builder(inside, sum.getLoc());
    yielded->set(Add(updates, array, builder));
  }
  return term;
}

bool OnlyAddsUpdates(WhileOp loop, unsigned number) {
  Operation& yield = loop.getBody().front().back();
  const Value state = loop.getBody().getArgument(number), next = yield.getOperand(number);
  if (!state.hasOneUse() || !loop.getCondition().getArgument(number).use_empty()) return false;
  if (auto inner = OwnedProducer<WhileOp>(next, &yield)) {
    const unsigned position = mlir::cast<mlir::OpResult>(next).getResultNumber();
    return inner.getInits()[position] == state && OnlyAddsUpdates(inner, position);
  }
  const auto updates = UpdatesIn(next, &yield, [&](Value base) { return base == state; });
  return !updates.empty() && llvm::all_of(updates, Adds);
}

// An inner loop that only adds updates to zeros, as a gradient's does, can add them to the other term instead.
Value AddInLoop(Value array, Value term, MapOp sum) {
  auto loop = OwnedProducer<WhileOp>(term, sum);
  if (!loop || !sum->getParentOfType<WhileOp>() || !MayReorder(sum) || !IsMadeBefore(array, loop)) return {};
  const unsigned number = mlir::cast<mlir::OpResult>(term).getResultNumber();
  if (!IsZeros(loop.getInits()[number]) || !OnlyAddsUpdates(loop, number)) return {};
  loop->setOperand(number, WithPositiveZeros(array, sum, loop));
  return term;
}

}  // namespace

Value FoldSumIntoUpdates(MapOp sum, Builder& builder) {
  const mlir::Type element = ElementTypeOf(sum);
  if (element.isInteger(1) || !(element.isInteger() || IsStandardFloat(element))) return {};
  for (const int side : {1, 0}) {
    const Value array = sum.getInputs()[1 - side], term = sum.getInputs()[side];
    if (const Value total = AddInUpdates(array, term, sum, builder)) return total;
    if (const Value total = AddInBranches(array, term, sum)) return total;
    if (const Value total = AddInLoop(array, term, sum)) return total;
  }
  return {};
}

}  // namespace ferry::hlo
