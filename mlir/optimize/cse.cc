// Merges ops that compute the same value, then removes dead code.

#include <llvm/ADT/DenseSet.h>
#include <mlir/IR/OperationSupport.h>

#include "mlir/hlo/ir/ops.h"
#include "mlir/optimize/dead_code.h"
#include "mlir/optimize/passes.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::OperationEquivalence;
using mlir::Value;

// Loops often start from the same state, so the hash has to tell them apart by their contents.
llvm::hash_code Hash(Operation* op) {
  llvm::hash_code hash(0);
  op->walk([&](Operation* inner) {
    size_t operands = 0;  // a sum, since their order may not matter
    for (Value operand : inner->getOperands()) {
      if (inner == op || !op->isAncestor(operand.getParentBlock()->getParentOp()))
        operands += mlir::hash_value(operand);
    }
    const mlir::Type type = inner->getNumResults() > 0 ? inner->getResult(0).getType() : mlir::Type();
    hash = llvm::hash_combine(hash, inner->getName(), inner->hashProperties(), type, operands);
  });
  return hash;
}

bool AreEqual(Operation* a, Operation* b) {
  auto map_a = mlir::dyn_cast<MapOp>(a), map_b = mlir::dyn_cast<MapOp>(b);
  if (!map_a || !map_b) return OperationEquivalence::isEquivalentTo(a, b, OperationEquivalence::IgnoreLocations);
  return map_a.getKind() == map_b.getKind() && map_a.getType() == map_b.getType() &&
         (llvm::equal(a->getOperands(), b->getOperands()) ||
          (InfoOf(map_a.getKind()).commutative && llvm::equal(a->getOperands(), llvm::reverse(b->getOperands()))));
}

struct Entry {
  Operation* op;
  unsigned hash;
};

struct EntryInfo {
  using OpInfo = llvm::DenseMapInfo<Operation*>;
  static Entry getEmptyKey() { return {OpInfo::getEmptyKey(), 0}; }
  static Entry getTombstoneKey() { return {OpInfo::getTombstoneKey(), 0}; }
  static unsigned getHashValue(const Entry& entry) { return entry.hash; }
  // The hash of a real entry is never 0.
  static bool isEqual(const Entry& a, const Entry& b) {
    return a.op == b.op || (a.hash == b.hash && a.hash != 0 && AreEqual(a.op, b.op));
  }
};

using Available = llvm::DenseSet<Entry, EntryInfo>;

void MergeIn(mlir::Block& block, Available& available) {
  llvm::SmallVector<Entry> added;
  for (Operation& op : llvm::make_early_inc_range(block)) {
    for (mlir::Region& region : op.getRegions()) {
      Available none;
      if (!region.empty())
        MergeIn(region.front(), op.hasTrait<mlir::OpTrait::IsIsolatedFromAbove>() ? none : available);
    }
    if (op.getNumResults() == 0 || !mlir::isMemoryEffectFree(&op)) continue;
    const auto [entry, is_new] = available.insert({&op, std::max(1U, static_cast<unsigned>(Hash(&op)))});
    if (is_new) {
      added.push_back(*entry);
    } else {
      op.replaceAllUsesWith(entry->op);
      op.erase();
    }
  }
  for (const Entry& entry : added) available.erase(entry);
}

mlir::LogicalResult Cse(mlir::ModuleOp module) {
  Available available;
  MergeIn(*module.getBody(), available);
  RemoveDeadCode(module);
  return mlir::success();
}

}  // namespace
}  // namespace ferry::hlo

const ferry::PassInfo ferry::kCse = {"hlo-cse", "Merge equal ops and remove dead code", hlo::Cse};
