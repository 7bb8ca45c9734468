#include "compiler/cpu/kernel_table.h"

#include "compiler/cpu/lower_fusion.h"

namespace ferry::cpu {
namespace {

// Names, attributes and types are uniqued, so their addresses identify them. Values are numbered as they are made.
void Describe(mlir::Operation* op, llvm::DenseMap<mlir::Value, uintptr_t>& numbers, std::vector<uintptr_t>& key) {
  auto add = [&](auto uniqued) { key.push_back(reinterpret_cast<uintptr_t>(uniqued.getAsOpaquePointer())); };
  auto define = [&](mlir::Value value) {
    numbers.try_emplace(value, numbers.size() + 1);
    add(value.getType());
  };
  add(op->getName());
  add(op->getPropertiesAsAttribute());
  for (mlir::Value operand : op->getOperands()) key.push_back(numbers.lookup(operand));
  for (mlir::Region& region : op->getRegions()) {
    llvm::for_each(region.getArguments(), define);
    for (mlir::Operation& inner : region.front()) Describe(&inner, numbers, key);
  }
  llvm::for_each(op->getResults(), define);
}

}  // namespace

NamedKernel& KernelTable::KernelFor(mlir::Operation* op, llvm::ArrayRef<int> arguments) {
  std::vector<uintptr_t> key(arguments.begin(), arguments.end());
  llvm::DenseMap<mlir::Value, uintptr_t> numbers;
  Describe(op, numbers, key);
  NamedKernel*& known = by_structure_[std::move(key)];
  if (!known) {
    known = &kernels_.emplace_back("ferry_kernel" + std::to_string(kernels_.size()),
                                   LowerFusion(op, arguments, target_), 0);
    for (const kernel::Loop& phase : known->kernel->phases) known->code_size += CodeSize(phase.body);
  }
  return *known;
}

}  // namespace ferry::cpu
