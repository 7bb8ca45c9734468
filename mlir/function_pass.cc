#include "mlir/function_pass.h"

#include "mlir/hlo/ops.h"

namespace ferry {
namespace {

class FunctionPass : public mlir::OperationPass<mlir::ModuleOp> {
 public:
  explicit FunctionPass(const PassInfo& info) : OperationPass(mlir::TypeID::getFromOpaquePointer(&info)), info_(info) {}

  llvm::StringRef getName() const override { return info_.name; }
  llvm::StringRef getArgument() const override { return info_.name; }
  llvm::StringRef getDescription() const override { return info_.summary; }
  void getDependentDialects(mlir::DialectRegistry& registry) const override { registry.insert<hlo::HloDialect>(); }
  std::unique_ptr<Pass> clonePass() const override { return std::make_unique<FunctionPass>(info_); }

  void runOnOperation() override {
    if (mlir::failed(info_.run(getOperation()))) signalPassFailure();
  }

 private:
  const PassInfo& info_;
};

}  // namespace

std::unique_ptr<mlir::Pass> CreatePass(const PassInfo& info) { return std::make_unique<FunctionPass>(info); }

}  // namespace ferry
