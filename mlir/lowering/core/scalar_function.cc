#include "mlir/lowering/core/scalar_function.h"

#include <mlir/IR/IRMapping.h>

#include "mlir/lowering/core/serial.h"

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

ScalarFunction ScalarFunction::Create(Emitter& emitter, std::unique_ptr<mlir::Block> body, ValueRange results) {
  mlir::OpBuilder inside(emitter.location().getContext());
  inside.setInsertionPointToEnd(body.get());
  auto yield = hlo::YieldOp::create(inside, emitter.location(), results);
  // A branch that is not taken must neither run forever nor have an effect.
  const auto stop = [](Operation* op) {
    return mlir::isa<hlo::WhileOp>(op) || !mlir::isMemoryEffectFree(op) ? mlir::WalkResult::interrupt()
                                                                        : mlir::WalkResult::advance();
  };
  if (!body->walk(stop).wasInterrupted()) body->walk(FlattenCase);
  EraseDeadOps(*body);
  const Values yielded = yield.getValues();
  yield.erase();

  for (Operation& op : llvm::make_early_inc_range(*body)) {
    if (IsIndependentOf(op, body.get())) {
      op.moveBefore(emitter.op_builder().getInsertionBlock(), emitter.op_builder().getInsertionPoint());
    }
  }
  return {emitter, std::move(body), yielded};
}

Values ScalarFunction::Evaluate(ValueRange inputs, ValueRange wanted) const {
  const ArrayRef<int64_t> shape = ShapeOf(inputs[0]);
  if (shape.empty()) return EvaluateOnScalars(inputs, wanted);
  if (!is_elementwise()) {
    return MapSerially(*emitter_, inputs, llvm::map_to_vector(wanted, ElementTypeOf),
                       [&](ValueRange scalars) { return EvaluateOnScalars(scalars, wanted); });
  }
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

Values ScalarFunction::EvaluateOnScalars(ValueRange inputs, ValueRange wanted) const {
  mlir::IRMapping mapping;
  mapping.map(arguments(), inputs);
  for (Operation& op : *body_) emitter_->op_builder().clone(op, mapping);
  return llvm::map_to_vector<2>(wanted, [&](Value value) { return mapping.lookupOrDefault(value); });
}

}  // namespace ferry::lowering
