// Lets the device's libraries take the products that they run best. Each product is seen in its fusion, and so with
// what is stored around it. Whatever the call leaves of that fusion, or adds to change a layout, is fused again with
// its neighbours, and so costs no kernel of its own.

#include <llvm/ADT/SetVector.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "mlir/fusion/clusters.h"
#include "mlir/fusion/fuse.h"
#include "mlir/fusion/passes.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

void EraseDeadOps(mlir::Block& block) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (mlir::isOpTriviallyDead(&op)) op.erase();
  }
}

// Puts the fusion's ops in its place, and appends them to `loose`.
void Open(FusionOp fusion, llvm::SmallVectorImpl<Operation*>& loose) {
  mlir::Block& body = fusion.getBody().front();
  for (auto [argument, input] : llvm::zip(body.getArguments(), fusion.getInputs())) argument.replaceAllUsesWith(input);
  fusion->replaceAllUsesWith(body.back().getOperands());
  for (Operation& op : llvm::make_early_inc_range(body.without_terminator())) {
    op.moveBefore(fusion);
    loose.push_back(&op);
  }
  fusion.erase();
}

// The fusions that `op` reads from or that read it, but for reshapes between them.
void AddNeighbours(Operation* op, llvm::SetVector<Operation*>& fusions) {
  const auto add = [&](Operation* other) {
    if (mlir::isa_and_present<FusionOp>(other) && other->getBlock() == op->getBlock()) fusions.insert(other);
  };
  for (Value input : op->getOperands()) {
    while (auto reshape = input.getDefiningOp<ReshapeOp>()) input = reshape.getInput();
    add(input.getDefiningOp());
  }
  llvm::SmallVector<Operation*> users(op->getUsers());
  while (!users.empty()) {
    Operation* user = users.pop_back_val();
    mlir::isa<ReshapeOp>(user) ? llvm::append_range(users, user->getUsers()) : add(user);
  }
}

// Several fusions may each have computed one cheap value, such as a widened weight.
void MergeCopies(mlir::Block& block) {
  llvm::DenseMap<Value, llvm::SmallVector<Operation*, 2>> by_first_input;
  for (Operation& op : llvm::make_early_inc_range(block)) {
    if (!mlir::isa<MapOp, ReshapeOp>(op)) continue;
    auto& earlier = by_first_input[op.getOperand(0)];
    const auto* equal = llvm::find_if(earlier, [&](Operation* other) {
      return mlir::OperationEquivalence::isEquivalentTo(&op, other, mlir::OperationEquivalence::exactValueMatch,
                                                        nullptr, mlir::OperationEquivalence::IgnoreLocations);
    });
    if (equal == earlier.end()) {
      earlier.push_back(&op);
      continue;
    }
    op.replaceAllUsesWith(*equal);
    op.erase();
  }
}

void CallIn(mlir::Block& block, const Target& target) {
  llvm::SmallVector<Operation*> loose;
  for (FusionOp fusion : llvm::make_early_inc_range(block.getOps<FusionOp>())) {
    auto dots = fusion.getBody().getOps<DotOp>();
    if (dots.empty() || !target.suits_library(*dots.begin())) continue;
    const bool is_called = target.call_library(*dots.begin());
    EraseDeadOps(fusion.getBody().front());  // one that declines may have begun
    if (is_called) Open(fusion, loose);
  }
  if (loose.empty()) return;
  llvm::SetVector<Operation*> neighbours;
  for (Operation* op : loose) {
    if (!mlir::isa<MatmulOp, ConvolutionOp, ConstantOp, ReshapeOp>(op)) AddNeighbours(op, neighbours);
  }
  for (Operation* fusion : neighbours) Open(mlir::cast<FusionOp>(fusion), loose);
  MergeCopies(block);
  FuseBlock(block, target);
}

mlir::LogicalResult CallLibraries(mlir::ModuleOp module, const Target& target) {
  if (!target.call_library) return mlir::success();
  for (mlir::Block* block : ProgramBlocks(module)) CallIn(*block, target);
  return mlir::success();
}

// Before fusion, while the scores' whole way is in sight.
mlir::LogicalResult CallAttention(mlir::ModuleOp module, const Target& target) {
  if (!target.call_attention) return mlir::success();
  for (mlir::Block* block : ProgramBlocks(module)) {
    if (llvm::count_if(llvm::to_vector(block->getOps<DotOp>()), target.call_attention) > 0) EraseDeadOps(*block);
  }
  return mlir::success();
}

}  // namespace

const PassInfo kCallAttention{"hlo-call-attention", "Give attention to the device's library", CallAttention};
const PassInfo kCallLibraries{"hlo-call-libraries", "Give large products to the device's libraries", CallLibraries};

}  // namespace ferry::hlo
