#include "compiler/cpu/emit/blended_stores.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>

namespace ferry::cpu {
namespace {

class KeepBlendedStores : public llvm::FunctionPass {
 public:
  KeepBlendedStores() : FunctionPass(id_) {}

  bool runOnFunction(llvm::Function& function) override {
    bool changed = false;
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction);
      auto* choice = store ? llvm::dyn_cast<llvm::SelectInst>(store->getValueOperand()) : nullptr;
      if (!choice || !choice->getType()->isVectorTy() ||
          llvm::none_of(choice->operand_values(), llvm::IsaPred<llvm::LoadInst>)) {
        continue;
      }
      store->setVolatile(true);
      changed = true;
    }
    return changed;
  }

  void getAnalysisUsage(llvm::AnalysisUsage& usage) const override { usage.setPreservesCFG(); }

 private:
  static inline char id_;
};

}  // namespace

llvm::Pass* CreateKeepBlendedStoresPass() { return new KeepBlendedStores; }

}  // namespace ferry::cpu
