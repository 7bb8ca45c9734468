// Finds the ops of a loop's body that need none of its state but the counter, and can be batched over its trips.

#ifndef FERRY_MLIR_OPTIMIZE_CORE_STATELESS_H_
#define FERRY_MLIR_OPTIMIZE_CORE_STATELESS_H_

#include <optional>

#include <llvm/ADT/DenseSet.h>

#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/build/batch.h"

namespace ferry::hlo {

class StatelessValues {
 public:
  explicit StatelessValues(mlir::Value counter) : body_(*counter.getParentBlock()), scores_({{counter, 0}}) {}

  // Goes through those that depend on the counter, in order. `score` rates each, or leaves it out with its users.
  void Find(llvm::function_ref<std::optional<int64_t>(mlir::Operation*)> score) {
    const auto is_shared = [&](mlir::Value input) { return IsShared(input); };
    const auto is_known = [&](mlir::Value input) { return IsShared(input) || Varies(input); };
    for (mlir::Operation& op : body_.without_terminator()) {
      const llvm::SmallVector<mlir::Value> inputs = InputsOf(&op);
      if (!llvm::all_of(inputs, is_known) || !CanBatch(&op, is_shared)) continue;
      if (llvm::all_of(inputs, is_shared)) {
        shared_.insert_range(op.getResults());
      } else if (const std::optional<int64_t> own = score(&op)) {
        for (mlir::Value result : op.getResults()) scores_[result] = *own;
      }
    }
  }

  // The same in all trips.
  bool IsShared(mlir::Value value) const { return value.getParentBlock() != &body_ || shared_.contains(value); }
  // With the counter alone.
  bool Varies(mlir::Value value) const { return scores_.contains(value); }
  // Zero for any other value.
  int64_t ScoreOf(mlir::Value value) const { return scores_.lookup(value); }

 private:
  mlir::Block& body_;
  llvm::DenseSet<mlir::Value> shared_;  // though made in the body
  llvm::DenseMap<mlir::Value, int64_t> scores_;
};

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_OPTIMIZE_CORE_STATELESS_H_
