#include "compiler/cpu/kernel_table.h"

#include "compiler/cpu/lower_fusion.h"

namespace ferry::cpu {

NamedKernel& KernelTable::KernelFor(mlir::Operation* op, llvm::ArrayRef<int> arguments) {
  NamedKernel*& known = by_structure_[StructureOf(op, arguments)];
  if (!known) {
    known = &kernels_.emplace_back("ferry_kernel" + std::to_string(kernels_.size()),
                                   LowerFusion(op, arguments, target_), 0);
    for (const kernel::Loop& phase : known->kernel->phases) known->code_size += CodeSize(phase.body);
  }
  return *known;
}

}  // namespace ferry::cpu
