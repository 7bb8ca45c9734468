// Notes how often each loop runs, where it plainly counts to a constant, and has some of those loops do two steps at a
// time. State that cannot be overwritten in place, such as a stencil's, then goes back and forth between two buffers
// instead of being copied at every step.

#include <mlir/IR/IRMapping.h>

#include "mlir/fusion/passes.h"
#include "mlir/fusion/storage.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/analysis/counted_loop.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr size_t kMaxSteps = 32;       // of a body that is doubled
constexpr int64_t kMinTrips = 4;       // of such a loop
constexpr int64_t kMinCopiedPart = 8;  // the copies are at least this fraction of all that the body writes

// Whether `next` cannot be made in the buffer of `state`.
bool NeedsCopy(mlir::BlockArgument state, Value next) {
  if (auto other = mlir::dyn_cast<mlir::BlockArgument>(next))
    return other != state && other.getOwner() == state.getOwner();
  Operation* maker = next.getDefiningOp();
  if (!llvm::is_contained(maker->getOperands(), state) || !OverwrittenBy(maker).empty()) return false;
  auto fusion = mlir::dyn_cast<FusionOp>(maker);
  return !fusion || llvm::any_of(AccessesOf(fusion), [&](const auto& read) {
    return Definition(read.first) == state && !read.second.aligned;
  });
}

bool GainsByDoubling(WhileOp loop) {
  mlir::Block& body = loop.getBody().front();
  if (body.getOperations().size() > kMaxSteps || !mlir::isMemoryEffectFree(loop) || !body.getOps<WhileOp>().empty() ||
      !body.getOps<CaseOp>().empty()) {
    return false;
  }
  double copied = 0, written = 0;
  for (auto [state, next] : llvm::zip(body.getArguments(), body.back().getOperands())) {
    if (BytesOf(state) > kMaxSmallBytes && NeedsCopy(state, next)) copied += BytesOf(state);
  }
  for (Operation& op : body) {
    for (Value result : op.getResults().drop_front(OverwrittenBy(&op).size())) written += BytesOf(result);
  }
  return copied > 0 && copied * kMinCopiedPart >= written;
}

// Does one step from `user`'s operands, just before it, and gives it the outcome instead.
void StepBefore(Operation* user, mlir::Block& body) {
  mlir::IRMapping mapping;
  mapping.map(body.getArguments(), user->getOperands());
  mlir::OpBuilder builder(user);
  for (Operation* op : llvm::to_vector(llvm::make_pointer_range(body.without_terminator())))
    builder.clone(*op, mapping);
  user->setOperands(
      llvm::map_to_vector(body.back().getOperands(), [&](Value value) { return mapping.lookupOrDefault(value); }));
}

mlir::LogicalResult AlternateBuffers(mlir::ModuleOp module) {
  module.walk([](WhileOp loop) {
    const std::optional<CountedLoop> counted = AsCountedLoop(loop);
    if (!counted) return;
    int64_t trips = counted->trips;
    if (trips >= kMinTrips && GainsByDoubling(loop)) {
      mlir::Block& body = loop.getBody().front();
      if (trips % 2 == 1) StepBefore(loop, body);
      StepBefore(&body.back(), body);
      trips /= 2;
    }
    loop->setDiscardableAttr(kTrips, mlir::Builder(loop).getI64IntegerAttr(trips));
  });
  return mlir::success();
}

}  // namespace

const PassInfo kAlternateBuffers{"hlo-alternate-buffers", "Double the steps of loops that would copy their state",
                                 AlternateBuffers};

}  // namespace ferry::hlo
