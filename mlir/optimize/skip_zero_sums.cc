// A loop that adds zeros to its state changes something only while the state has a -0: in the first trip, and after an
// update has put one there. A flag beside the state tells when.

#include <array>

#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/core/trip_count.h"
#include "mlir/optimize/passes.h"
#include "mlir/optimize/updates.h"
#include "mlir/optimize/zero_signs.h"

namespace ferry::hlo {
namespace {

using mlir::Value;

// Where the negative zeros of an array can come from.
struct Origin {
  mlir::BlockArgument state;         // of the loop; null if they cannot come from there
  llvm::SmallVector<Value> updates;  // that were set since
};

std::optional<Origin> OriginOf(Value array, WhileOp loop) {
  Origin origin;
  for (int steps = 0; steps < kMaxUpdateSearch; ++steps) {
    array = WithoutReshapes(array);
    if (HasPositiveZeros(array)) return origin;
    origin.state = mlir::dyn_cast<mlir::BlockArgument>(array);
    if (origin.state) return origin.state.getOwner() == &loop.getBody().front() ? std::optional(origin) : std::nullopt;
    auto scatter = array.getDefiningOp<ScatterOp>();
    if (!scatter || scatter.getNumResults() > 1 || !(Adds(scatter) || Sets(scatter))) break;
    if (Sets(scatter) && !HasPositiveZeros(scatter.getUpdates()[0])) origin.updates.push_back(scatter.getUpdates()[0]);
    array = scatter.getInputs()[0];
  }
  return std::nullopt;
}

// A sum of zeros and an array.
struct ZeroSum {
  MapOp op;
  Origin own, next;  // of the array, and of the next value of the state that it comes from
};

std::optional<ZeroSum> AsZeroSum(MapOp op, WhileOp loop) {
  const Value array = WithoutPlusZero(op);
  if (array == op || !IsStandardFloat(ElementTypeOf(op)) || MaxUpdatesOf(op) == 0 || !IsUpdatedState(array) ||
      op->getParentOfType<WhileOp>() != loop)
    return std::nullopt;
  const std::optional<Origin> own = OriginOf(array, loop);
  if (!own) return std::nullopt;
  if (!own->state) return ZeroSum{op, *own, {}};
  const auto next = OriginOf(loop.getBody().front().back().getOperand(own->state.getArgNumber()), loop);
  return next && !next->state ? std::optional(ZeroSum{op, *own, *next}) : std::nullopt;
}

// Possible if nothing else sees the state. A loop that never runs must give it back as it was.
bool AddBeforeLoop(ZeroSum& sum, WhileOp loop) {
  const mlir::BlockArgument state = sum.own.state;
  if (state != WithoutPlusZero(sum.op) || !state.hasOneUse() || !sum.next.updates.empty() ||
      sum.op->getParentOp() != loop || !loop.getCondition().getArgument(state.getArgNumber()).use_empty() ||
      CountTrips(loop) != Trips::kAtLeastOne) {
    return false;
  }
  loop->setOperand(state.getArgNumber(), PlusZero(loop.getInits()[state.getArgNumber()], loop));
  sum.op.replaceAllUsesWith(Value(state));
  sum.op.erase();
  return true;
}

Value Flag(bool value, Builder& builder) {
  return BuildConstant(builder, mlir::RankedTensorType::get({}, builder.op_builder().getI1Type()),
                       llvm::APInt(1, value));
}

// `flag`, or whether one of the arrays has a -0.
Value OrHasNegativeZero(Value flag, mlir::ValueRange arrays, Builder& builder) {
  for (Value array : arrays) {
    const unsigned width = TypeOf(array).getElementTypeBitWidth();
    const Value bits = builder.Bitcast(array, builder.op_builder().getIntegerType(width));
    const Value found =
        builder.Map(Kind::eq, {bits, BuildConstant(builder, TypeOf(bits), llvm::APInt::getSignMask(width))});
    auto any = builder.Create<ReduceOp>(flag.getType(), found, Flag(false, builder),
                                        llvm::to_vector(llvm::seq(RankOf(array))), /*any_order=*/true);
    BuildCombiner(any, builder, [&](Value a, Value b) { return builder.Map(Kind::bit_or, {a, b}); });
    flag = builder.Map(Kind::bit_or, {flag, any.getResult(0)});
  }
  return flag;
}

// A flag that is set at first, and then if `updates` had a -0.
Value CarryFlag(WhileOp& loop, mlir::ValueRange updates) {
  mlir::OpBuilder op_builder(loop);
  Builder builder(op_builder, loop.getLoc());
  return AddState(loop, Flag(true, builder),
                  [&](Builder& at_end) { return OrHasNegativeZero(Flag(false, at_end), updates, at_end); });
}

void AddOnlyWhenNeeded(ZeroSum& sum, WhileOp& loop) {
  mlir::OpBuilder op_builder(sum.op);
  Builder builder(op_builder, sum.op.getLoc());
  const Value carried = sum.own.state ? CarryFlag(loop, sum.next.updates) : Flag(false, builder);
  const Value is_needed = OrHasNegativeZero(carried, sum.own.updates, builder);
  auto choice = builder.Create<CaseOp>(sum.op.getType(), builder.Convert(is_needed, op_builder.getI32Type()),
                                       /*branchesCount=*/2);
  sum.op.replaceAllUsesWith(choice.getResult(0));
  for (auto [branch, result] : llvm::zip(choice.getBranches(), std::array<Value, 2>{WithoutPlusZero(sum.op), sum.op})) {
    op_builder.createBlock(&branch);
    builder.Create<YieldOp>(result);
  }
  sum.op->moveBefore(choice.getBranches()[1].front().getTerminator());
}

mlir::LogicalResult SkipZeroSums(mlir::ModuleOp module) {
  module.walk([](WhileOp loop) {
    // All are found first, since a sum that is gone no longer tells of the signs after it.
    llvm::SmallVector<ZeroSum> sums;
    loop.getBody().walk([&](MapOp op) {
      if (auto sum = AsZeroSum(op, loop)) sums.push_back(*std::move(sum));
    });
    for (ZeroSum& sum : sums) {
      if (!AddBeforeLoop(sum, loop)) AddOnlyWhenNeeded(sum, loop);
    }
  });
  return mlir::success();
}

}  // namespace
}  // namespace ferry::hlo

const ferry::PassInfo ferry::kSkipZeroSums = {"hlo-skip-zero-sums",
                                              "Add zeros to a loop's state only while it has a -0", hlo::SkipZeroSums};
