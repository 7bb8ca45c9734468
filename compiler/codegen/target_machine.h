// Sets LLVM up alike for every device.

#ifndef FERRY_COMPILER_CODEGEN_TARGET_MACHINE_H_
#define FERRY_COMPILER_CODEGEN_TARGET_MACHINE_H_

#include <memory>
#include <string>

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Target/TargetMachine.h>

namespace ferry {

// The triple's target must have been initialized. It fuses a product and a sum only where the program was marked.
std::unique_ptr<llvm::TargetMachine> CreateTargetMachine(const llvm::Triple& triple, const std::string& processor,
                                                         const std::string& features, llvm::CodeGenOptLevel level);

// Adds the few passes that emitted code needs, then those of `add_own`, and then those that write `out`.
// A machine that does not optimize gets only the last.
void AddPasses(llvm::TargetMachine& machine, llvm::function_ref<void()> add_own, llvm::CodeGenFileType kind,
               llvm::raw_pwrite_stream& out, llvm::legacy::PassManager& passes);

}  // namespace ferry

#endif  // FERRY_COMPILER_CODEGEN_TARGET_MACHINE_H_
