#include "compiler/codegen/target_machine.h"

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Analysis/TypeBasedAliasAnalysis.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Transforms/Scalar.h>

namespace ferry {

std::unique_ptr<llvm::TargetMachine> CreateTargetMachine(const llvm::Triple& triple, const std::string& processor,
                                                         const std::string& features, llvm::CodeGenOptLevel level) {
  std::string error;
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Standard;
  return std::unique_ptr<llvm::TargetMachine>(llvm::TargetRegistry::lookupTarget(triple, error)
                                                  ->createTargetMachine(triple, processor, features, options,
                                                                        llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                                                        level));
}

void AddPasses(llvm::TargetMachine& machine, llvm::function_ref<void()> add_own, llvm::CodeGenFileType kind,
               llvm::raw_pwrite_stream& out, llvm::legacy::PassManager& passes) {
  passes.add(new llvm::TargetLibraryInfoWrapperPass(machine.getTargetTriple()));
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  if (machine.getOptLevel() != llvm::CodeGenOptLevel::None) {
    passes.add(llvm::createTypeBasedAAWrapperPass());
    passes.add(llvm::createSROAPass());
    passes.add(llvm::createEarlyCSEPass());
    add_own();
  }
  if (machine.addPassesToEmitFile(passes, out, nullptr, kind))
    llvm::report_fatal_error("LLVM cannot write code for this target");
}

}  // namespace ferry
