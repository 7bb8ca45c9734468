// Inlines branches and short loops whose course is known, and leaves a loop only the state that changes.

#include <llvm/ADT/DenseMap.h>
#include <mlir/IR/IRMapping.h>

#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/core/trip_count.h"
#include "mlir/optimize/dead_code.h"
#include "mlir/optimize/passes.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr int64_t kMaxUnrolledTrips = 8, kMaxUnrolledCost = 400;  // more cost too much compile time
constexpr int64_t kMinUnrolledBytes = 32 << 10;                   // a smaller state stays in the nearest cache
constexpr int64_t kMaxTableSize = 16;

void ReplaceWithRegion(Operation* op, mlir::Region& region, mlir::ValueRange arguments) {
  mlir::Block& block = region.front();
  for (auto [parameter, argument] : llvm::zip(block.getArguments(), arguments)) parameter.replaceAllUsesWith(argument);
  op->replaceAllUsesWith(block.back().getOperands());
  block.back().erase();
  op->getBlock()->getOperations().splice(op->getIterator(), block.getOperations());
  op->erase();
}

void SimplifyCase(CaseOp op) {
  const auto branches = op.getBranches();
  if (const auto index = SplatOf(op.getIndex()); index || branches.size() == 1) {
    // Read as unsigned, a negative index is past the end too.
    ReplaceWithRegion(op, branches[index ? index->getLimitedValue(branches.size() - 1) : 0], {});
    return;
  }
  for (mlir::OpResult result : op.getResults()) {
    const auto yielded = [&](mlir::Region& branch) {
      return branch.front().back().getOperand(result.getResultNumber());
    };
    if (llvm::all_equal(llvm::map_range(branches, yielded))) {
      result.replaceAllUsesWith(yielded(branches.front()));
    } else if (SizeOf(result) == 0) {
      mlir::OpBuilder op_builder(op);
      Builder builder(op_builder, op.getLoc());
      result.replaceAllUsesWith(BuildZeros(builder, TypeOf(result)));
    }
  }
}

// Equal constants have one, wherever they stand.
const void* IdentityOf(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant ? constant.getValue().getAsOpaquePointer() : value.getAsOpaquePointer();
}

// What `next` adds to `state`, or null.
Value IncrementOf(Value state, Value next) {
  auto sum = next.getDefiningOp<MapOp>();
  return sum && sum.getKind() == Kind::add && sum.getOperand(0) == state ? sum.getOperand(1) : Value();
}

// Takes all uses from the state that is constant or a duplicate, which makes it dead code.
void BypassRedundantState(WhileOp op) {
  // By initial value, and then by next value or by increment.
  llvm::DenseMap<std::pair<const void*, const void*>, unsigned> first_with_next, first_with_increment;
  for (unsigned i = 0; i < op.getNumResults(); ++i) {
    const Value init = op.getInits()[i], next = op.getBody().front().back().getOperand(i);
    const bool constant =
        next == op.getBody().getArgument(i) || IdentityOf(next) == IdentityOf(init) || SizeOf(init) == 0;
    unsigned first = first_with_next.try_emplace({IdentityOf(init), IdentityOf(next)}, i).first->second;
    if (const Value increment = IncrementOf(op.getBody().getArgument(i), next); increment && first == i)
      first = first_with_increment.try_emplace({IdentityOf(init), IdentityOf(increment)}, i).first->second;
    if (!constant && first == i) continue;
    op.getResult(i).replaceAllUsesWith(constant ? init : op.getResult(first));
    for (mlir::Region& region : op->getRegions()) {
      region.getArgument(i).replaceAllUsesWith(constant ? init : region.getArgument(first));
    }
  }
}

