// Makes a named pass of a plain function, so that a pass's file holds its work and nothing else.

#ifndef FERRY_MLIR_PASS_FUNCTION_PASS_H_
#define FERRY_MLIR_PASS_FUNCTION_PASS_H_

#include <memory>
#include <variant>

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>

namespace ferry {
namespace hlo {
struct Target;
}  // namespace hlo

struct PassInfo {
  const char* name;  // ferry-opt's flag
  const char* summary;
  // On failure it has emitted a diagnostic.
  std::variant<mlir::LogicalResult (*)(mlir::ModuleOp), mlir::LogicalResult (*)(mlir::ModuleOp, const hlo::Target&)>
      run;
};

// Both arguments outlive the pass.
std::unique_ptr<mlir::Pass> CreatePass(const PassInfo& info, const hlo::Target& target);

}  // namespace ferry

#endif  // FERRY_MLIR_PASS_FUNCTION_PASS_H_
