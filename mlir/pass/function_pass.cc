#include "mlir/pass/function_pass.h"

#include "mlir/hlo/ir/ops.h"

namespace ferry {
namespace {

class FunctionPass : public mlir::OperationPass<mlir::ModuleOp> {
 public:
  FunctionPass(const PassInfo& info, const hlo::Target& target)
      : OperationPass(mlir::TypeID::getFromOpaquePointer(&info)), info_(info), target_(target) {}

  llvm::StringRef getName() const override { return info_.name; }
  llvm::StringRef getArgument() const override { return info_.name; }
  llvm::StringRef getDescription() const override { return info_.summary; }
  void getDependentDialects(mlir::DialectRegistry& registry) const override { registry.insert<hlo::HloDialect>(); }
  std::unique_ptr<Pass> clonePass() const override { return std::make_unique<FunctionPass>(info_, target_); }

  void runOnOperation() override {
    const auto* anywhere = std::get_if<0>(&info_.run);
    if (mlir::failed(anywhere ? (*anywhere)(getOperation()) : std::get<1>(info_.run)(getOperation(), target_)))
      signalPassFailure();
  }

 private:
  const PassInfo& info_;
  const hlo::Target& target_;
};

}  // namespace

std::unique_ptr<mlir::Pass> CreatePass(const PassInfo& info, const hlo::Target& target) {
  return std::make_unique<FunctionPass>(info, target);
}

}  // namespace ferry