// Decides the comparisons with constants that come out alike in every trip, such as JAX's tests for negative indices.
void FoldComparisons(const CountedLoop& loop) {
  struct Line {
    Value value;
    int64_t first, last;  // in the first and the last trip
  };
  llvm::SmallVector<Line> lines = {{loop.counter, loop.first, loop.first + loop.trips - 1}};
  while (!lines.empty()) {
    const Line line = lines.pop_back_val();
    for (mlir::OpOperand& use : line.value.getUses()) {
      auto map = mlir::dyn_cast<MapOp>(use.getOwner());
      if (!map || map.getNumOperands() != 2) continue;
      const auto constant = IntegerConstant(map.getOperand(1 - use.getOperandNumber()));
      if (!constant) continue;
      const auto at_both_ends = [&](auto function) {
        const auto at = [&](int64_t x) {
          return use.getOperandNumber() ? function(*constant, x) : function(x, *constant);
        };
        return std::pair(at(line.first), at(line.last));
      };
      const Kind kind = map.getKind();
      if (kind == Kind::add || kind == Kind::sub) {
        const auto [first, last] = kind == Kind::add ? at_both_ends(std::plus()) : at_both_ends(std::minus());
        // Neither signed nor unsigned arithmetic wraps in this range.
        const unsigned bits = std::min(ElementTypeOf(map).getIntOrFloatBitWidth() - 1, 61U);
        if (llvm::isUIntN(bits, first) && llvm::isUIntN(bits, last)) lines.push_back({map, first, last});
      } else if (kind == Kind::lt || kind == Kind::le) {
        const auto [first, last] = kind == Kind::lt ? at_both_ends(std::less()) : at_both_ends(std::less_equal());
        if (first != last) continue;
        mlir::OpBuilder op_builder(map);
        map.replaceAllUsesWith(
            Builder(op_builder, map.getLoc()).Constant(mlir::DenseElementsAttr::get(map.getType(), first)));
      }
    }
  }
}

// A few elementwise trips, such as the rounds of JAX's random numbers in an export for the CPU, then fuse into one pass
// over memory, or with the work of a loop around them.
bool GainsByUnrolling(WhileOp op, int64_t trips) {
  const auto is_large = [](Value state) { return BytesOf(state) >= kMinUnrolledBytes; };
  if (trips > kMaxUnrolledTrips || (!op->getParentOfType<WhileOp>() && llvm::none_of(op.getInits(), is_large)))
    return false;
  int64_t cost = 0;
  for (Operation& inner : op.getBody().front().without_terminator()) {
    if (auto map = mlir::dyn_cast<MapOp>(inner)) {
      cost += InfoOf(map.getKind()).cost;
    } else if (auto view = mlir::dyn_cast<ViewOp>(inner)) {
      // Trips that read their neighbours would not fuse.
      if (SizeOf(view.getInput()) > kMaxTableSize && SizeOf(view.getInput()) >= SizeOf(view)) return false;
    } else if (!mlir::isa<ConstantOp, IotaOp, ReshapeOp>(inner)) {
      return false;
    }
  }
  return trips * cost <= kMaxUnrolledCost;
}

void Unroll(WhileOp op, int64_t trips) {
  mlir::OpBuilder builder(op);
  mlir::Block& body = op.getBody().front();
  llvm::SmallVector<Value> state = op.getInits();
  for (int64_t trip = 0; trip < trips; ++trip) {
    mlir::IRMapping mapping;
    mapping.map(body.getArguments(), state);
    for (Operation& inner : body.without_terminator()) builder.clone(inner, mapping);
    state = llvm::map_to_vector(body.back().getOperands(), [&](Value next) { return mapping.lookupOrDefault(next); });
  }
  op->replaceAllUsesWith(state);
  op.erase();
}

void SimplifyWhile(WhileOp op) {
  BypassRedundantState(op);
  const std::optional<CountedLoop> counted = AsCountedLoop(op);
  if (counted && counted->trips > 1) FoldComparisons(*counted);
  if (!llvm::all_of(op.getCondition().front(), [](Operation& inner) { return mlir::isMemoryEffectFree(&inner); }))
    return;
  const Trips trips = CountTrips(op);
  if (trips == Trips::kNone) {
    op->replaceAllUsesWith(op.getInits());
    op.erase();
  } else if (trips == Trips::kOne) {
    ReplaceWithRegion(op, op.getBody(), op.getInits());
  } else if (counted && GainsByUnrolling(op, counted->trips)) {
    Unroll(op, counted->trips);
  }
}

mlir::LogicalResult SimplifyControlFlow(mlir::ModuleOp module) {
  bool has_control_flow = false;
  // Inner ops come first: state may pass through them unchanged.
  module.walk([&](Operation* op) {
    has_control_flow |= IsControlFlow(op);
    if (auto loop = mlir::dyn_cast<WhileOp>(op)) {
      SimplifyWhile(loop);
    } else if (auto branch = mlir::dyn_cast<CaseOp>(op)) {
      SimplifyCase(branch);
    }
  });
  if (has_control_flow) RemoveDeadCode(module);
  return mlir::success();
}

}  // namespace
}  // namespace ferry::hlo

const ferry::PassInfo ferry::kSimplifyControlFlow = {
    "hlo-simplify-control-flow", "Inline known branches and remove needless loop state", hlo::SimplifyControlFlow};
