// Applies a rewrite rule to a program in one forward sweep.

#ifndef FERRY_MLIR_OPTIMIZE_CORE_REWRITE_H_
#define FERRY_MLIR_OPTIMIZE_CORE_REWRITE_H_

#include <llvm/ADT/STLFunctionalExtras.h>
#include <mlir/IR/BuiltinOps.h>

#include "mlir/hlo/build/builder.h"

namespace ferry::hlo {

// One value for each result of an op, or none to keep the op.
using Replacement = llvm::SmallVector<mlir::Value, 2>;

inline Replacement ReplaceWith(mlir::Value value) { return value ? Replacement{value} : Replacement{}; }

// The builder inserts in front of the op. A rule that keeps the op builds nothing.
using Rule = llvm::function_ref<Replacement(mlir::Operation*, Builder&)>;

// The rule sees an op after its operands and regions, and then the ops that it has built. Ops are erased as they lose
// their last use, so a rule can trust use counts.
void Rewrite(mlir::ModuleOp module, Rule rule);

// The op that defines `value`, if it serves `user` alone and can be rebuilt there without entering a loop.
template <typename Op>
Op OwnedProducer(mlir::Value value, mlir::Operation* user) {
  auto op = value.getDefiningOp<Op>();
  return op && value.hasOneUse() && op->getBlock() == user->getBlock() ? op : nullptr;
}

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_OPTIMIZE_CORE_REWRITE_H_
