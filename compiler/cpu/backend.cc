#include "compiler/cpu/backend.h"

#include <llvm/Support/thread.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "compiler/cpu/attention.h"
#include "compiler/cpu/driver.h"
#include "compiler/cpu/emit/emit_kernel.h"
#include "compiler/cpu/emit/machine_code.h"
#include "compiler/cpu/emit/object_cache.h"
#include "compiler/cpu/schedule/lower_fusion.h"
#include "compiler/cpu/target/tuning.h"
#include "mlir/hlo/analysis/access.h"
#include "runtime/os/process_limits.h"

namespace ferry::cpu {
namespace {

// What becomes one object.
struct Unit {
  std::unique_ptr<llvm::Module> module;
  Effort effort = Effort::kFull;
  std::string object;
};

// What one thread compiles.
struct Share {
  Share() { context.setDiscardValueNames(true); }
  Unit& AddUnit(Effort effort) { return units.emplace_back(std::make_unique<llvm::Module>("ferry", context), effort); }

  llvm::LLVMContext context;
  std::deque<Unit> units;
  std::vector<const NamedKernel*> kernels;
  int64_t cost = 0;
};

int64_t CostOf(const NamedKernel* named) { return named->code_size + kFunctionCost * std::ssize(named->kernel.phases); }

// The largest kernels go first, each to the share that has the least so far.
void Distribute(const KernelTable& table, std::deque<Share>& shares) {
  static const int threads = UsableCpuCount();
  auto called = llvm::filter_to_vector(llvm::make_pointer_range(table.kernels()),
                                       [](const NamedKernel* named) { return named->needs_code; });
  llvm::sort(called, [](auto* a, auto* b) { return std::pair(CostOf(a), a->name) > std::pair(CostOf(b), b->name); });
  for (const NamedKernel* named : called) {
    Share* share = &*std::ranges::min_element(shares, {}, &Share::cost);
    if (share->cost >= kMinShareCost && std::ssize(shares) < threads) share = &shares.emplace_back();
    share->kernels.push_back(named);
    share->cost += CostOf(named);
  }
}

void CompileUnit(Unit& unit, const Target& target, bool interactive) {
  unit.object = interactive ? CompileModuleOnce(*unit.module, target, unit.effort)
                            : CompileModule(*unit.module, target, llvm::CodeGenFileType::ObjectFile, unit.effort);
}

}  // namespace

const hlo::Target& FusionTarget() {
  static constexpr hlo::Target kTarget{.sizes = kFusionSizes, .call_attention = RewriteAttention};
  return kTarget;
}

void GenerateCode(mlir::func::FuncOp function, const BufferAssignment& buffers, const StepNumbers* steps,
                  const Target& target, bool interactive, Dump& dump, proto::Executable& executable) {
  const bool has_loops = hlo::HoldsLoop(function);
  const bool is_tiny =
      !has_loops && executable.cost().flops() <= kMaxQuickFlops && executable.cost().bytes() <= kMaxQuickBytes;

  KernelTable table(buffers, std::bind_front(LowerFusion, std::cref(target)));
  std::deque<Share> shares(1);
  llvm::Module& driver = *shares[0].AddUnit(interactive && !has_loops ? Effort::kQuick : Effort::kFull).module;
  EmitDriver(function, buffers, steps, target, table, driver, executable);
  shares[0].cost = driver.getInstructionCount() / 2;
  table.DumpTo(dump);

  Distribute(table, shares);
  int number = 0;
  for (Share& share : shares) {
    for (const NamedKernel* named : share.kernels) {
      // For a framework each kernel is an object of its own, which later programs reuse.
      if (interactive || share.units.empty()) share.AddUnit(interactive && is_tiny ? Effort::kQuick : Effort::kFull);
      DefineTasks(*named, target, *share.units.back().module);
    }
    for (const Unit& unit : share.units) {
      const std::string file = "code" + std::to_string(number++);
      dump.Write(file + ".ll", [&](llvm::raw_ostream& out) { out << *unit.module; });
      dump.Write(file + ".s", [&](llvm::raw_ostream& out) {
        out << CompileModule(*llvm::CloneModule(*unit.module), target, llvm::CodeGenFileType::AssemblyFile,
                             unit.effort);
      });
    }
  }
  auto compile = [&](Share* share) {
    for (Unit& unit : share->units) CompileUnit(unit, target, interactive);
  };
  std::vector<llvm::thread> helpers;
  for (Share& share : llvm::drop_begin(shares)) helpers.emplace_back(compile, &share);
  compile(&shares[0]);
  for (llvm::thread& helper : helpers) helper.join();

  proto::CpuCode& code = *executable.mutable_cpu();
  code.set_triple(target.triple);
  code.set_cpu(target.cpu);
  code.set_features(target.features);
  code.set_required_features(target.required_features);
  for (Share& share : shares) {
    for (Unit& unit : share.units) code.add_objects(std::move(unit.object));
  }
}

}  // namespace ferry::cpu
