#include "mlir/lowering/core/known_values.h"

#include <vector>

#include "mlir/optimize/fold_constants.h"

namespace ferry::lowering {
namespace {

using mlir::DenseElementsAttr;

constexpr int64_t kLargestShape = 256;

// Null unless `value` is worth evaluating.
Operation* ProducerOf(Value value) {
  Operation* op = value.getDefiningOp();
  const bool simple = op && op->getNumResults() == 1 && op->getNumRegions() == 0 && mlir::isMemoryEffectFree(op);
  return simple && SizeOf(value) <= kLargestShape && !IsComplex(ElementTypeOf(value)) ? op : nullptr;
}

DenseElementsAttr Fold(Operation* op, ArrayRef<DenseElementsAttr> operands) {
  if (const DenseElementsAttr constant = ConstantOf(op->getResult(0))) return constant;
  mlir::Block scratch;
  mlir::OpBuilder builder(op->getContext());
  builder.setInsertionPointToEnd(&scratch);
  hlo::Builder b(builder, op->getLoc());
  const Values constants = llvm::map_to_vector<2>(operands, [&](DenseElementsAttr value) { return b.Constant(value); });
  Operation* copy = builder.clone(*op);
  copy->setOperands(constants);
  const Value folded = hlo::ConstantFolder().Fold(copy, b);
  return folded ? ConstantOf(folded) : DenseElementsAttr();
}

}  // namespace

DenseElementsAttr KnownValues::Evaluate(Value root) {
  std::vector<Value> stack = {root};
  while (!stack.empty()) {
    const Value value = stack.back();
    Operation* op = ProducerOf(value);
    if (!op || values_.contains(value)) {
      values_.try_emplace(value);
      stack.pop_back();
      continue;
    }
    llvm::SmallVector<DenseElementsAttr> operands;
    for (Value operand : op->getOperands()) {
      if (!values_.contains(operand)) stack.push_back(operand);
      operands.push_back(values_.lookup(operand));
    }
    if (stack.back() == value) values_[value] = llvm::is_contained(operands, nullptr) ? nullptr : Fold(op, operands);
  }
  return values_[root];
}

std::optional<Dims> KnownValues::Integers(Value value) {
  const Type element = ElementTypeOf(value);
  const DenseElementsAttr constant = element.isInteger() ? Evaluate(value) : nullptr;
  if (!constant) return std::nullopt;
  const bool is_signed = !element.isUnsignedInteger() && !element.isInteger(1);
  Dims integers;
  for (const llvm::APInt& bits : constant.getValues<llvm::APInt>()) {
    integers.push_back(is_signed ? bits.getSExtValue() : bits.getZExtValue());
  }
  return integers;
}

void KnownValues::Forget(mlir::Block& block) {
  block.walk([&](mlir::Block* inner) {
    for (Value argument : inner->getArguments()) values_.erase(argument);
    for (Operation& op : *inner) {
      for (Value result : op.getResults()) values_.erase(result);
    }
  });
}

}  // namespace ferry::lowering
