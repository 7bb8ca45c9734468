#include "mlir/lowering/passes.h"

#include <array>

namespace ferry {

llvm::ArrayRef<const PassInfo*> LoweringPasses() {
  static constexpr std::array kPasses = {&lowering::kInlinePass, &lowering::kLegalizePass,
                                         &lowering::kRecognizeScansPass, &lowering::kRecognizeTopKPass,
                                         &lowering::kExpandComplexPass};
  return kPasses;
}

}  // namespace ferry
