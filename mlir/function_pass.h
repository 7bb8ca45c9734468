// Makes a named pass of a plain function, so that a pass's file holds its work and nothing else.

#ifndef FERRY_MLIR_FUNCTION_PASS_H_
#define FERRY_MLIR_FUNCTION_PASS_H_

#include <memory>

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>

namespace ferry {

struct PassInfo {
  const char* name;  // ferry-opt's flag
  const char* summary;
  // On failure it has emitted a diagnostic.
  mlir::LogicalResult (*run)(mlir::ModuleOp module);
};

// `info` outlives the pass.
std::unique_ptr<mlir::Pass> CreatePass(const PassInfo& info);

}  // namespace ferry

#endif  // FERRY_MLIR_FUNCTION_PASS_H_
