#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "mlir/sdy/sdy.h"

namespace ferry::sdy {
namespace {

bool IsSharding(mlir::NamedAttribute attribute) { return attribute.getName().getValue().starts_with("sdy."); }

mlir::DictionaryAttr WithoutShardings(mlir::DictionaryAttr attributes) {
  if (llvm::none_of(attributes, IsSharding)) return attributes;
  llvm::SmallVector<mlir::NamedAttribute> kept(attributes.getValue());
  llvm::erase_if(kept, IsSharding);
  return mlir::DictionaryAttr::getWithSorted(attributes.getContext(), kept);
}

// For a function's attributes of arguments or of results.
mlir::ArrayAttr WithoutShardings(mlir::ArrayAttr list) {
  if (!list) return list;
  llvm::SmallVector<mlir::Attribute> kept(list.getValue());
  for (mlir::Attribute& entry : kept) {
    if (auto attributes = mlir::dyn_cast<mlir::DictionaryAttr>(entry)) entry = WithoutShardings(attributes);
  }
  return mlir::ArrayAttr::get(list.getContext(), kept);
}

// On one device a computation's body sees whole tensors, and so can stand in its place.
mlir::LogicalResult Inline(mlir::Operation* op) {
  mlir::Block* body = op->getRegion(0).hasOneBlock() ? &op->getRegion(0).front() : nullptr;
  if (!body || body->empty() || body->back().getName().getStringRef() != "sdy.return" ||
      !llvm::equal(body->getArgumentTypes(), op->getOperandTypes()) ||
      !llvm::equal(body->back().getOperandTypes(), op->getResultTypes())) {
    return op->emitError() << op->getName().getStringRef() << " has a body that does not fit its operands and results";
  }
  for (auto [argument, operand] : llvm::zip(body->getArguments(), op->getOperands()))
    argument.replaceAllUsesWith(operand);
  op->replaceAllUsesWith(body->back().getOperands());
  op->getBlock()->getOperations().splice(op->getIterator(), body->getOperations(), body->begin(),
                                         body->back().getIterator());
  return mlir::success();
}

mlir::LogicalResult Remove(mlir::Operation* op, int64_t devices) {
  const llvm::StringRef name = op->getName().stripDialect();
  if (name == "manual_computation" && devices > 1) {
    return op->emitError() << "this shard_map is written for " << devices
                           << " devices, and Ferry runs a program on one";
  }
  if (op->getNumRegions() == 1) {
    if (failed(Inline(op))) return mlir::failure();
  } else if (op->getNumResults() > 0) {
    if (!llvm::equal(op->getOperandTypes(), op->getResultTypes())) {
      return op->emitError() << op->getName().getStringRef() << " is not supported";
    }
    op->replaceAllUsesWith(op->getOperands());
  }
  // Text that is not verified yet may use a value in its own definition.
  if (!op->use_empty()) return op->emitError() << op->getName().getStringRef() << " uses its own result";
  op->erase();
  return mlir::success();
}

}  // namespace

mlir::LogicalResult StripShardings(mlir::ModuleOp module) {
  const auto partitions = module->getAttrOfType<mlir::IntegerAttr>("mhlo.num_partitions");
  const int64_t devices = partitions ? partitions.getValue().getLimitedValue(INT64_MAX) : 1;
  const mlir::Dialect* dialect = module.getContext()->getOrLoadDialect<SdyDialect>();
  const mlir::WalkResult result = module.walk([&](mlir::Operation* op) -> mlir::WalkResult {
    if (op->getDialect() == dialect)
      return op->getName().stripDialect() == "return" ? mlir::success() : Remove(op, devices);
    op->setDiscardableAttrs(WithoutShardings(op->getRawDictionaryAttrs()));
    if (auto function = mlir::dyn_cast<mlir::func::FuncOp>(op)) {
      function.setArgAttrsAttr(WithoutShardings(function.getArgAttrsAttr()));
      function.setResAttrsAttr(WithoutShardings(function.getResAttrsAttr()));
    }
    return mlir::success();
  });
  return mlir::failure(result.wasInterrupted());
}

}  // namespace ferry::sdy
