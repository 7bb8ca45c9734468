// Inlines branches and loops whose course is known, and leaves a loop only the state that changes.

#include <llvm/ADT/DenseMap.h>

#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/core/trip_count.h"
#include "mlir/optimize/dead_code.h"
#include "mlir/optimize/passes.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

void ReplaceWithRegion(Operation* op, mlir::Region& region, mlir::ValueRange arguments) {
  mlir::Block& block = region.front();
  for (auto [parameter, argument] : llvm::zip(block.getArguments(), arguments)) parameter.replaceAllUsesWith(argument);
  op->replaceAllUsesWith(block.back().getOperands());
  block.back().erase();
  op->getBlock()->getOperations().splice(op->getIterator(), block.getOperations());
  op->erase();
}

void SimplifyCase(CaseOp op) {
  const auto branches = op.getBranches();
  if (const auto index = SplatOf(op.getIndex()); index || branches.size() == 1) {
    // Read as unsigned, a negative index is past the end too.
    ReplaceWithRegion(op, branches[index ? index->getLimitedValue(branches.size() - 1) : 0], {});
    return;
  }
  for (mlir::OpResult result : op.getResults()) {
    const auto yielded = [&](mlir::Region& branch) {
      return branch.front().back().getOperand(result.getResultNumber());
    };
    if (llvm::all_equal(llvm::map_range(branches, yielded))) {
      result.replaceAllUsesWith(yielded(branches.front()));
    } else if (SizeOf(result) == 0) {
      mlir::OpBuilder op_builder(op);
      Builder builder(op_builder, op.getLoc());
      result.replaceAllUsesWith(BuildZeros(builder, TypeOf(result)));
    }
  }
}

bool AreSame(Value a, Value b) {
  auto constant_a = a.getDefiningOp<ConstantOp>(), constant_b = b.getDefiningOp<ConstantOp>();
  return a == b || (constant_a && constant_b && constant_a.getValue() == constant_b.getValue());
}

// Takes all uses from the state that is constant or a duplicate, which makes it dead code.
void BypassRedundantState(WhileOp op) {
  llvm::DenseMap<std::pair<Value, Value>, unsigned> first_with;  // by initial and next value
  for (unsigned i = 0; i < op.getNumResults(); ++i) {
    const Value init = op.getInits()[i], next = op.getBody().front().back().getOperand(i);
    const bool constant = next == op.getBody().getArgument(i) || AreSame(next, init) || SizeOf(init) == 0;
    const unsigned first = first_with.try_emplace({init, next}, i).first->second;
    if (!constant && first == i) continue;
    op.getResult(i).replaceAllUsesWith(constant ? init : op.getResult(first));
    for (mlir::Region& region : op->getRegions()) {
      region.getArgument(i).replaceAllUsesWith(constant ? init : region.getArgument(first));
    }
  }
}

void SimplifyWhile(WhileOp op) {
  BypassRedundantState(op);
  if (!llvm::all_of(op.getCondition().front(), [](Operation& inner) { return mlir::isMemoryEffectFree(&inner); }))
    return;
  const Trips trips = CountTrips(op);
  if (trips == Trips::kNone) {
    op->replaceAllUsesWith(op.getInits());
    op.erase();
  } else if (trips == Trips::kOne) {
    ReplaceWithRegion(op, op.getBody(), op.getInits());
  }
}

mlir::LogicalResult SimplifyControlFlow(mlir::ModuleOp module) {
  bool has_control_flow = false;
  // Inner ops come first: state may pass through them unchanged.
  module.walk([&](Operation* op) {
    has_control_flow |= mlir::isa<WhileOp, CaseOp>(op);
    if (auto loop = mlir::dyn_cast<WhileOp>(op)) {
      SimplifyWhile(loop);
    } else if (auto branch = mlir::dyn_cast<CaseOp>(op)) {
      SimplifyCase(branch);
    }
  });
  if (has_control_flow) RemoveDeadCode(module);
  return mlir::success();
}

}  // namespace
}  // namespace ferry::hlo

const ferry::PassInfo ferry::kSimplifyControlFlow = {
    "hlo-simplify-control-flow", "Inline known branches and remove needless loop state", hlo::SimplifyControlFlow};
