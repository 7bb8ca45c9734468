#include "mlir/hlo/analysis/masked_loop.h"

#include "mlir/hlo/analysis/access.h"

namespace ferry::hlo {

ReduceOp AnyThatDecides(WhileOp loop) {
  mlir::Block& condition = loop.getCondition().front();
  auto reduce = condition.back().getOperand(0).getDefiningOp<ReduceOp>();
  if (!reduce || reduce->getBlock() != &condition || reduce.getNumResults() != 1 || !reduce->hasOneUse())
    return nullptr;
  mlir::Block& combiner = reduce.getCombiner().front();
  auto init = reduce.getInits()[0].getDefiningOp<ConstantOp>();
  auto either = combiner.back().getOperand(0).getDefiningOp<MapOp>();
  const bool is_any = init && !init.getValue().getSplatValue<bool>() && either && either.getKind() == Kind::bit_or &&
                      std::ranges::is_permutation(llvm::to_vector_of<mlir::Value>(either.getOperands()),
                                                  llvm::to_vector_of<mlir::Value>(combiner.getArguments()));
  return is_any ? reduce : nullptr;
}

mlir::Value MaskOfState(WhileOp loop, unsigned number) {
  const mlir::Value state = loop.getBody().getArgument(number);
  auto next = loop.getBody().front().back().getOperand(number).getDefiningOp<MapOp>();
  if (next && next.getKind() == Kind::bit_and && next.getOperand(0) == state) return state;
  if (!next || next.getKind() != Kind::select || next.getOperand(2) != state) return nullptr;
  mlir::Value mask = next.getOperand(0);
  while (mlir::isa_and_present<ViewOp, ReshapeOp>(mask.getDefiningOp())) {
    mlir::OpOperand& narrower = mask.getDefiningOp()->getOpOperand(0);
    if (SizeOf(narrower.get()) > SizeOf(mask) || RowsKept(narrower) != SizeOf(narrower.get())) break;
    mask = narrower.get();
  }
  return mask;
}

}  // namespace ferry::hlo
