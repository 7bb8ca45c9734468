#include "mlir/fusion/masks.h"

#include <llvm/Support/SaveAndRestore.h>

#include "mlir/optimize/core/evaluate.h"

namespace ferry::hlo {
namespace {

using mlir::Value;

constexpr int kMaxDepth = 24;  // of the ops between a comparison and its use

// The same elements in the view's result. Nothing if it cuts or mixes a dimension that counts.
std::optional<Limit> ThroughView(const Limit& limit, ViewOp view) {
  const llvm::ArrayRef<int64_t> from = ShapeOf(view.getInput());
  llvm::SmallVector<Limit::Term> terms = limit.TermsIn(from);
  const std::optional<Limit> whole = limit.With(terms, from);
  if (!whole || !whole->IsLike(limit)) return std::nullopt;
  for (auto& [dim, digit] : terms) {
    const int64_t place = llvm::find(view.getDims(), dim) - view.getDims().begin();
    if (llvm::count(view.getDims(), dim) != 1 || view.getSteps()[place] != 1 || ShapeOf(view)[place] != from[dim])
      return std::nullopt;
    dim = place;
  }
  return limit.With(terms, ShapeOf(view));
}

// Returns whether all came through.
bool PassThroughView(Limits& limits, ViewOp view) {
  const Limits before = std::exchange(limits, {});
  for (const Limit& limit : before) {
    if (std::optional<Limit> after = ThroughView(limit, view)) limits.push_back(*after);
  }
  return limits.size() == before.size();
}

// The dimension along which `value` counts from zero, or -1.
int64_t CountedDim(Value value) {
  if (auto iota = value.getDefiningOp<IotaOp>()) return static_cast<int64_t>(iota.getDim());
  if (auto view = value.getDefiningOp<ViewOp>()) {
    const int64_t dim = CountedDim(view.getInput()), place = llvm::find(view.getDims(), dim) - view.getDims().begin();
    return dim >= 0 && llvm::count(view.getDims(), dim) == 1 && view.getSteps()[place] == 1 &&
                   view.getOffsets()[dim] == 0
               ? place
               : -1;
  }
  auto constant = value.getDefiningOp<ConstantOp>();
  const auto* longest = llvm::max_element(ShapeOf(value));
  if (!constant || RankOf(value) == 0 || *longest != SizeOf(value)) return -1;
  const bool counts =
      llvm::all_of(llvm::seq(*longest), [&](int64_t i) { return ElementAt(constant.getValue(), i) == i; });
  return counts ? longest - ShapeOf(value).begin() : -1;
}

}  // namespace

Masks::Shape Masks::ShapeOf(Value mask, bool value) {
  if (const auto found = shapes_.find({mask, value}); found != shapes_.end()) return found->second;
  const llvm::SaveAndRestore deeper(depth_, depth_ + 1);
  const Shape shape = depth_ < kMaxDepth ? Compute(mask, value) : Shape();
  return shapes_[{mask, value}] = shape;
}

Masks::Shape Masks::Compute(Value mask, bool value) {
  if (auto reshape = mask.getDefiningOp<ReshapeOp>()) return ShapeOf(reshape.getInput(), value);
  if (auto view = mask.getDefiningOp<ViewOp>()) {
    Shape shape = ShapeOf(view.getInput(), value);
    shape.is_exact &= PassThroughView(shape.limits, view);
    return shape;
  }
  if (const std::optional<llvm::APInt> splat = SplatOf(mask)) return {{}, splat->isOne() == value};
  auto map = mask.getDefiningOp<MapOp>();
  if (!map) return {};
  const Kind kind = map.getKind();
  if (kind == Kind::bit_not) return ShapeOf(map.getInputs()[0], !value);
  if (kind == Kind::lt || kind == Kind::le) return OfComparison(map, value);
  if (kind != (value ? Kind::bit_and : Kind::bit_or)) return {};
  Shape both = ShapeOf(map.getInputs()[0], value);
  const Shape second = ShapeOf(map.getInputs()[1], value);
  llvm::copy_if(second.limits, std::back_inserter(both.limits),
                [&](const Limit& limit) { return !Implies(both.limits, limit); });
  return {both.limits, both.is_exact && second.is_exact};
}

Masks::Shape Masks::OfComparison(MapOp comparison, bool value) const {
  const Value places = comparison.getInputs()[!value];
  auto repeated = comparison.getInputs()[value].getDefiningOp<ViewOp>();
  const mlir::Type element = ElementTypeOf(places);
  if (!repeated || !(element.isSignlessInteger(32) || element.isSignlessInteger(64)) ||
      llvm::any_of(repeated.getDims(), [](int64_t dim) { return dim >= 0; }) || RankOf(repeated.getInput()) > 0) {
    return {};
  }
  const int64_t dim = CountedDim(places);
  if (dim < 0 || hlo::ShapeOf(places)[dim] < min_span_ || !llvm::isInt<32>(hlo::ShapeOf(places)[dim])) return {};
  const Limit limit = {.size = repeated.getInput(), .shift = (comparison.getKind() == Kind::le) == value};
  const std::optional<Limit> placed = limit.With({{dim, {1, hlo::ShapeOf(places)[dim], 1}}}, hlo::ShapeOf(places));
  return placed ? Shape{{*placed}, true} : Shape();
}

Masks::Filled Masks::FillOf(Value array) {
  const llvm::SaveAndRestore deeper(depth_, depth_ + 1);
  if (depth_ >= kMaxDepth) return {};
  if (auto reshape = array.getDefiningOp<ReshapeOp>()) return FillOf(reshape.getInput());
  if (auto barrier = array.getDefiningOp<BarrierOp>())
    return FillOf(barrier.getOperand(mlir::cast<mlir::OpResult>(array).getResultNumber()));
  if (auto view = array.getDefiningOp<ViewOp>()) {
    Filled filled = FillOf(view.getInput());
    PassThroughView(filled.limits, view);
    return filled;
  }
  auto map = array.getDefiningOp<MapOp>();
  if (map && map.getKind() == Kind::convert) {
    const Filled filled = FillOf(map.getInputs()[0]);
    const auto fill = filled.limits.empty()
                          ? std::nullopt
                          : EvaluateConvert(filled.fill, ElementTypeOf(map.getInputs()[0]), ElementTypeOf(map));
    return fill ? Filled{filled.limits, *fill} : Filled();
  }
  for (const bool value : {true, false}) {
    const auto fill = map && map.getKind() == Kind::select ? SplatOf(map.getInputs()[1 + value]) : std::nullopt;
    if (fill) return {ShapeOf(map.getInputs()[0], value).limits, *fill};
  }
  return {};
}

}  // namespace ferry::hlo
