// Notes how often each loop runs, where it plainly counts to a constant, and has some of those loops do two steps at a
// time. State that cannot be overwritten in place, such as a stencil's, then goes back and forth between two buffers
// instead of being copied at every step.

#include <llvm/ADT/APSInt.h>
#include <mlir/IR/IRMapping.h>

#include "mlir/fusion/access.h"
#include "mlir/fusion/passes.h"
#include "mlir/fusion/storage.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr size_t kMaxSteps = 32;       // of a body that is doubled
constexpr int64_t kMinTrips = 4;       // of such a loop
constexpr int64_t kMinCopiedPart = 8;  // the copies are at least this fraction of all that the body writes

// Looks into and out of fusions.
Value Definition(Value value) {
  while (true) {
    auto argument = mlir::dyn_cast<mlir::BlockArgument>(value);
    if (auto fusion = value.getDefiningOp<FusionOp>()) {
      value = fusion.getBody().front().back().getOperand(mlir::cast<mlir::OpResult>(value).getResultNumber());
    } else if (argument && mlir::isa<FusionOp>(argument.getOwner()->getParentOp())) {
      value = argument.getOwner()->getParentOp()->getOperand(argument.getArgNumber());
    } else {
      return value;
    }
  }
}

std::optional<int64_t> IntegerConstant(Value value) {
  auto constant = Definition(value).getDefiningOp<ConstantOp>();
  const mlir::Type element = ElementTypeOf(value);
  if (!constant || !element.isInteger() || element.isInteger(1)) return std::nullopt;
  const auto bits = constant.getValue().getSplatValue<llvm::APInt>();
  const std::optional<int64_t> number = llvm::APSInt(bits, element.isUnsignedInteger()).tryExtValue();
  return number && llvm::isInt<62>(*number) ? number : std::nullopt;
}

std::optional<int64_t> TripsOf(WhileOp loop) {
  auto test = Definition(loop.getCondition().front().back().getOperand(0)).getDefiningOp<MapOp>();
  if (!test || test.getKind() != Kind::lt) return std::nullopt;
  auto counter = mlir::dyn_cast<mlir::BlockArgument>(Definition(test.getOperand(0)));
  if (!counter || counter.getParentRegion() != &loop.getCondition()) return std::nullopt;
  const unsigned number = counter.getArgNumber();
  auto next = Definition(loop.getBody().front().back().getOperand(number)).getDefiningOp<MapOp>();
  if (!next || next.getKind() != Kind::add || Definition(next.getOperand(0)) != loop.getBody().getArgument(number) ||
      IntegerConstant(next.getOperand(1)) != 1) {
    return std::nullopt;
  }
  const auto first = IntegerConstant(loop.getInits()[number]), limit = IntegerConstant(test.getOperand(1));
  return first && limit ? std::optional(std::max<int64_t>(*limit - *first, 0)) : std::nullopt;
}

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
    std::optional<int64_t> trips = TripsOf(loop);
    if (!trips) return;
    if (*trips >= kMinTrips && GainsByDoubling(loop)) {
      mlir::Block& body = loop.getBody().front();
      if (*trips % 2 == 1) StepBefore(loop, body);
      StepBefore(&body.back(), body);
      *trips /= 2;
    }
    loop->setDiscardableAttr(kTrips, mlir::Builder(loop).getI64IntegerAttr(*trips));
  });
  return mlir::success();
}

}  // namespace

const PassInfo kAlternateBuffers{"hlo-alternate-buffers", "Double the steps of loops that would copy their state",
                                 AlternateBuffers};

}  // namespace ferry::hlo
