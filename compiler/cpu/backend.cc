#include "compiler/cpu/backend.h"

#include <atomic>

#include <llvm/Support/thread.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "compiler/cpu/attention.h"
#include "compiler/cpu/cold_kernels.h"
#include "compiler/cpu/driver.h"
#include "compiler/cpu/emit/emit_kernel.h"
#include "compiler/cpu/emit/machine_code.h"
#include "compiler/cpu/emit/object_cache.h"
#include "compiler/cpu/schedule/lower_fusion.h"
#include "compiler/cpu/target/tuning.h"
#include "runtime/os/process_limits.h"

namespace ferry::cpu {
namespace {

int64_t CostOf(const KernelPart& part) { return CodeSize(part.named->kernel.phases[part.phase].body) + kFunctionCost; }

// What becomes one object. One thread at a time uses it.
class Unit {
 public:
  Unit(const Target& target, Effort effort) : target_(target), effort_(effort) {}
  Unit(const Target& target, Effort effort, std::unique_ptr<LoneModule> code)
      : target_(target), effort_(effort), code_(std::move(code)), size_(code_->module.getInstructionCount() / 2) {}

  int64_t cost() const { return effort_ == Effort::kQuick ? size_ / kQuickSpeedUp : size_; }
  std::string& object() { return object_; }

  void Add(const KernelPart& part) { parts_.push_back(part), size_ += CostOf(part); }

  // With all that was added.
  llvm::Module& Emit() {
    if (!code_) code_ = std::make_unique<LoneModule>();
    for (const KernelPart& part : std::exchange(parts_, {})) DefinePart(part, target_, code_->module);
    return code_->module;
  }

  void DumpTo(Dump& dump, const std::string& file) {
    dump.Write(file + ".ll", [&](llvm::raw_ostream& out) { out << Emit(); });
    dump.Write(file + ".s", [&](llvm::raw_ostream& out) {
      out << CompileModule(*llvm::CloneModule(Emit()), target_, llvm::CodeGenFileType::AssemblyFile, effort_);
    });
  }

  void Compile(bool interactive) {
    object_ = interactive ? CompileModuleOnce(Emit(), target_, effort_)
                          : CompileModule(Emit(), target_, llvm::CodeGenFileType::ObjectFile, effort_);
    code_.reset();
  }

 private:
  const Target& target_;
  const Effort effort_;
  std::unique_ptr<LoneModule> code_;
  std::vector<KernelPart> parts_;  // that are not in the module yet
  int64_t size_ = 0;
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
  llvm::sort(called,
             [](auto* a, auto* b) { return std::tie(a->code_size, a->name) > std::tie(b->code_size, b->name); });
  return called;
}

// To the unit that has the least so far, or to a new one if there are threads to spare.
void AddWhereThereIsRoom(const NamedKernel& named, const Target& target, std::deque<Unit>& units) {
  Unit& least = *std::ranges::min_element(units, {}, &Unit::cost);
  const bool spreads = least.cost() >= kMinShareCost && std::ssize(units) < Threads();
  Unit& unit = spreads ? units.emplace_back(target, Effort::kFull) : least;
  for (const KernelPart& part : PartsOf(named, target)) unit.Add(part);
}

// For a framework each kernel has objects of its own, which later programs reuse.
void AddAlone(const NamedKernel& named, const Target& target, Effort effort, std::deque<Unit>& units) {
  const int64_t first = std::ssize(units);
  for (const KernelPart& part : PartsOf(named, target)) {
    if (std::ssize(units) == first || units.back().cost() >= kMinShareCost) units.emplace_back(target, effort);
    units.back().Add(part);
  }
  if (std::ssize(units) == first + 1) return;
  for (Unit& unit : llvm::drop_begin(units, first)) unit.Emit();  // which threads must not do at the same time
}

// Each thread takes the largest unit that is left.
void CompileAll(std::deque<Unit>& units, bool interactive) {
  auto order = llvm::to_vector(llvm::make_pointer_range(units));
  std::ranges::sort(order, std::greater(), &Unit::cost);
  int64_t total = 0;
  for (const Unit& unit : units) total += unit.cost();
  std::atomic<size_t> taken = 1;
  const auto compile_rest = [&] {
    for (size_t next = taken++; next < order.size(); next = taken++) order[next]->Compile(interactive);
  };
  std::vector<llvm::thread> helpers;
  while (std::ssize(helpers) + 1 < std::min<int64_t>({Threads(), std::ssize(units), total / kMinShareCost}))
    helpers.emplace_back(compile_rest);
  order[0]->Compile(interactive);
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
  KernelTable table(buffers, std::bind_front(LowerFusion, std::cref(target)));
  std::deque<Unit> units;
  for (DriverFunction& each : EmitDriver(function, buffers, steps, target, table, executable))
    units.emplace_back(target, interactive && !each.repeats ? Effort::kQuick : Effort::kFull, std::move(each.code));
  table.DumpTo(dump);

  if (interactive) {
    const llvm::DenseSet<const NamedKernel*> cold = FindColdKernels(function, buffers, target, table);
    for (const NamedKernel* named : LargestFirst(table))
      AddAlone(*named, target, cold.contains(named) ? Effort::kQuick : Effort::kFull, units);
  } else {
    for (const NamedKernel* named : LargestFirst(table)) AddWhereThereIsRoom(*named, target, units);
  }
  for (auto [number, unit] : llvm::enumerate(units)) unit.DumpTo(dump, "code" + std::to_string(number));
  CompileAll(units, interactive);

  proto::CpuCode& code = *executable.mutable_cpu();
  code.set_triple(target.triple);
  code.set_cpu(target.cpu);
  code.set_features(target.features);
  code.set_required_features(target.required_features);
  for (Unit& unit : units) code.add_objects(std::move(unit.object()));
}

}  // namespace ferry::cpu
