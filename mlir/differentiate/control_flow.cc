// Loops and branches in forward mode, and branches in reverse mode.

#include "mlir/hlo/build/control_flow.h"

#include "mlir/differentiate/rules.h"
#include "mlir/differentiate/saving.h"

namespace ferry::differentiate {

FailureOr<Values> ForwardControlFlow(Operation*& op, const ValueSet& active, TangentOf tangent) {
  mlir::OpBuilder builder(op);
  Emitter b(builder, op->getLoc());
  auto loop = mlir::dyn_cast<hlo::WhileOp>(op);
  const ValueRange carried = loop ? ValueRange(loop.getBody().getArguments()) : op->getResults();
  const llvm::SmallVector<unsigned> moving = NumbersOfActive(carried, active);
  const Values captured = CapturedBy(op, active), like = At(carried, moving);
  const Values inits =
      OrZeros(b, loop ? llvm::map_to_vector<2>(At(loop.getInits(), moving), tangent) : Values(like.size()), like);
  const size_t count = op->getNumResults();
  const bool is_loop = loop != nullptr;
  op = hlo::WithMoreResults(op, inits);

  for (mlir::Region& region : op->getRegions().drop_front(is_loop)) {
    mlir::Block& block = region.front();
    Values variables = captured, tangents = llvm::map_to_vector<2>(captured, tangent);
    if (is_loop) {
      variables.append(At(block.getArguments(), moving));
      llvm::append_range(tangents, block.getArguments().drop_front(count));
    }
    // The new operands stand in for the tangents, which also keeps them up to date meanwhile.
    Operation& yield = block.back();
    yield.insertOperands(count, At(yield.getOperands(), moving));
    const ValueRange ends = yield.getOperands().drop_front(count);
    const FailureOr<Values> pushed = Forward(OpsOf(block), variables, tangents, ends);
    if (mlir::failed(pushed)) return mlir::failure();
    builder.setInsertionPoint(&yield);
    yield.setOperands(count, moving.size(), OrZeros(b, *pushed, ends));
  }
  Values tangents(count);
  for (auto [number, result] : llvm::zip(moving, op->getResults().drop_front(count))) tangents[number] = result;
  return tangents;
}

// What a branch saves becomes further results of the op, for which the other branches give zeros.
LogicalResult ReverseBranches(Emitter& b, const Limits& limits, hlo::CaseOp op, Cotangents& cotangents) {
  const Values captured = CapturedBy(op, cotangents.active()), seeds = cotangents.OfAll(op.getResults());
  auto reverse = b.Create<hlo::CaseOp>(ValueRange(captured).getTypes(), op.getIndex(), op.getNumRegions());
  Values saved;
  for (auto [forward, backward] : llvm::zip(op.getBranches(), reverse.getBranches())) {
    FailureOr<Values> sums;
    b.FillRegion(backward, {}, [&](ValueRange) {
      sums = Reverse(b, limits, OpsOf(forward.front()), captured, forward.front().back().getOperands(), seeds,
                     cotangents.OfAll(captured));
      return mlir::failed(sums) ? Values() : OrZeros(b, *sums, captured);
    });
    if (mlir::failed(sums)) return mlir::failure();
    EraseDeadOps(backward.front());
    saved.append(ChooseSaved(forward.front(), backward.front(), Repeats::kCheapOps));
  }
  for (auto [value, sum] : llvm::zip(captured, reverse.getResults())) cotangents.Set(value, sum);

  Operation* wider = hlo::WithMoreResults(op, saved);
  for (auto [forward, backward] : llvm::zip(wider->getRegions(), reverse.getBranches())) {
    Operation& yield = forward.front().back();
    mlir::OpBuilder builder(&yield);
    Emitter at_end(builder, b.location());
    mlir::IRMapping known;
    for (auto [value, result] : llvm::zip(saved, wider->getResults().take_back(saved.size()))) {
      const bool is_own = value.getParentRegion() == &forward;
      yield.insertOperands(yield.getNumOperands(), OrZeros(at_end, is_own ? value : Value(), value));
      if (is_own) known.map(value, result);
    }
    builder.setInsertionPointToStart(&backward.front());
    RepeatTheRest(builder, forward.front(), backward.front(), known);
  }
  return mlir::success();
}

}  // namespace ferry::differentiate
