#include "mlir/hlo/analysis/counted_loop.h"

#include <llvm/ADT/APSInt.h>

namespace ferry::hlo {

using mlir::Value;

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

std::optional<int64_t> KnownTrips(mlir::Operation* op) {
  const auto trips = mlir::cast_if_present<mlir::IntegerAttr>(op->getDiscardableAttr(kTrips));
  return trips ? std::optional(trips.getInt()) : std::nullopt;
}

}  // namespace ferry::hlo
