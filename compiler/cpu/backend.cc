#include "compiler/cpu/backend.h"

#include <llvm/Support/thread.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "compiler/cpu/driver.h"
#include "compiler/cpu/emit_kernel.h"
#include "compiler/cpu/machine_code.h"

namespace ferry::cpu {
namespace {

// In the units of kernel::CodeSize.
constexpr int64_t kFunctionCost = 40;
constexpr int64_t kMinShareCost = 100;  // to repay setting LLVM up once more

// What one thread compiles.
struct Share {
  Share() { context.setDiscardValueNames(true); }

  llvm::LLVMContext context;
  llvm::Module module{"ferry", context};
  std::vector<const NamedKernel*> kernels;
  int64_t cost = 0;
  std::string object;
};

int64_t CostOf(const NamedKernel* named) {
  return named->code_size + kFunctionCost * std::ssize(named->kernel->phases);
}

// The largest kernels go first, each to the share that has the least so far.
void Distribute(const KernelTable& table, int threads, std::deque<Share>& shares) {
  auto called = llvm::filter_to_vector(llvm::make_pointer_range(table.kernels()),
                                       [](const NamedKernel* named) { return named->is_called; });
  llvm::sort(called, [](auto* a, auto* b) { return std::pair(CostOf(a), a->name) > std::pair(CostOf(b), b->name); });
  for (const NamedKernel* named : called) {
    Share* share = &*std::ranges::min_element(shares, {}, &Share::cost);
    if (share->cost >= kMinShareCost && std::ssize(shares) < threads) share = &shares.emplace_back();
    share->kernels.push_back(named);
    share->cost += CostOf(named);
  }
}

}  // namespace

void GenerateCode(mlir::func::FuncOp function, const BufferAssignment& buffers, const StepNumbers* steps,
                  const Target& target, Dump& dump, proto::Executable& executable) {
  KernelTable table(target);
  std::deque<Share> shares(1);
  EmitDriver(function, buffers, steps, table, shares[0].module, executable);
  shares[0].cost = shares[0].module.getInstructionCount() / 2;
  dump.Write("kernels.txt", [&](llvm::raw_ostream& out) {
    for (const NamedKernel& named : table.kernels())
      Print(*named.kernel, out << named.name << (named.is_called ? "\n" : ", inlined\n"));
  });

  Distribute(table, target.threads, shares);
  for (auto [number, share] : llvm::enumerate(shares)) {
    for (const NamedKernel* named : share.kernels) DefineTasks(*named->kernel, named->name, target, share.module);
    dump.Write("code" + std::to_string(number) + ".ll", [&](llvm::raw_ostream& out) { out << share.module; });
    dump.Write("code" + std::to_string(number) + ".s", [&](llvm::raw_ostream& out) {
      out << CompileModule(*llvm::CloneModule(share.module), target, llvm::CodeGenFileType::AssemblyFile);
    });
  }
  auto compile = [&](Share* share) {
    share->object = CompileModule(share->module, target, llvm::CodeGenFileType::ObjectFile);
  };
  std::vector<llvm::thread> helpers;
  for (Share& share : llvm::drop_begin(shares)) helpers.emplace_back(compile, &share);
  compile(&shares[0]);
  for (llvm::thread& helper : helpers) helper.join();

  proto::CpuCode& code = *executable.mutable_cpu();
  code.set_triple(target.triple);
  code.set_cpu(target.cpu);
  code.set_features(target.features);
  for (Share& share : shares) code.add_objects(std::move(share.object));
}

}  // namespace ferry::cpu
