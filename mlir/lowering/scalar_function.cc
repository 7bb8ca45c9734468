#include "mlir/lowering/scalar_function.h"

#include <mlir/IR/IRMapping.h>

namespace ferry::lowering {
namespace {

bool IsIndependentOf(Operation& op, mlir::Block* body) {
  return op.getNumRegions() == 0 && mlir::isMemoryEffectFree(&op) &&
         llvm::none_of(op.getOperands(), [&](Value operand) { return operand.getParentBlock() == body; });
}

// Computes every branch, and selects. What is left of `op` is dead.
void FlattenCase(hlo::CaseOp op) {
  mlir::OpBuilder builder(op);
  Emitter emitter(builder, op.getLoc());
  Values chosen;
  for (mlir::Region& branch : llvm::reverse(op.getBranches())) {
    mlir::Block& block = branch.front();
    op->getBlock()->getOperations().splice(op->getIterator(), block.getOperations(), block.begin(),
                                           std::prev(block.end()));
    const Value taken = emitter.Map(Kind::eq, {op.getIndex(), emitter.Index(branch.getRegionNumber())});
    Values yielded = block.back().getOperands();
    for (auto [value, other] : llvm::zip(yielded, chosen)) {
      value = emitter.Map(Kind::select, {emitter.Expand(taken, ShapeOf(value)), value, other});
    }
    chosen = yielded;
  }
  op->replaceAllUsesWith(chosen);
}

}  // namespace

FailureOr<ScalarFunction> ScalarFunction::Create(Emitter& emitter, std::unique_ptr<mlir::Block> body,
                                                 ValueRange results) {
  mlir::OpBuilder inside(emitter.location().getContext());
  inside.setInsertionPointToEnd(body.get());
  auto yield = hlo::YieldOp::create(inside, emitter.location(), results);
  body->walk(FlattenCase);
  EraseDeadOps(*body);
  const Values yielded = yield.getValues();
  yield.erase();

  for (Operation& op : llvm::make_early_inc_range(*body)) {
    if (IsIndependentOf(op, body.get())) {
      op.moveBefore(emitter.op_builder().getInsertionBlock(), emitter.op_builder().getInsertionPoint());
    } else if (!mlir::isa<hlo::MapOp>(op)) {
      return mlir::emitError(op.getLoc(), "only elementwise ops on scalars are supported in a combiner or comparator");
    }
  }
  return ScalarFunction(emitter, std::move(body), yielded);
}

Values ScalarFunction::Evaluate(ValueRange inputs, ValueRange wanted) const {
  const ArrayRef<int64_t> shape = ShapeOf(inputs[0]);
  mlir::IRMapping mapping;
  mapping.map(arguments(), inputs);
  const auto lookup = [&](Value value) {
    if (!mapping.contains(value)) mapping.map(value, emitter_->Expand(value, shape));
    return mapping.lookup(value);
  };
  for (Operation& op : *body_) {
    llvm::for_each(op.getOperands(), lookup);
    Value copy = emitter_->op_builder().clone(op, mapping)->getResult(0);
    copy.setType(TypeOf(copy).clone(shape));
  }
  return llvm::map_to_vector<2>(wanted, lookup);
}

}  // namespace ferry::lowering
