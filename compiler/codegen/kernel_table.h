// The program's distinct kernels. Equal fusions, such as those of a model's layers, are scheduled and compiled once.

#ifndef FERRY_COMPILER_CODEGEN_KERNEL_TABLE_H_
#define FERRY_COMPILER_CODEGEN_KERNEL_TABLE_H_

#include <deque>
#include <functional>
#include <map>

#include <llvm/ADT/StringMap.h>

#include "compiler/buffers/buffer_assignment.h"
#include "compiler/codegen/op_nests.h"
#include "compiler/codegen/structure.h"
#include "compiler/kernel/named_kernel.h"
#include "compiler/report/dump.h"

namespace ferry {

struct KernelCall {
  NamedKernel* named = nullptr;
  std::vector<int> slots;  // one for each argument
};

class KernelTable {
 public:
  // A device's schedule for one op. The kernel has its arguments, and `buffers` maps the operands and results to them.
  using Schedule = std::function<void(mlir::Operation* op, const BufferMap& buffers, kernel::Kernel& kernel)>;

  KernelTable(const BufferAssignment& buffers, Schedule schedule) : buffers_(buffers), schedule_(std::move(schedule)) {}

  // The reference lasts until the next call.
  const KernelCall& CallOf(mlir::Operation* op);
  // For a kernel that does more than `op`, and is not shared. `write` adds its arguments too.
  NamedKernel& Add(mlir::Operation* op, llvm::function_ref<void(kernel::Kernel&)> write);

  const std::deque<NamedKernel>& kernels() const { return kernels_; }
  void DumpTo(Dump& dump) const;

 private:
  std::string NewName(mlir::Operation* op);

  const BufferAssignment& buffers_;
  Schedule schedule_;
  std::deque<NamedKernel> kernels_;
  std::map<Structure, NamedKernel*> by_structure_;
  llvm::DenseMap<mlir::Operation*, KernelCall> calls_;
  llvm::StringMap<int> name_counts_;
};

}  // namespace ferry

#endif  // FERRY_COMPILER_CODEGEN_KERNEL_TABLE_H_
