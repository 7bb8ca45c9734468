#include "mlir/hlo/analysis/counted_loop.h"

#include <llvm/ADT/APSInt.h>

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

// Whether a window with these `dims` in an array has a row for each trip, and lies within one.
bool IsInOneRow(Value array, Value window, llvm::ArrayRef<int64_t> dims, const CountedLoop& loop) {
  for (auto [dim, size] : llvm::zip(dims, ShapeOf(window))) {
    if (size > 1 && dim <= 0) return false;
  }
  return ShapeOf(array)[0] == loop.trips;
}

std::optional<RowOrder> OrderOf(mlir::ValueRange starts, llvm::ArrayRef<int64_t> start_dims, const CountedLoop& loop) {
  if (!start_dims.equals({0}) || RankOf(starts[0]) != 0 || loop.first != 0) return std::nullopt;
  const std::optional<Line> row = AsLine(starts[0], loop.counter);
  if (row && row->slope == 1 && row->offset == 0) return RowOrder::kUp;
  if (row && row->slope + 1 == 0 && std::cmp_equal(row->offset + 1, loop.trips)) return RowOrder::kDown;
  return std::nullopt;
}

}  // namespace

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

std::optional<CountedLoop> AsCountedLoop(WhileOp loop) {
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
  if (!first || !limit) return std::nullopt;
  return CountedLoop{loop.getBody().getArgument(number), *first, std::max<int64_t>(*limit - *first, 0)};
}

ScatterOp SoleUpdateOf(WhileOp loop, unsigned number) {
  const Value state = loop.getBody().getArgument(number);
  auto scatter = loop.getBody().front().back().getOperand(number).getDefiningOp<ScatterOp>();
  return scatter && state.hasOneUse() && scatter.getInputs()[0] == state && scatter->hasOneUse() ? scatter : nullptr;
}

std::optional<RowOrder> ReplacesEachRow(ScatterOp scatter, const CountedLoop& loop) {
  mlir::Block& combiner = scatter.getCombiner().front();
  if (scatter.getNumResults() != 1 || combiner.back().getOperand(0) != combiner.getArgument(1)) return std::nullopt;
  const Value array = scatter.getInputs()[0], update = scatter.getUpdates()[0];
  const std::optional<RowOrder> order = OrderOf(scatter.getStarts(), scatter.getStartDims(), loop);
  return order && IsInOneRow(array, update, scatter.getDims(), loop) && SizeOf(update) * loop.trips == SizeOf(array)
             ? order
             : std::nullopt;
}

std::optional<RowOrder> ReadsEachRow(GatherOp gather, const CountedLoop& loop) {
  const std::optional<RowOrder> order = OrderOf(gather.getStarts(), gather.getStartDims(), loop);
  return order && IsInOneRow(gather.getInput(), gather, gather.getDims(), loop) ? order : std::nullopt;
}

std::optional<int64_t> KnownTrips(WhileOp loop) {
  if (const auto trips = mlir::cast_if_present<mlir::IntegerAttr>(loop->getDiscardableAttr(kTrips)))
    return trips.getInt();
  const std::optional<CountedLoop> counted = AsCountedLoop(loop);
  return counted ? std::optional(counted->trips) : std::nullopt;
}

Runs RunsInside(mlir::Operation* parent, Runs runs) {
  if (mlir::isa<CaseOp>(parent)) return {0, runs.assumed, runs.most};
  auto loop = mlir::dyn_cast<WhileOp>(parent);
  if (!loop) return runs;
  const std::optional<int64_t> known = KnownTrips(loop);
  if (!known) return {runs.least, runs.assumed * kUnknownTrips, INFINITY};
  const auto trips = static_cast<double>(*known);
  return {runs.least * trips, runs.assumed * trips, runs.most * (trips + 1)};  // the condition runs once more
}

Runs RunsOf(mlir::Operation* op, Runs of_function) {
  mlir::Operation* parent = op->getParentOp();
  return parent ? RunsInside(parent, RunsOf(parent, of_function)) : of_function;
}

}  // namespace ferry::hlo
