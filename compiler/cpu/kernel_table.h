// The program's distinct kernels. Equal fusions, such as those of a model's layers, are lowered and compiled once.

#ifndef FERRY_COMPILER_CPU_KERNEL_TABLE_H_
#define FERRY_COMPILER_CPU_KERNEL_TABLE_H_

#include <deque>
#include <map>
#include <memory>

#include "compiler/buffer_assignment.h"
#include "compiler/cpu/target.h"
#include "compiler/kernel/kernel.h"
#include "compiler/structure.h"

namespace ferry::cpu {

struct NamedKernel {
  std::string name;
  std::unique_ptr<kernel::Kernel> kernel;
  int64_t code_size;
  bool is_called = false;  // somewhere it is not inlined, so it needs functions
};

struct KernelCall {
  NamedKernel* named = nullptr;
  llvm::SmallVector<int> slots;  // one for each argument
};

class KernelTable {
 public:
  KernelTable(const BufferAssignment& buffers, const Target& target) : buffers_(buffers), target_(target) {}

  // True of fusions that must run, and of copies that are large enough to spread over threads.
  bool HasKernel(mlir::Operation* op) const;
  // The reference lasts until the next call.
  const KernelCall& CallOf(mlir::Operation* op);

  const Target& target() const { return target_; }
  const std::deque<NamedKernel>& kernels() const { return kernels_; }

 private:
  const BufferAssignment& buffers_;
  const Target& target_;
  std::deque<NamedKernel> kernels_;
  std::map<Structure, NamedKernel*> by_structure_;
  llvm::DenseMap<mlir::Operation*, KernelCall> calls_;
};

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_KERNEL_TABLE_H_
