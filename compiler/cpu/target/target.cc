#include "compiler/cpu/target/target.h"

#include <unistd.h>

#include <mutex>

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/Threading.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/SubtargetFeature.h>

#include "compiler/cpu/target/tuning.h"
#include "runtime/cpu/features.h"
#include "runtime/os/status.h"

namespace ferry::cpu {
namespace {

// Null if this build of Ferry has no code generator for the triple.
std::unique_ptr<llvm::MCSubtargetInfo> Describe(const std::string& triple, const std::string& cpu,
                                                const std::string& features) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  std::string error;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), error);
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      backend ? backend->createMCSubtargetInfo(llvm::Triple(triple), cpu, features) : nullptr);
}

// Asking is slow in a virtual machine.
const llvm::StringMap<bool>& HostFeatures() {
  static const auto* const features = new llvm::StringMap<bool>(llvm::sys::getHostCPUFeatures());
  return *features;
}

void DescribeHost(Target& target) {
  target.cpu = llvm::sys::getHostCPUName();
  // Only what differs from the model, since LLVM is slow to parse a long list and does so many times.
  llvm::StringSet<> usual;
  for (const llvm::SubtargetFeatureKV& feature : Describe(target.triple, target.cpu, "")->getEnabledProcessorFeatures())
    usual.insert(feature.Key);
  llvm::SubtargetFeatures features;
  for (const auto& feature : HostFeatures()) {
    if (feature.second != usual.contains(feature.first())) features.AddFeature(feature.first(), feature.second);
  }
  target.features = features.getString();
  target.l2_bytes = std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), kTypicalL2Bytes / 2);
}

// Each architecture has one spelling, so that triples can be compared.
absl::StatusOr<llvm::Triple> ParseTriple(const std::string& text) {
  llvm::Triple host(llvm::sys::getProcessTriple());
  if (text.empty()) return host;
  const llvm::Triple triple(llvm::Triple::normalize(text));
  const bool is_linux = text == triple.getArchName() ||
                        (triple.isOSLinux() && llvm::is_contained({"", "gnu", "musl"}, triple.getEnvironmentName()));
  if (!is_linux || !llvm::is_contained({llvm::Triple::x86_64, llvm::Triple::aarch64}, triple.getArch())) {
    return absl::InvalidArgumentError(
        "cannot compile for '" + text +
        "'; the targets are x86_64-linux-gnu and aarch64-linux-gnu, or the same with musl");
  }
  if (triple.getArch() == host.getArch()) return host;
  return llvm::Triple(llvm::Triple::getArchTypeName(triple.getArch()), "unknown", "linux", "gnu");
}

uint64_t RequiredFeatures(const llvm::MCSubtargetInfo& machine) {
  std::span<const Feature> table = kAArch64Features;
  if (machine.getTargetTriple().isX86()) table = kX86Features;
  uint64_t mask = 0;
  for (auto [row, feature] : llvm::enumerate(table)) {
    mask |= uint64_t{machine.checkFeatures(std::string("+") + feature.name)} << row;
  }
  return mask;
}

absl::StatusOr<Target> LookUp(const std::string& triple, const std::string& cpu) {
  const absl::StatusOr<llvm::Triple> parsed = ParseTriple(triple);
  if (!parsed.ok()) return parsed.status();
  const char* baseline = parsed->isX86() ? "x86-64-v2" : "generic";
  Target target{.triple = parsed->str(),
                .cpu = cpu.empty() ? baseline : cpu,
                .vector_bytes = 16,
                .vector_registers = 32,
                .l2_bytes = kTypicalL2Bytes};
  absl::Status unknown =
      absl::InvalidArgumentError("'" + cpu + "' is not one of LLVM's names for a CPU of " + target.triple);
  if (cpu.empty() ? triple.empty() : cpu == "native" && *parsed == llvm::Triple(llvm::sys::getProcessTriple())) {
    DescribeHost(target);
  } else if (!Describe(target.triple, "", "")->isCPUStringValid(target.cpu)) {
    return unknown;
  }
  const auto machine = Describe(target.triple, target.cpu, target.features);
  target.required_features = RequiredFeatures(*machine);
  if (machine->getTargetTriple().isX86()) {
    if (!machine->checkFeatures("+64bit")) return unknown;
    target.has_avx512 = machine->checkFeatures("+avx512vl,+avx512bw,+avx512dq");
    target.vector_bytes = target.has_avx512 ? 64 : machine->checkFeatures("+avx") ? 32 : 16;
    target.vector_registers = target.has_avx512 ? 32 : 16;
    target.is_x86 = true;
    if (target.vector_bytes == 16 || machine->checkFeatures("+avx2"))
      target.products_per_word = machine->checkFeatures(target.has_avx512 ? "+avx512vnni" : "+avxvnni") ? 4 : 2;
    target.pairs_bf16 = target.has_avx512 && machine->checkFeatures("+avx512bf16,+sse4a");
    target.converts_f16 = machine->checkFeatures("+f16c");
    if (machine->checkFeatures("+avx2,+fma,+bmi,+bmi2")) {
      target.library_isa = target.has_avx512 ? library::Isa::avx512 : library::Isa::avx2;
      target.subnormals_slow_quotients = true;
      target.subnormals_slow_products = !machine->checkFeatures("+sse4a");  // which only AMD's have
    }
  } else if (machine->checkFeatures("+dotprod")) {
    target.products_per_word = 4;
  }
  return target;
}

}  // namespace

absl::StatusOr<Target> FindTarget(const std::string& triple, const std::string& cpu) {
  if (!triple.empty() || !cpu.empty()) return LookUp(triple, cpu);
  static const auto* const host = new absl::StatusOr<Target>(LookUp("", ""));
  return *host;
}

absl::StatusOr<std::vector<Target>> FindLibraryTargets(const std::string& triple, const std::string& cpus) {
  FERRY_ASSIGN_OR_RETURN(const llvm::Triple parsed, ParseTriple(triple));
  // The first of each is the oldest with instructions for products of bytes.
  std::string list = parsed.isX86() ? "cascadelake,x86-64-v3,x86-64-v2" : "cortex-a76,generic";
  if (triple.empty()) list = "native," + list;
  std::vector<Target> targets;
  for (const llvm::StringRef name : llvm::split(cpus.empty() ? list : cpus, ',')) {
    FERRY_ASSIGN_OR_RETURN(targets.emplace_back(), FindTarget(triple, name.str()));
    targets.back().has_unwind_tables = true;
  }
  if (cpus.empty() && targets[0].vector_bytes < targets[1].vector_bytes) std::swap(targets[0], targets[1]);
  // One that needs all that an earlier one does would never be taken.
  std::vector<Target> reachable;
  for (Target& target : targets) {
    const auto hides = [&](const Target& earlier) {
      return (earlier.required_features & ~target.required_features) == 0;
    };
    if (llvm::none_of(reachable, hides)) reachable.push_back(std::move(target));
  }
  return reachable;
}

}  // namespace ferry::cpu
