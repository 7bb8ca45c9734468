#include "compiler/cuda/target/target.h"

#include <mutex>

#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>

namespace ferry::cuda {

absl::StatusOr<Target> FindTarget(const std::string& arch) {
  constexpr unsigned kOldest = 80, kBeyondAny = 999;
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  if (arch.empty()) return FindTarget("sm_" + std::to_string(kOldest));

  const llvm::Triple triple(kTriple);
  std::string error;
  const std::unique_ptr<llvm::MCSubtargetInfo> machines(
      llvm::TargetRegistry::lookupTarget(triple, error)->createMCSubtargetInfo(triple, "", ""));
  llvm::StringRef rest = arch;
  unsigned number = 0;
  if (!rest.consume_front("sm_") || rest.consumeInteger(10, number) || number > kBeyondAny ||
      (!rest.empty() && !machines->isCPUStringValid(arch))) {
    return absl::InvalidArgumentError("'" + arch + "' is not a GPU architecture, such as sm_90");
  }
  if (number < kOldest) return absl::InvalidArgumentError(arch + " is too old; Ferry needs sm_80 or later");
  std::string known = arch;
  while (!machines->isCPUStringValid(known)) known = "sm_" + std::to_string(--number);
  // PTX 8.1 allows more than 512 parameters. The other architectures are younger than it, and imply a later version.
  const bool is_older = number <= 90 && number != 88;
  return Target{arch, known, is_older ? "+ptx81" : "", number};
}

}  // namespace ferry::cuda
