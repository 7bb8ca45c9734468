#include "compiler/cpu/emit/machine_code.h"

#include <map>
#include <mutex>
#include <tuple>

#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Transforms/Scalar.h>

#include "compiler/codegen/target_machine.h"
#include "compiler/cpu/emit/blended_stores.h"

namespace ferry::cpu {
namespace {

// These gain nothing with AVX-512: the CPU reorders instructions itself, and kernels have few branches, no calls and no
// debug information. With half the registers, tiles spill unless they are scheduled.
constexpr llvm::StringLiteral kNeedlessWithAvx512 =
    "consthoist early-ifcvt early-tailduplication livedebugvalues lrshrink machine-combiner machine-cse "
    "machine-latecleanup machine-scheduler machinelicm post-RA-sched postra-machine-sink shrink-wrap stack-coloring "
    "stack-slot-coloring tailduplication x86-cf-opt x86-domain-reassignment x86-fixup-bw-insts x86-fixup-leas "
    "x86-optimize-leas";

// These are for what Ferry never emits. Each costs little, but together they are much of a small kernel's time.
constexpr llvm::StringLiteral kIdleOnX86 =
    "callbrprepare detect-dead-lanes dwarf-eh-prepare expand-memcmp fentry-insert fixup-statepoint-caller-saved "
    "funclet-layout gc-analysis gc-lowering indirectbr-expand init-undef interleaved-access kcfi localstackalloc "
    "machine-sanmd mergeicmps objc-arc-contract partially-inline-libcalls patchable-function "
    "post-inline-ee-instrument pseudo-probe-inserter regallocscoringpass remove-loads-into-fake-uses "
    "removeredundantdebugvalues rename-independent-subregs replace-with-veclib safe-stack scoped-noalias-aa "
    "shadow-stack-gc-lowering stack-frame-layout stackmap-liveness tilepreconfig unpack-mi-bundles x86-avoid-sfb "
    "x86-dyn-alloca-expander x86-fp-stackifier x86-lower-amx-intrinsics x86-lower-amx-type x86-lower-tile-copy "
    "x86-lvi-load x86-lvi-ret x86-partial-reduction x86-return-thunks x86-seses x86-slh "
    "x86-suppress-apx-for-relocation x86-tile-config x86argumentstackrebase xray-instrumentation";

// Drops some of the passes that a target adds.
class ChoosyPassManager : public llvm::legacy::PassManager {
 public:
  explicit ChoosyPassManager(const Target& target) {
    if (target.is_x86) kIdleOnX86.split(dropped_, ' ');
    if (target.has_avx512) kNeedlessWithAvx512.split(dropped_, ' ');
  }

  void add(llvm::Pass* pass) override {
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (!info || !llvm::is_contained(dropped_, info->getPassArgument())) return PassManager::add(pass);
    delete pass;
  }

 private:
  llvm::SmallVector<llvm::StringRef> dropped_;
};

// Setting one up takes longer than compiling a small kernel, so each serves many modules, one at a time.
class Pipeline {
 public:
  Pipeline(const Target& target, llvm::CodeGenFileType kind, Effort effort) : out_(bytes_), passes_(target) {
    // Strength reduction would take a third of the time, and addresses come in a form that does not need it.
    static std::once_flag configured;
    std::call_once(configured, [] { llvm::cl::getRegisteredOptions()["disable-lsr"]->addOccurrence(0, "", "true"); });

    const auto level = effort == Effort::kFull ? llvm::CodeGenOptLevel::Less : llvm::CodeGenOptLevel::None;
    // LLVM shuffles narrow elements with SSE4a's INSERTQ and EXTRQ, which take hundreds of cycles on Zen 3.
    const std::string features = target.is_x86 ? target.features + ",-sse4a" : target.features;
    machine_ = CreateTargetMachine(llvm::Triple(target.triple), target.cpu, features, level);
    const auto add_own = [&] {
      passes_.add(llvm::createLICMPass());
      if (target.is_x86 && !target.has_avx512) passes_.add(CreateKeepBlendedStoresPass());
    };
    AddPasses(*machine_, add_own, kind, out_, passes_);
  }

  std::string Run(llvm::Module& module) {
    module.setTargetTriple(machine_->getTargetTriple());
    module.setDataLayout(machine_->createDataLayout());
    passes_.run(module);
    // Analyses watch the functions until they go, which must not happen while another thread uses the passes.
    module.dropAllReferences();
    module.getFunctionList().clear();
    return std::string(std::exchange(bytes_, {}));
  }

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::SmallString<0> bytes_;
  llvm::raw_svector_ostream out_;
  ChoosyPassManager passes_;
};

struct IdlePipelines {
  std::mutex mutex;
  std::multimap<std::tuple<std::string, std::string, std::string, Effort>, std::unique_ptr<Pipeline>> by_settings;
};

}  // namespace

std::string CompileModule(llvm::Module& module, const Target& target, llvm::CodeGenFileType kind, Effort effort) {
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    if (target.has_unwind_tables) function.setUWTableKind(llvm::UWTableKind::Async);
    function.addFnAttr("prefer-vector-width", std::to_string(target.vector_bytes * 8));
    function.addFnAttr("min-legal-vector-width", std::to_string(target.vector_bytes * 8));
  }
  if (kind != llvm::CodeGenFileType::ObjectFile) return Pipeline(target, kind, effort).Run(module);

  static auto& idle = *new IdlePipelines;
  auto settings = std::tuple(target.triple, target.cpu, target.features, effort);
  std::unique_lock lock(idle.mutex);
  auto taken = idle.by_settings.extract(settings);
  lock.unlock();
  auto pipeline = taken ? std::move(taken.mapped()) : std::make_unique<Pipeline>(target, kind, effort);
  std::string object = pipeline->Run(module);
  lock.lock();
  idle.by_settings.emplace(std::move(settings), std::move(pipeline));
  return object;
}

}  // namespace ferry::cpu
