// The rule of updates.h for sums: `array + zeros.at[i].add(u)`, which is what the gradient of `x[i]` does.

#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/simplify.h"
#include "mlir/optimize/updates.h"
#include "mlir/optimize/zero_signs.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

// Whether updates that meet may be added to the other term one by one, and not to each other first. That rounds more,
// so it is for loops alone, which would pay for a whole array in each trip; and narrow floats could not bear it.
bool MayReorder(MapOp sum) {
  const mlir::Type element = ElementTypeOf(sum);
  return element.isInteger() || (element.getIntOrFloatBitWidth() >= 32 && sum->getParentOfType<WhileOp>());
}

// Whether no two updates meet, and each replaces what was there.
bool SetsOnce(ScatterOp op) {
  const auto stays_apart = [](auto each) { return std::get<0>(each) >= 0 || std::get<1>(each) == 1; };
  return Sets(op) &&
         (op.getUnique() || llvm::all_of(llvm::zip(op.getDims(), ShapeOf(op.getUpdates()[0])), stays_apart));
}

// `array + 0`, for `user`. In a loop, hlo-skip-zero-sums spares most trips that.
Value WithPositiveZeros(Value array, Operation* user) {
  return HasPositiveZeros(array) ? array : PlusZero(array, user);
}

// Whether adding the updates to `array` one by one gives what `sum` would with their result.
bool MayAdd(const Updates& updates, Value array, MapOp sum) {
  if (updates.empty() || !llvm::all_of(llvm::drop_begin(updates), Adds)) return false;
  ScatterOp first = updates[0];
  // Added to a -0, a -0 that is set would have to stay.
  if (!Adds(first) && !(SetsOnce(first) && HasPositiveZeros(array))) return false;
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

// To an array that may have a -0, which stays if the update is -0 too. So the sums are of what was there at first.
Value SetSums(ScatterOp update, Value array, MapOp sum, Builder& builder) {
  const Value given = update.getUpdates()[0], shaped = builder.Reshape(array, ShapeOf(update.getResult(0)));
  const Value old =
      builder.Create<GatherOp>(given.getType(), shaped, update.getStarts(), update.getStartDims(), update.getDims());
  const Value sums = builder.Map(Kind::add, {old, given});
  ScatterOp set = CloneOnto(update, PlusZero(shaped, sum), builder);
  set.getUpdatesMutable().assign(sums);
  return builder.Reshape(set.getResult(0), ShapeOf(array));
}

Value AddInUpdates(Value array, Value term, MapOp sum, Builder& builder) {
  const Updates updates = UpdatesIn(term, sum, IsZeros);
  if (MayAdd(updates, array, sum)) return Add(updates, WithPositiveZeros(array, sum), builder);
  return updates.size() == 1 && SetsOnce(updates[0]) && IsUpdatedState(array) ? SetSums(updates[0], array, sum, builder)
                                                                              : Value();
}

// The gradient of `x[:1]`. An array that is computed anyway takes the pad in its own pass.
Value AddInPad(Value array, Value term, MapOp sum, Builder& builder) {
  auto pad = term.getDefiningOp<PadOp>();
  if (!pad || !IsZeros(pad.getFill()) || SizeOf(pad.getInput()) > MaxUpdatesOf(array) || !IsUpdatedState(array) ||
      !array.hasOneUse()) {
    return {};
  }
  const Dims dims = llvm::to_vector<6>(llvm::seq(RankOf(pad))), limits = StartLimits(array, pad.getInput(), dims);
  for (const int64_t dim : dims) {
    if (pad.getInterior()[dim] != 0 || pad.getLow()[dim] < 0 || pad.getLow()[dim] > limits[dim]) return {};
  }
  const auto scalar = mlir::RankedTensorType::get({}, builder.op_builder().getI64Type());
  const auto starts = llvm::map_to_vector(
      pad.getLow(), [&](int64_t low) { return BuildConstant(builder, scalar, llvm::APInt(64, low)); });
  auto scatter = builder.Create<ScatterOp>(sum.getType(), BuildZeros(builder, sum.getType()), pad.getInput(), starts,
                                           dims, dims, /*clamp=*/true, /*unique=*/true);
  BuildCombiner(scatter, builder, [](Value /*old*/, Value given) { return given; });
  return builder.Map(Kind::add, {array, scatter.getResult(0)});
}

// The gradient of `where(p, x.at[i].set(v), x)` splits an array by `p`, clears places in one part, and adds the two.
Value JoinParts(Value first, Value second, MapOp sum, Builder& builder) {
  auto choice = first.getDefiningOp<MapOp>();
  if (!choice || choice.getKind() != Kind::select) return {};
  const bool wanted = IsZeros(choice.getInputs()[1]);
  const Value flags = choice.getInputs()[0], array = choice.getInputs()[wanted ? 2 : 1];
  const auto is_other_part = [&](Value value) {
    auto other = value.getDefiningOp<MapOp>();
    return other && other.getKind() == Kind::select && other.getInputs()[0] == flags &&
           other.getInputs()[wanted ? 1 : 2] == array && IsZeros(other.getInputs()[wanted ? 2 : 1]);
  };
  const Updates updates = UpdatesIn(second, sum, is_other_part);
  const auto clears = [&](ScatterOp update) {
    return Sets(update) && IsZeros(update.getUpdates()[0]) && update.getResult(0).getType() == array.getType();
  };
  if (!IsZeros(choice.getInputs()[wanted ? 1 : 2]) || (updates.empty() && !is_other_part(second)) ||
      !llvm::all_of(updates, clears) || MaxUpdatesOf(array) == 0) {
    return {};
  }
  Value joined = WithPositiveZeros(array, sum);
  for (ScatterOp update : updates) joined = UpdateWhere(update, joined, flags, wanted, builder);
  return joined;
}

// For a sole user that ignores the signs of zeros, the updates that make `value` need not have zeros added before them.
void DropZeroSums(Value value) {
  for (int steps = 0; steps < kMaxUpdateSearch && value.hasOneUse(); ++steps) {
    auto update = value.getDefiningOp<ScatterOp>();
    if (!update || update.getNumResults() > 1 || !(Adds(update) || Sets(update))) return;
    value = WithoutPlusZero(update.getInputs()[0]);
    update->setOperand(0, value);
  }
}

// The gradient of that gradient updates the array first, and then takes each part from its own version.
Value JoinVersions(Value first, Value second, MapOp sum, Builder& builder) {
  auto chosen = OwnedProducer<MapOp>(first, sum), other = OwnedProducer<MapOp>(second, sum);
  if (!chosen || !other || chosen.getKind() != Kind::select || other.getKind() != Kind::select ||
      chosen.getInputs()[0] != other.getInputs()[0] || !IsZeros(chosen.getInputs()[2]) ||
      !IsZeros(other.getInputs()[1])) {
    return {};
  }
  DropZeroSums(chosen.getInputs()[1]);
  DropZeroSums(other.getInputs()[2]);
  const Value joined = builder.Map(Kind::select, {chosen.getInputs()[0], chosen.getInputs()[1], other.getInputs()[2]});
  return WithPositiveZeros(joined, sum);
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
  array = WithPositiveZeros(array, choice);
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
  loop->setOperand(number, WithPositiveZeros(array, loop));
  return term;
}

}  // namespace

Value FoldSumIntoUpdates(MapOp sum, Builder& builder) {
  const mlir::Type element = ElementTypeOf(sum);
  if (element.isInteger(1) || !(element.isInteger() || IsStandardFloat(element))) return {};
  for (const int side : {1, 0}) {
    const Value array = sum.getInputs()[1 - side], term = sum.getInputs()[side];
    if (const Value total = AddInUpdates(array, term, sum, builder)) return total;
    if (const Value total = AddInPad(array, term, sum, builder)) return total;
    if (const Value total = JoinParts(array, term, sum, builder)) return total;
    if (const Value total = JoinVersions(array, term, sum, builder)) return total;
    if (const Value total = AddInBranches(array, term, sum)) return total;
    if (const Value total = AddInLoop(array, term, sum)) return total;
  }
  return {};
}

}  // namespace ferry::hlo
