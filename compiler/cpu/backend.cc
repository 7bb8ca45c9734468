#include "compiler/cpu/backend.h"

#include <atomic>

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

int64_t CostOf(const NamedKernel* named) { return named->code_size + kFunctionCost * std::ssize(named->kernel.phases); }

// What becomes one object. One thread at a time uses it.
class Unit {
 public:
  explicit Unit(Effort effort) : effort_(effort) { context_.setDiscardValueNames(true); }

  llvm::Module& module() { return module_; }
  int64_t cost() const { return cost_; }
  std::string& object() { return object_; }

  void AddCost(int64_t cost) { cost_ += cost; }
  void Add(const NamedKernel* named) { kernels_.push_back(named), AddCost(CostOf(named)); }

  void DumpTo(Dump& dump, const std::string& file, const Target& target) {
    dump.Write(file + ".ll", [&](llvm::raw_ostream& out) { out << Emit(target); });
    dump.Write(file + ".s", [&](llvm::raw_ostream& out) {
      out << CompileModule(*llvm::CloneModule(Emit(target)), target, llvm::CodeGenFileType::AssemblyFile, effort_);
    });
  }

  void Compile(const Target& target, bool interactive) {
    object_ = interactive ? CompileModuleOnce(Emit(target), target, effort_)
                          : CompileModule(Emit(target), target, llvm::CodeGenFileType::ObjectFile, effort_);
  }

 private:
  llvm::Module& Emit(const Target& target) {
    for (const NamedKernel* named : std::exchange(kernels_, {})) DefineTasks(*named, target, module_);
    return module_;
  }

  llvm::LLVMContext context_;
  llvm::Module module_{"ferry", context_};
  const Effort effort_;
  std::vector<const NamedKernel*> kernels_;  // that are not in the module yet
  int64_t cost_ = 0;
  std::string object_;
};

int Threads() {
  static const int threads = UsableCpuCount();
  return threads;
}

std::vector<const NamedKernel*> LargestFirst(const KernelTable& table) {
  std::vector<const NamedKernel*> called;
  for (const NamedKernel& named : table.kernels()) {
    if (named.needs_code) called.push_back(&named);
  }
  llvm::sort(called, [](auto* a, auto* b) { return std::pair(CostOf(a), a->name) > std::pair(CostOf(b), b->name); });
  return called;
}

// The unit that has the least so far, or a new one if there are threads to spare.
Unit& UnitWithRoom(std::deque<Unit>& units) {
  Unit& least = *std::ranges::min_element(units, {}, &Unit::cost);
  return least.cost() >= kMinShareCost && std::ssize(units) < Threads() ? units.emplace_back(Effort::kFull) : least;
}

// Each thread takes the largest unit that is left.
void CompileAll(std::deque<Unit>& units, const Target& target, bool interactive) {
  auto order = llvm::to_vector(llvm::make_pointer_range(units));
  std::ranges::sort(order, std::greater(), &Unit::cost);
  int64_t total = 0;
  for (const Unit& unit : units) total += unit.cost();
  std::atomic<size_t> taken = 1;
  const auto compile_rest = [&] {
    for (size_t next = taken++; next < order.size(); next = taken++) order[next]->Compile(target, interactive);
  };
  std::vector<llvm::thread> helpers;
  while (std::ssize(helpers) + 1 < std::min<int64_t>({Threads(), std::ssize(units), total / kMinShareCost}))
    helpers.emplace_back(compile_rest);
  order[0]->Compile(target, interactive);
  compile_rest();
  for (llvm::thread& helper : helpers) helper.join();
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
  std::deque<Unit> units;
  Unit& driver = units.emplace_back(interactive && !has_loops ? Effort::kQuick : Effort::kFull);
  EmitDriver(function, buffers, steps, target, table, driver.module(), executable);
  driver.AddCost(driver.module().getInstructionCount() / 2);
  table.DumpTo(dump);

  // For a framework each kernel is an object of its own, which later programs reuse.
  for (const NamedKernel* named : LargestFirst(table))
    (interactive ? units.emplace_back(is_tiny ? Effort::kQuick : Effort::kFull) : UnitWithRoom(units)).Add(named);
  for (auto [number, unit] : llvm::enumerate(units)) unit.DumpTo(dump, "code" + std::to_string(number), target);
  CompileAll(units, target, interactive);

  proto::CpuCode& code = *executable.mutable_cpu();
  code.set_triple(target.triple);
  code.set_cpu(target.cpu);
  code.set_features(target.features);
  code.set_required_features(target.required_features);
  for (Unit& unit : units) code.add_objects(std::move(unit.object()));
}

}  // namespace ferry::cpu
