// The loop that vmap makes computes its members' conditions twice: to ask whether any holds, and in its body as a mask.
// If the two copies rounded differently, it might never end. So the mask becomes state, and is computed once.

#include <mlir/IR/IRMapping.h>
#include <mlir/IR/OperationSupport.h>

#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/analysis/masked_loop.h"
#include "mlir/hlo/build/builder.h"
#include "mlir/hlo/build/control_flow.h"
#include "mlir/optimize/passes.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

// Whether a value of the condition and one of the body are the same function of the state.
bool AreTwins(WhileOp loop, Value tested, Value computed) {
  llvm::SetVector<std::pair<Value, Value>> wanted;
  llvm::DenseSet<std::pair<Value, Value>> known;
  for (auto [a, b] : llvm::zip(loop.getCondition().getArguments(), loop.getBody().getArguments())) known.insert({a, b});
  wanted.insert({tested, computed});
  const auto want = [&](Value a, Value b) { return wanted.insert({a, b}), mlir::success(); };
  const auto grant = [&](Value a, Value b) { known.insert({a, b}); };
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto [a, b] = wanted[i];
    if (known.contains({a, b})) continue;
    if (!a.getDefiningOp() || !b.getDefiningOp() || !loop->isProperAncestor(a.getDefiningOp()) ||
        !mlir::OperationEquivalence::isEquivalentTo(a.getDefiningOp(), b.getDefiningOp(), want, grant,
                                                    mlir::OperationEquivalence::IgnoreLocations) ||
        !known.contains({a, b})) {
      return false;
    }
  }
  return true;
}

// Whether each element of the mask depends on its own member's state alone.
bool IsByMember(WhileOp loop, Value mask) {
  llvm::DenseSet<Value> changing;
  for (const mlir::BlockArgument state : loop.getCondition().getArguments()) {
    if (!IsUnchanged(loop, state.getArgNumber())) changing.insert(state);
  }
  for (Operation& op : loop.getCondition().front()) {
    if (changing.contains(mask)) break;
    if (llvm::none_of(InputsOf(&op), [&](Value input) { return changing.contains(input); })) continue;
    const auto mixes = [&](mlir::OpOperand& use) {
      return changing.contains(use.get()) && RowsKept(use) % SizeOf(mask) != 0;
    };
    if (IsControlFlow(&op) || llvm::any_of(op.getOpOperands(), mixes)) return false;
    changing.insert_range(op.getResults());
  }
  return true;
}

// The value of the condition's `tested` for another state.
Value Recompute(mlir::OpBuilder& ops, Value tested, mlir::ValueRange state) {
  mlir::Block& condition = *tested.getParentBlock();
  mlir::IRMapping mapping;
  mapping.map(condition.getArguments(), state);
  for (Operation& op : condition) {
    if (mapping.contains(tested)) break;
    ops.clone(op, mapping);
  }
  return mapping.lookup(tested);
}

void CarryCondition(WhileOp loop) {
  ReduceOp any = AnyThatDecides(loop);
  Value tested = any ? any.getInputs()[0] : nullptr;
  if (!tested || !tested.getDefiningOp() || tested.getParentBlock() != any->getBlock() || SizeOf(tested) == 0 ||
      !llvm::all_of(*any->getBlock(), [](Operation& op) { return mlir::isMemoryEffectFree(&op); })) {
    return;
  }
  llvm::SmallSetVector<Value, 2> masks;
  for (const unsigned number : llvm::seq(loop.getNumResults())) {
    if (!IsUnchanged(loop, number)) masks.insert(MaskOfState(loop, number));
  }
  Value mask = masks.size() == 1 ? masks[0] : nullptr;
  if (!mask || mask.getParentRegion() != &loop.getBody() || !AreTwins(loop, tested, mask)) return;

  const bool stays_false = IsByMember(loop, tested);
  mlir::OpBuilder ops(loop);
  const Value first = Recompute(ops, tested, loop.getInits());
  Operation* yield = loop.getBody().front().getTerminator();
  ops.setInsertionPoint(yield);
  Value next = Recompute(ops, tested, yield->getOperands());
  loop = mlir::cast<WhileOp>(WithMoreResults(loop, first));
  const Value carried = loop.getBody().getArguments().back();
  // That says to later passes that a member which has stopped needs no more trips.
  if (stays_false) next = Builder(ops, any.getLoc()).Map(Kind::bit_and, {carried, next});
  yield->insertOperands(yield->getNumOperands(), next);
  mask.replaceAllUsesWith(carried);
  any->setOperand(0, loop.getCondition().getArguments().back());
}

mlir::LogicalResult CarryConditions(mlir::ModuleOp module) {
  module.walk(CarryCondition);
  return mlir::success();
}

}  // namespace
}  // namespace ferry::hlo

const ferry::PassInfo ferry::kCarryConditions = {
    "hlo-carry-conditions", "Compute the mask of a vmapped loop once in each trip", hlo::CarryConditions};
