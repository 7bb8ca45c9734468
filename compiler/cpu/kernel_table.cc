#include "compiler/cpu/kernel_table.h"

#include <llvm/ADT/MapVector.h>

#include "compiler/cpu/lower_fusion.h"
#include "mlir/fusion/passes.h"
#include "mlir/hlo/ops.h"

namespace ferry::cpu {

bool KernelTable::HasKernel(mlir::Operation* op) const {
  constexpr int64_t kMinKernelCopy = 256 << 10;
  if (auto copy = mlir::dyn_cast<hlo::CopyOp>(op)) return buffers_.Moves(copy) && hlo::BytesOf(copy) >= kMinKernelCopy;
  return mlir::isa<hlo::FusionOp, hlo::RowFusionOp>(op) && !op->hasAttr(hlo::kUnread);
}

const KernelCall& KernelTable::CallOf(mlir::Operation* op) {
  KernelCall& call = calls_[op];
  if (call.named) return call;
  llvm::SmallMapVector<int, int, 8> argument_of_slot;
  llvm::SmallVector<int> arguments;
  for (mlir::Value value : llvm::concat<mlir::Value>(op->getOperands(), op->getResults())) {
    arguments.push_back(argument_of_slot.insert({buffers_.SlotOf(value), argument_of_slot.size()}).first->second);
  }
  NamedKernel*& known = by_structure_[StructureOf(op, arguments)];
  if (!known) {
    known = &kernels_.emplace_back("ferry_kernel" + std::to_string(kernels_.size()),
                                   LowerFusion(op, arguments, target_), 0);
    for (const kernel::Loop& phase : known->kernel->phases) known->code_size += CodeSize(phase.body);
  }
  return call = {known, llvm::to_vector(argument_of_slot.keys())};
}

}  // namespace ferry::cpu
