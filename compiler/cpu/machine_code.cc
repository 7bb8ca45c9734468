#include "compiler/cpu/machine_code.h"

#include <mutex>

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Analysis/TypeBasedAliasAnalysis.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>

namespace ferry::cpu {

std::string CompileModule(llvm::Module& module, const Target& target, llvm::CodeGenFileType kind) {
  // Strength reduction would take a third of the time, and addresses come in a form that does not need it.
  static std::once_flag configured;
  std::call_once(configured, [] { llvm::cl::getRegisteredOptions()["disable-lsr"]->addOccurrence(0, "", "true"); });

  const llvm::Triple triple(target.triple);
  std::string error;
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Standard;  // only where the program was marked
  const std::unique_ptr<llvm::TargetMachine> machine(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, target.cpu, target.features, options, llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                llvm::CodeGenOptLevel::Less));
  module.setTargetTriple(triple);
  module.setDataLayout(machine->createDataLayout());
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr("prefer-vector-width", std::to_string(target.vector_bytes * 8));
    function.addFnAttr("min-legal-vector-width", std::to_string(target.vector_bytes * 8));
  }

  llvm::legacy::PassManager passes;
  passes.add(new llvm::TargetLibraryInfoWrapperPass(triple));
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine->getTargetIRAnalysis()));
  passes.add(llvm::createTypeBasedAAWrapperPass());
  passes.add(llvm::createSROAPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createLICMPass());
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream out(object);
  if (machine->addPassesToEmitFile(passes, out, nullptr, kind)) {
    llvm::report_fatal_error("LLVM cannot write objects for this target");
  }
  passes.run(module);
  return std::string(object);
}

}  // namespace ferry::cpu
