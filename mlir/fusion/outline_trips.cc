// A loop whose trips each fill a row of its results, from nothing that other trips made, becomes an hlo.for_each. Its
// trips are then tasks for threads. Such are the loops of lax.map, and those over the tiles of tile_loops.cc.

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/Transforms/RegionUtils.h>

#include "mlir/fusion/passes.h"
#include "mlir/fusion/work.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/hlo/build/builder.h"
#include "mlir/lowering/core/entry.h"
#include "mlir/optimize/dead_code.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;
using mlir::func::FuncOp;

// The update, laid out as it is in its array.
Value RowOf(Builder& builder, ScatterOp scatter, Value update) {
  const llvm::ArrayRef<int64_t> shape = ShapeOf(scatter.getResult(0)).drop_front();
  Dims dims(shape.size(), -1);
  for (auto [own, dim] : llvm::enumerate(scatter.getDims())) {
    if (dim > 0) dims[dim - 1] = static_cast<int64_t>(own);
  }
  return builder.View(update, shape, dims, Dims(shape.size(), 1), Dims(RankOf(update), 0));
}

// The update of each state but the counter, or none if trips may depend on each other.
llvm::SmallVector<ScatterOp> RowUpdatesOf(WhileOp loop, const CountedLoop& counted) {
  llvm::SmallVector<ScatterOp> updates;
  for (auto [number, state] : llvm::enumerate(loop.getBody().getArguments())) {
    if (state == counted.counter && loop.getResult(number).use_empty()) continue;
    ScatterOp update = SoleUpdateOf(loop, number);
    if (!update || SizeOf(state) == 0 || ReplacesEachRow(update, counted) != RowOrder::kUp) return {};
    updates.push_back(update);
  }
  return mlir::isMemoryEffectFree(loop) ? updates : llvm::SmallVector<ScatterOp>();
}

bool GainsByThreads(WhileOp loop, int64_t trips, const FusionSizes& sizes) {
  double cycles = 0, step_cycles = 0;
  bool is_large = false;
  ForEachStep(loop, [&](Operation* op, double runs) {
    const double own = CyclesOf(op, sizes);
    cycles += runs * own;
    step_cycles = std::max(step_cycles, own);
    const bool fills_stack =
        mlir::isa<ScatterOp>(op) && llvm::is_contained(op->getUsers(), &loop.getBody().front().back());
    is_large |= !fills_stack && IsTooLargeForEachThread(op, sizes);
  });
  return !is_large && AreWorthThreads(trips, cycles, step_cycles, sizes);
}

// What is free to make again is not passed.
Value PassIn(Value value, mlir::OpBuilder& ops, mlir::IRMapping& passed, llvm::SmallVector<Value>& operands) {
  if (passed.contains(value)) return passed.lookup(value);
  Operation* maker = value.getDefiningOp();
  if (mlir::isa_and_present<ConstantOp, IotaOp, ReshapeOp>(maker) && !IsKept(value)) {
    for (const Value input : maker->getOperands()) PassIn(input, ops, passed, operands);
    ops.clone(*maker, passed);
  } else {
    operands.push_back(value);
    passed.map(value, ops.getBlock()->addArgument(value.getType(), value.getLoc()));
  }
  return passed.lookup(value);
}

void Outline(WhileOp loop, const CountedLoop& counted, llvm::ArrayRef<ScatterOp> updates, llvm::StringRef name) {
  auto ops = mlir::OpBuilder::atBlockEnd(loop->getParentOfType<mlir::ModuleOp>().getBody());
  Builder builder(ops, loop.getLoc());
  auto trip = builder.Create<FuncOp>(name, ops.getFunctionType({}, {}));
  trip.setPrivate();
  ops.setInsertionPointToStart(trip.addEntryBlock());
  const Value row = trip.front().addArgument(mlir::RankedTensorType::get({}, ops.getI64Type()), loop.getLoc());
  mlir::IRMapping passed;
  passed.map(counted.counter, builder.Convert(row, ElementTypeOf(counted.counter)));
  llvm::SmallVector<Value> operands, rows, stacks;
  mlir::visitUsedValuesDefinedAbove(loop.getBody(), loop.getBody(),
                                    [&](mlir::OpOperand* use) { PassIn(use->get(), ops, passed, operands); });
  for (Operation& op : loop.getBody().front().without_terminator()) {
    if (!llvm::is_contained(updates, &op)) ops.clone(op, passed);
  }
  for (ScatterOp update : updates) {
    stacks.push_back(loop.getResult(mlir::cast<mlir::BlockArgument>(update.getInputs()[0]).getArgNumber()));
    rows.push_back(RowOf(builder, update, passed.lookup(update.getUpdates()[0])));
  }
  builder.Create<mlir::func::ReturnOp>(rows);
  trip.setType(ops.getFunctionType(trip.front().getArgumentTypes(), mlir::ValueRange(rows).getTypes()));

  ops.setInsertionPoint(loop);
  auto each = builder.Create<ForEachOp>(mlir::ValueRange(stacks).getTypes(), name, operands);
  for (auto [stack, result] : llvm::zip(stacks, each.getResults())) stack.replaceAllUsesWith(result);
  loop.erase();
}

mlir::LogicalResult OutlineTrips(mlir::ModuleOp module, const Target& target) {
  if (target.sizes.min_shared_cycles == 0) return mlir::success();
  int64_t outlined = 0;
  for (FuncOp function : llvm::to_vector(module.getOps<FuncOp>())) {
    if (function->hasAttr(lowering::kSizesAttribute)) continue;
    function.walk<mlir::WalkOrder::PreOrder>([&](WhileOp loop) {
      const std::optional<CountedLoop> counted = AsCountedLoop(loop);
      const auto updates = counted ? RowUpdatesOf(loop, *counted) : llvm::SmallVector<ScatterOp>();
      if (updates.empty() || !(loop->hasAttr(kTiles) || GainsByThreads(loop, counted->trips, target.sizes)))
        return mlir::WalkResult::advance();
      Outline(loop, *counted, updates, (function.getName() + ".trip" + llvm::Twine(outlined++)).str());
      return mlir::WalkResult::skip();
    });
  }
  if (outlined > 0) RemoveDeadCode(module);
  return mlir::success();
}

}  // namespace

const PassInfo kOutlineTrips{"hlo-outline-trips", "Make tasks of the trips of a loop that are independent",
                             OutlineTrips};

}  // namespace ferry::hlo
