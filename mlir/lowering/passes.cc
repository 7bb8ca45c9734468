#include "mlir/lowering/passes.h"

#include <array>

namespace ferry {

llvm::ArrayRef<const PassInfo*> LoweringPasses() {
  static constexpr std::array kPasses = {&lowering::kInlinePass,          &lowering::kLegalizePass,
                                         &lowering::kRecognizeScansPass,  &lowering::kRecognizeTopKPass,
                                         &lowering::kExpandFunctionsPass, &lowering::kExpandComplexPass};
  return kPasses;
}

llvm::ArrayRef<const PassInfo*> LegalizingPasses() { return LoweringPasses().drop_back(2); }

}  // namespace ferry
