#include "mlir/optimize/core/rewrite.h"

#include <llvm/ADT/SetVector.h>

namespace ferry::hlo {
namespace {

using mlir::Operation;

// Rules that move an op up a chain could take quadratic time, so each op of the program pays for this many rewrites.
constexpr int64_t kRewritesPerOp = 64;

bool IsDead(Operation* op) { return op->getNumResults() > 0 && op->use_empty() && mlir::isMemoryEffectFree(op); }

class Sweep {
 public:
  Sweep(mlir::MLIRContext* context, Rule rule) : builder_(context), rule_(rule) {}

  void VisitRegions(Operation* parent) {
    for (mlir::Region& region : parent->getRegions()) {
      for (mlir::Block& block : region) {
        for (Operation& op : llvm::make_early_inc_range(block)) {
          VisitRegions(&op);
          if (op.getNumResults() > 0) Settle(&op);
        }
      }
    }
  }

 private:
  // Rewrites `op`, and what takes its place, until the rule has nothing to add.
  void Settle(Operation* op) {
    fuel_ += kRewritesPerOp;
    mlir::Block* block = op->getBlock();
    const Operation* end = op->getNextNode();
    settled_ = op->getPrevNode();
    while (op != end && fuel_ > 0) {
      if (IsDead(op) || Replace(op)) {
        Erase(op);
      } else {
        settled_ = op;
      }
      op = settled_ ? settled_->getNextNode() : &block->front();
    }
  }

  bool Replace(Operation* op) {
    builder_.setInsertionPoint(op);
    Builder builder(builder_, op->getLoc());
    const Replacement replacement = rule_(op, builder);
    if (replacement.empty()) return false;
    op->replaceAllUsesWith(replacement);
    --fuel_;
    return true;
  }

  // Erases `root` and whatever only it needed.
  void Erase(Operation* root) {
    llvm::SmallVector<Operation*> dead = {root};
    while (!dead.empty()) {
      Operation* op = dead.pop_back_val();
      llvm::SmallSetVector<Operation*, 4> producers;
      op->walk([&](Operation* user) {
        for (mlir::Value operand : user->getOperands()) {
          Operation* producer = operand.getDefiningOp();
          if (producer && !op->isAncestor(producer)) producers.insert(producer);
        }
      });
      if (op == settled_) settled_ = op->getPrevNode();
      op->erase();
      llvm::copy_if(producers, std::back_inserter(dead), IsDead);
    }
  }

  mlir::OpBuilder builder_;
  Rule rule_;
  int64_t fuel_ = 0;
  Operation* settled_ = nullptr;  // the last op of the current block that needs no more work
};

}  // namespace

void Rewrite(mlir::ModuleOp module, Rule rule) { Sweep(module.getContext(), rule).VisitRegions(module); }

}  // namespace ferry::hlo
