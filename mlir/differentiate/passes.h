// Differentiation, on hlo whose functions and complex numbers are not yet expanded. See docs/gradients.md.

#ifndef FERRY_MLIR_DIFFERENTIATE_PASSES_H_
#define FERRY_MLIR_DIFFERENTIATE_PASSES_H_

#include <vector>

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "mlir/pass/function_pass.h"

namespace ferry {
namespace differentiate {

// What to make of the entry function. Inputs are numbered without tokens.
struct Request {
  // Its first result, a scalar, is followed by the gradients by these.
  std::vector<int64_t> gradient;
  // After that, it takes a tangent for each of these and gives one for each float result.
  std::vector<int64_t> tangent;
  int64_t max_trips = 0, memory_bytes = 0;
  // Before all that, it is made to compute in f64, and takes an f64 array to add to each of these.
  std::vector<int64_t> offset;
};

// For the next hlo-differentiate. If the module holds an export's own gradient of `entry`, that is used.
mlir::LogicalResult Ask(mlir::func::FuncOp entry, const Request& request);

// Whether hlo-differentiate has anything to do in a module of StableHLO.
bool IsDifferentiated(mlir::ModuleOp module);

// For each variable of the last hlo.derivative, if there is one, whether any of its values depends on it.
std::vector<bool> FindConnected(mlir::ModuleOp module);

extern const PassInfo kDifferentiatePass;

}  // namespace differentiate

// Those that lower StableHLO as far as is needed, and then hlo-differentiate.
llvm::ArrayRef<const PassInfo*> DifferentiationPasses();

}  // namespace ferry

#endif  // FERRY_MLIR_DIFFERENTIATE_PASSES_H_
