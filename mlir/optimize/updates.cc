#include "mlir/optimize/updates.h"

#include "mlir/hlo/analysis/access.h"
#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/simplify.h"
#include "mlir/optimize/zero_signs.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

// A pass over a smaller array is a few vectors, which beat a scatter's tests.
constexpr int64_t kMinArraySize = 256;
// An update costs about as much as this many elements of a pass.
constexpr int64_t kMinSparsity = 8;

// Whether the combiner makes each result of that array's own old and new value, by at most one op.
bool KeepsArraysApart(ScatterOp op) {
  mlir::Block& combiner = op.getCombiner().front();
  return llvm::all_of(combiner.back().getOpOperands(), [&](mlir::OpOperand& yielded) {
    const auto is_own = [&](Value value) {
      const unsigned number = yielded.getOperandNumber();
      return value == combiner.getArgument(number) || value == combiner.getArgument(op.getNumResults() + number);
    };
    auto map = yielded.get().getDefiningOp<MapOp>();
    return map ? llvm::all_of(map.getInputs(), is_own) : is_own(yielded.get());
  });
}

}  // namespace

Value WithoutReshapes(Value value) {
  while (value.getDefiningOp() && IsReshape(value.getDefiningOp())) value = value.getDefiningOp()->getOperand(0);
  return value;
}

Updates UpdatesIn(Value value, Operation* user, llvm::function_ref<bool(Value)> is_base, bool may_share) {
  Updates updates;
  int64_t room = MaxUpdatesOf(value);
  for (int steps = 0; !is_base(value); ++steps) {
    Operation* op = value.getDefiningOp();
    if (steps == kMaxUpdateSearch || !op || op->getBlock() != user->getBlock()) return {};
    if (!may_share && !value.hasOneUse()) return {};
    if (auto scatter = mlir::dyn_cast<ScatterOp>(op); scatter && op->getNumResults() == 1) {
      updates.insert(updates.begin(), scatter);
      room -= SizeOf(scatter.getUpdates()[0]);
    } else if (!IsReshape(op)) {
      return {};
    }
    value = op->getOperand(0);
  }
  return room < 0 ? Updates() : updates;
}

int64_t MaxUpdatesOf(Value array) { return SizeOf(array) < kMinArraySize ? 0 : SizeOf(array) / kMinSparsity; }

bool IsUpdatedState(Value array) {
  for (int steps = 0; steps < kMaxUpdateSearch; ++steps) {
    array = WithoutReshapes(WithoutPlusZero(WithoutReshapes(array)));
    Operation* op = array.getDefiningOp();
    if (!op) return mlir::isa<WhileOp>(array.getParentBlock()->getParentOp());
    if (!mlir::isa<ScatterOp>(op)) return IsControlFlow(op) && op->getParentOfType<WhileOp>();
    array = op->getOperand(0);
  }
  return false;
}

bool IsZeros(Value value) {
  const auto splat = SplatOf(value);
  return splat && splat->isZero();
}

bool Adds(ScatterOp op) {
  mlir::Block& combiner = op.getCombiner().front();
  auto sum = combiner.back().getOperand(0).getDefiningOp<MapOp>();
  return sum && sum.getKind() == Kind::add &&
         std::ranges::is_permutation(llvm::to_vector(sum.getInputs()),
                                     llvm::to_vector_of<Value>(combiner.getArguments()));
}

bool Sets(ScatterOp op) { return op.getCombiner().front().back().getOperand(0) == op.getCombiner().getArgument(1); }

void BuildCombiner(Operation* op, Builder& builder, llvm::function_ref<Value(Value, Value)> combine) {
  const mlir::OpBuilder::InsertionGuard keep_place(builder.op_builder());
  const mlir::Type scalar = mlir::RankedTensorType::get({}, ElementTypeOf(op->getResult(0)));
  mlir::Block* combiner =
      builder.op_builder().createBlock(&op->getRegion(0), {}, {scalar, scalar}, {op->getLoc(), op->getLoc()});
  builder.Create<YieldOp>(combine(combiner->getArgument(0), combiner->getArgument(1)));
}

ScatterOp CloneOnto(ScatterOp scatter, Value array, Builder& builder) {
  auto clone = mlir::cast<ScatterOp>(builder.op_builder().clone(*scatter));
  clone.getInputsMutable().assign(array);
  clone.getResult(0).setType(array.getType());
  return clone;
}

Value AddState(WhileOp& loop, Value init, llvm::function_ref<Value(Builder&)> next) {
  mlir::OpBuilder op_builder(loop);
  Builder builder(op_builder, loop.getLoc());
  llvm::SmallVector<Value> inits(loop.getInits());
  inits.push_back(init);
  auto longer = builder.Create<WhileOp>(mlir::ValueRange(inits).getTypes(), inits, loop->getAttrs());
  for (auto [region, old] : llvm::zip(longer->getRegions(), loop->getRegions())) {
    region.takeBody(old);
    region.addArgument(init.getType(), loop.getLoc());
  }
  Operation* yield = longer.getBody().front().getTerminator();
  op_builder.setInsertionPoint(yield);
  yield->insertOperands(loop.getNumResults(), next(builder));
  loop->replaceAllUsesWith(longer.getResults().drop_back());
  std::exchange(loop, longer).erase();
  return loop.getBody().getArguments().back();
}

Replacement SeparateUpdates(ScatterOp op, Builder& builder) {
  if (op.getNumResults() != 2 || !llvm::all_equal(op.getResultTypes()) || !op->getParentOfType<WhileOp>() ||
      SizeOf(op.getUpdates()[0]) > MaxUpdatesOf(op.getResult(0)) || !KeepsArraysApart(op)) {
    return {};
  }
  Replacement results;
  for (auto [number, input, update] : llvm::enumerate(op.getInputs(), op.getUpdates())) {
    auto part = builder.Create<ScatterOp>(input.getType(), input, update, op.getStarts(), op.getStartDims(),
                                          op.getDims(), op.getClamp(), op.getUnique());
    BuildCombiner(part, builder, [&](Value old, Value given) {
      return InlineCombiner(op.getCombiner(), {old, old}, {given, given}, builder)[number];
    });
    results.push_back(part.getResult(0));
  }
  return results;
}

}  // namespace ferry::hlo
