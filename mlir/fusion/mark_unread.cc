// Marks the fills that a loop overwrites row by row and never reads, such as those of a scan's stacked outputs.

#include "mlir/fusion/passes.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/hlo/ir/unread.h"

namespace ferry::hlo {
namespace {

using mlir::Value;

// slope * counter + offset, modulo 2^64.
struct Line {
  uint64_t slope, offset;
};

std::optional<Line> AsLine(Value value, Value counter, int depth = 4) {
  if (Definition(value) == counter) return Line{1, 0};
  if (const std::optional<int64_t> constant = IntegerConstant(value)) return Line{0, static_cast<uint64_t>(*constant)};
  auto map = Definition(value).getDefiningOp<MapOp>();
  if (depth == 0 || !map || (map.getKind() != Kind::add && map.getKind() != Kind::sub)) return std::nullopt;
  const auto a = AsLine(map.getOperand(0), counter, depth - 1), b = AsLine(map.getOperand(1), counter, depth - 1);
  if (!a || !b) return std::nullopt;
  const uint64_t sign = map.getKind() == Kind::add ? 1 : -1;
  return Line{a->slope + sign * b->slope, a->offset + sign * b->offset};
}

bool ReplacesEachRow(ScatterOp scatter, const CountedLoop& loop) {
  mlir::Block& combiner = scatter.getCombiner().front();
  if (scatter.getNumResults() != 1 || combiner.back().getOperand(0) != combiner.getArgument(1) ||
      !scatter.getStartDims().equals({0}) || RankOf(scatter.getStarts()[0]) != 0) {
    return false;
  }
  const Value array = scatter.getInputs()[0], update = scatter.getUpdates()[0];
  for (auto [dim, size] : llvm::zip(scatter.getDims(), ShapeOf(update))) {
    if (size > 1 && dim <= 0) return false;
  }
  const std::optional<Line> row = AsLine(scatter.getStarts()[0], loop.counter);
  if (!row || loop.first != 0 || ShapeOf(array)[0] != loop.trips || SizeOf(update) * loop.trips != SizeOf(array))
    return false;
  return row->slope == 1 ? row->offset == 0 : row->slope + 1 == 0 && std::cmp_equal(row->offset + 1, loop.trips);
}

void MarkFills(WhileOp loop) {
  const std::optional<CountedLoop> counted = AsCountedLoop(loop);
  if (!counted) return;
  mlir::Block& body = loop.getBody().front();
  for (auto [init, tested, state, next] :
       llvm::zip(loop.getInits(), loop.getCondition().getArguments(), body.getArguments(), body.back().getOperands())) {
    auto fill = init.getDefiningOp<FusionOp>();
    auto scatter = Definition(next).getDefiningOp<ScatterOp>();
    if (!fill || !fill->hasOneUse() || !tested.use_empty() || !state.hasOneUse() || !next.hasOneUse() || !scatter)
      continue;
    const Value old = scatter.getInputs()[0];
    if (mlir::isa<mlir::BlockArgument>(old) && old.hasOneUse() && Definition(old) == state && scatter->hasOneUse() &&
        ReplacesEachRow(scatter, *counted)) {
      fill->setDiscardableAttr(kUnread, mlir::UnitAttr::get(loop.getContext()));
    }
  }
}

mlir::LogicalResult MarkUnread(mlir::ModuleOp module) {
  module.walk(MarkFills);
  module.walk([](FusionOp fusion) {
    if (llvm::all_of(fusion.getBody().front().without_terminator(),
                     [](mlir::Operation& op) { return op.hasAttr(kUnread); }))
      fusion->setDiscardableAttr(kUnread, mlir::UnitAttr::get(fusion.getContext()));
  });
  return mlir::success();
}

}  // namespace

const PassInfo kMarkUnread{"hlo-mark-unread", "Mark the fills that a loop overwrites without reading", MarkUnread};

}  // namespace ferry::hlo
