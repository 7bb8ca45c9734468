#include "compiler/codegen/kernel_table.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>

#include "compiler/report/steps.h"
#include "mlir/io/diagnostics.h"

namespace ferry {

const KernelCall& KernelTable::CallOf(mlir::Operation* op) {
  KernelCall& call = calls_[op];
  if (call.named) return call;
  llvm::SmallMapVector<int, int, 8> argument_of_slot;
  llvm::SmallVector<int> arguments;
  const auto values = llvm::concat<mlir::Value>(op->getOperands(), op->getResults());
  for (mlir::Value value : values)
    arguments.push_back(argument_of_slot.insert({buffers_.SlotOf(value), argument_of_slot.size()}).first->second);
  NamedKernel*& known = by_structure_[StructureOf(op, arguments)];
  if (!known) {
    known = &Add(op, [&](kernel::Kernel& kernel) {
      BufferMap buffers;
      for (auto [value, buffer] : llvm::zip(values, arguments)) {
        if (buffer == std::ssize(kernel.buffers))
          kernel.AddBuffer(kernel::Buffer::Kind::kArgument, hlo::BytesOf(value));
        buffers[value] = buffer;
      }
      schedule_(op, buffers, kernel);
    });
  }
  call.named = known;
  llvm::append_range(call.slots, argument_of_slot.keys());
  return call;
}

NamedKernel& KernelTable::Add(mlir::Operation* op, llvm::function_ref<void(kernel::Kernel&)> write) {
  NamedKernel& named = kernels_.emplace_back(NewName(op), PlaceOf(op->getLoc()));
  write(named.kernel);
  named.kernel.workspace_bytes = named.kernel.PlaceBuffers(kernel::Buffer::Kind::kWorkspace);
  for (const kernel::Phase& phase : named.kernel.phases) named.code_size += CodeSize(phase.body);
  return named;
}

// It says what the kernel does, and has a hash of the sizes, so that one kernel has one name in most programs and they
// can share its code.
std::string KernelTable::NewName(mlir::Operation* op) {
  constexpr size_t kMaxOps = 4;
  const std::vector<std::string> ops = NamesIn(*op);
  std::string sizes = Summarize(*op);
  for (mlir::Value input : op->getOperands()) sizes += " " + std::to_string(hlo::BytesOf(input));
  std::string name = "ferry_kernel_" + llvm::join(llvm::ArrayRef(ops).take_back(kMaxOps), "_") + "_" +
                     llvm::utohexstr(llvm::xxh3_64bits(sizes) & 0xFFFF, /*LowerCase=*/true, /*Width=*/4);
  std::ranges::replace(name, ' ', '_');
  const int count = ++name_counts_[name];
  return count == 1 ? name : name + "v" + std::to_string(count);
}

void KernelTable::DumpTo(Dump& dump) const {
  dump.Write("kernels.txt", [&](llvm::raw_ostream& out) {
    for (const NamedKernel& named : kernels_) {
      out << named.name << (named.place.empty() ? "" : " at ") << named.place
          << (named.needs_code ? "\n" : ", inlined\n");
      Print(named.kernel, out);
    }
  });
}

}  // namespace ferry
