// The program's distinct kernels. Equal fusions, such as those of a model's layers, are lowered and compiled once.

#ifndef FERRY_COMPILER_CPU_KERNEL_TABLE_H_
#define FERRY_COMPILER_CPU_KERNEL_TABLE_H_

#include <deque>
#include <map>
#include <memory>

#include <mlir/IR/Operation.h>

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

class KernelTable {
 public:
  explicit KernelTable(const Target& target) : target_(target) {}

  // `arguments` is as for LowerFusion.
  NamedKernel& KernelFor(mlir::Operation* op, llvm::ArrayRef<int> arguments);

  const Target& target() const { return target_; }
  const std::deque<NamedKernel>& kernels() const { return kernels_; }

 private:
  const Target& target_;
  std::deque<NamedKernel> kernels_;
  std::map<Structure, NamedKernel*> by_structure_;
};

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_KERNEL_TABLE_H_
