// Marks the fills that a loop overwrites row by row and never reads, such as those of a scan's stacked outputs.

#include "mlir/fusion/passes.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/hlo/ir/unread.h"

namespace ferry::hlo {
namespace {

using mlir::Value;

void MarkFills(WhileOp loop) {
  const std::optional<CountedLoop> counted = AsCountedLoop(loop);
  if (!counted) return;
  mlir::Block& body = loop.getBody().front();
  for (auto [init, tested, state, next] :
       llvm::zip(loop.getInits(), loop.getCondition().getArguments(), body.getArguments(), body.back().getOperands())) {
    auto fill = init.getDefiningOp<FusionOp>();
    auto scatter = Definition(next).getDefiningOp<ScatterOp>();
    if (!fill || !fill->hasOneUse() || !tested.use_empty() || !state.hasOneUse() || !next.hasOneUse() || !scatter)
      continue;
    const Value old = scatter.getInputs()[0];
    if (mlir::isa<mlir::BlockArgument>(old) && old.hasOneUse() && Definition(old) == state && scatter->hasOneUse() &&
        ReplacesEachRow(scatter, *counted)) {
      fill->setDiscardableAttr(kUnread, mlir::UnitAttr::get(loop.getContext()));
    }
  }
}

mlir::LogicalResult MarkUnread(mlir::ModuleOp module) {
  module.walk(MarkFills);
  module.walk([](FusionOp fusion) {
    if (llvm::all_of(fusion.getBody().front().without_terminator(),
                     [](mlir::Operation& op) { return op.hasAttr(kUnread); }))
      fusion->setDiscardableAttr(kUnread, mlir::UnitAttr::get(fusion.getContext()));
  });
  return mlir::success();
}

}  // namespace

const PassInfo kMarkUnread{"hlo-mark-unread", "Mark the fills that a loop overwrites without reading", MarkUnread};

}  // namespace ferry::hlo
