#include "compiler/codegen/structure.h"

namespace ferry {
namespace {

// Names, attributes and types are uniqued, so their addresses identify them. Values are numbered as they are needed, so
// the order of a region's ops does not count.
void Describe(mlir::Operation* op, llvm::DenseMap<mlir::Value, uintptr_t>& numbers, Structure& key) {
  auto add = [&](auto uniqued) { key.push_back(reinterpret_cast<uintptr_t>(uniqued.getAsOpaquePointer())); };
  auto define = [&](mlir::Value value) {
    numbers.try_emplace(value, numbers.size() + 1);
    add(value.getType());
  };
  for (mlir::Value operand : op->getOperands()) {
    if (!numbers.contains(operand)) Describe(operand.getDefiningOp(), numbers, key);
  }
  add(op->getName());
  add(op->getPropertiesAsAttribute());
  for (mlir::Value operand : op->getOperands()) {
    key.push_back(numbers.lookup(operand));
    add(operand.getType());
  }
  for (mlir::Region& region : op->getRegions()) {
    llvm::for_each(region.getArguments(), define);
    Describe(&region.front().back(), numbers, key);
  }
  llvm::for_each(op->getResults(), define);
}

}  // namespace

Structure StructureOf(mlir::Operation* op, llvm::ArrayRef<int> arguments) {
  Structure key(arguments.begin(), arguments.end());
  llvm::DenseMap<mlir::Value, uintptr_t> numbers;
  for (mlir::Value operand : op->getOperands()) numbers.try_emplace(operand, 0);
  Describe(op, numbers, key);
  return key;
}

}  // namespace ferry
