#include "mlir/optimize/core/progression.h"

#include <llvm/ADT/APSInt.h>
#include <llvm/ADT/TypeSwitch.h>

#include "mlir/hlo/build/arrange.h"
#include "mlir/optimize/core/evaluate.h"

namespace ferry::hlo {
namespace {

using llvm::ArrayRef;
using mlir::Value;
using Found = std::optional<Progression>;

constexpr int kMaxBits = 31;  // of an element, so that no product of two overflows
constexpr size_t kMaxSearch = 64;

bool IsUniform(const Progression& each) {
  return llvm::all_of(each.steps, [](int64_t step) { return step == 0; });
}

// a * times_a + b * times_b
Progression Combine(Progression a, int64_t times_a, const Progression& b, int64_t times_b) {
  a.first = a.first * times_a + b.first * times_b;
  for (auto [step, other] : llvm::zip(a.steps, b.steps)) step = step * times_a + other * times_b;
  return a;
}

// Those of an array whose elements, in row-major order, are `step` apart.
Dims RowMajorSteps(ArrayRef<int64_t> shape, int64_t step) {
  Dims steps = DenseStrides(shape);
  for (auto [own, size] : llvm::zip(steps, shape)) own *= size > 1 ? step : 0;
  return steps;
}

class Finder {
 public:
  Found Of(Value value) {
    if (const auto known = known_.find(value); known != known_.end()) return known->second;
    const mlir::Type type = ElementTypeOf(value);
    if (known_.size() == kMaxSearch || !type.isInteger() || !value.getDefiningOp() || SizeOf(value) == 0) return {};
    known_.try_emplace(value);
    Found found = llvm::TypeSwitch<mlir::Operation*, Found>(value.getDefiningOp())
                      .Case<ConstantOp, IotaOp, ViewOp, ReshapeOp, MapOp>([&](auto op) { return MadeBy(op); })
                      .Default(Found());
    if (!found) return {};
    const unsigned bits = type.getIntOrFloatBitWidth();
    const auto fits = [&](int64_t end) {
      return llvm::isInt<kMaxBits>(end) &&
             (IsSigned(type) ? llvm::isIntN(bits, end) : end >= 0 && llvm::isUIntN(bits, end));
    };
    const auto [least, most] = found->RangeIn(ShapeOf(value));
    return fits(least) && fits(most) ? known_[value] = found : Found();
  }

 private:
  static Found MadeBy(ConstantOp op) {
    const mlir::DenseElementsAttr elements = op.getValue();
    const auto at = [&](int64_t position) -> std::optional<int64_t> {
      const auto number = llvm::APSInt(ElementAt(elements, position), !IsSigned(ElementTypeOf(op))).tryExtValue();
      return number && llvm::isInt<kMaxBits>(*number) ? number : std::nullopt;
    };
    const ArrayRef<int64_t> shape = ShapeOf(op);
    const std::optional<int64_t> first = at(0);
    if (!first) return {};
    Progression found{*first, Dims(shape.size(), 0)};
    // Each dimension repeats the block of those inside it, a step further each time.
    int64_t block = 1;
    for (auto [step, size] : llvm::reverse(llvm::zip(found.steps, shape))) {
      for (int64_t position = block; position < block * size && !elements.isSplat(); ++position) {
        const std::optional<int64_t> own = at(position), before = at(position - block);
        if (!own || !before || (position > block && *own - *before != step)) return {};
        step = *own - *before;
      }
      block *= size;
    }
    return found;
  }

  static Found MadeBy(IotaOp op) {
    Progression found{0, Dims(RankOf(op), 0)};
    found.steps[op.getDim()] = ShapeOf(op)[op.getDim()] > 1;
    return found;
  }

  Found MadeBy(ViewOp op) {
    const Found input = Of(op.getInput());
    if (!input) return {};
    Progression found{input->first};
    for (auto [offset, step] : llvm::zip(op.getOffsets(), input->steps)) found.first += offset * step;
    for (auto [size, dim, step] : llvm::zip(ShapeOf(op), op.getDims(), op.getSteps()))
      found.steps.push_back(dim == -1 || size == 1 ? 0 : step * input->steps[dim]);
    return found;
  }

  Found MadeBy(ReshapeOp op) {
    const Found input = Of(op.getInput());
    if (!input) return {};
    const auto steps = llvm::reverse(input->steps);
    const auto inner = llvm::find_if(steps, [](int64_t step) { return step != 0; });
    const int64_t step = inner == steps.end() ? 0 : *inner;
    if (input->steps != RowMajorSteps(ShapeOf(op.getInput()), step)) return {};
    return Progression{input->first, RowMajorSteps(ShapeOf(op), step)};
  }

  Found MadeBy(MapOp op) {
    const mlir::OperandRange inputs = op.getInputs();
    const Kind kind = op.getKind();
    Found a = Of(inputs[0]);
    if (!a || kind == Kind::convert) return a;
    if (kind == Kind::neg) return Combine(*a, -1, *a, 0);
    if (kind == Kind::select) return IsUniform(*a) ? Of(inputs[a->first != 0 ? 1 : 2]) : Found();
    const Found b = inputs.size() == 2 ? Of(inputs[1]) : Found();
    if (!b) return {};
    const auto [least, most] = Combine(*a, 1, *b, -1).RangeIn(ShapeOf(op));  // of a - b
    const auto truth = [&](bool always, bool never) {
      return always || never ? Found({always, Dims(RankOf(op), 0)}) : Found();
    };
    switch (kind) {
      case Kind::add:
      case Kind::sub:
        return Combine(*a, 1, *b, kind == Kind::add ? 1 : -1);
      case Kind::mul:
        if (IsUniform(*a)) return Combine(*b, a->first, *a, 0);
        return IsUniform(*b) ? Combine(*a, b->first, *b, 0) : Found();
      case Kind::lt:
        return truth(most < 0, least >= 0);
      case Kind::le:
        return truth(most <= 0, least > 0);
      case Kind::min:
      case Kind::max:
        if (least < 0 && most > 0) return {};
        return (most <= 0) == (kind == Kind::min) ? a : b;
      default:
        return {};
    }
  }

  llvm::SmallDenseMap<Value, Found> known_;
};

}  // namespace

std::pair<int64_t, int64_t> Progression::RangeIn(ArrayRef<int64_t> shape) const {
  int64_t least = first, most = first;
  for (auto [step, size] : llvm::zip(steps, shape)) (step < 0 ? least : most) += step * (size - 1);
  return {least, most};
}

Found ProgressionOf(Value value) { return Finder().Of(value); }

}  // namespace ferry::hlo
