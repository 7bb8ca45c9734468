// Rules for reduce, reduce_window and select_and_scatter.

#include "mlir/lowering/ops/reduction.h"

#include <mlir/IR/TypeUtilities.h>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/ops/rules.h"

namespace ferry::lowering {
namespace {

// The operands of `value` if it is an hlo.map of this kind; otherwise none.
Values OperandsOf(Value value, Kind kind) {
  auto map = value.getDefiningOp<hlo::MapOp>();
  return map && map.getKind() == kind ? Values(map.getInputs()) : Values();
}

bool Is(Value value, Kind kind, Value a, Value b) {
  const Values operands = OperandsOf(value, kind);
  return operands == Values{a, b} || (hlo::InfoOf(kind).commutative && operands == Values{b, a});
}

// The associative and commutative op that gives result `index` from its own pair of arguments, if there is one.
std::optional<Kind> SimpleKind(const ScalarFunction& combiner, size_t index) {
  const ValueRange arguments = combiner.arguments();
  for (Kind kind : {Kind::add, Kind::mul, Kind::max, Kind::min, Kind::bit_and, Kind::bit_or, Kind::bit_xor}) {
    if (Is(combiner.results()[index], kind, arguments[index], arguments[arguments.size() / 2 + index])) return kind;
  }
  return std::nullopt;
}

// Whether `init` may be folded in any number of times.
bool IsRepeatable(Kind kind, Value init) {
  if (kind != Kind::add && kind != Kind::mul && kind != Kind::bit_xor) return true;
  const mlir::DenseElementsAttr constant = ConstantOf(init);
  if (!constant) return false;
  const int neutral = kind == Kind::mul ? 1 : 0;
  const auto equals = [](const llvm::APFloat& number, int value) { return number.convertToDouble() == value; };
  if (IsFloat(ElementTypeOf(init))) return equals(constant.getSplatValue<llvm::APFloat>(), neutral);
  if (!IsComplex(ElementTypeOf(init))) return constant.getSplatValue<llvm::APInt>() == neutral;
  const auto number = constant.getSplatValue<std::complex<llvm::APFloat>>();
  return equals(number.real(), neutral) && equals(number.imag(), 0);
}

// Sums and products of narrow floats are rounded once, at the end. A bf16 sum of ones would otherwise stop at 256.
Term Accumulated(Kind kind, const Term& x) { return kind == Kind::add || kind == Kind::mul ? Widen(x) : x; }

// Recognises the combiner of JAX's argmax and argmin, and says whether it seeks the maximum:
//   keep = a beats b || a != a;  yield keep ? a : b, keep || (a == b && i < j) ? i : j
std::optional<bool> MatchArgExtremum(const ScalarFunction& combiner) {
  if (combiner.results().size() != 2) return std::nullopt;
  const ValueRange arguments = combiner.arguments();
  const Value a = arguments[0], i = arguments[1], b = arguments[2], j = arguments[3];
  const Values value = OperandsOf(combiner.results()[0], Kind::select);
  const Values index = OperandsOf(combiner.results()[1], Kind::select);
  if (value.empty() || index.empty() || value[1] != a || value[2] != b || index[1] != i || index[2] != j) {
    return std::nullopt;
  }
  const Values reasons = OperandsOf(index[0], Kind::bit_or);
  if (reasons.empty() || reasons[0] != value[0]) return std::nullopt;
  const Values tie = OperandsOf(reasons[1], Kind::bit_and);
  if (tie.empty() || !Is(tie[0], Kind::eq, a, b) || !Is(tie[1], Kind::lt, i, j)) return std::nullopt;

  Value beats = value[0];
  if (const Values keep = OperandsOf(beats, Kind::bit_or); !keep.empty() && Is(keep[1], Kind::ne, a, a)) {
    beats = keep[0];
  } else if (!ElementTypeOf(a).isInteger()) {
    return std::nullopt;
  }
  if (IsComplex(ElementTypeOf(a)) || !ElementTypeOf(i).isInteger()) return std::nullopt;
  if (Is(beats, Kind::lt, b, a)) return true;
  return Is(beats, Kind::lt, a, b) ? std::optional(false) : std::nullopt;
}

// Unlike JAX's, this one commutes: a NaN beats any number, and among equals or NaNs the lowest index wins.
Values CombineArgExtremum(Emitter& emitter, bool maximum, ValueRange arguments) {
  const Term a(emitter, arguments[0]), i(emitter, arguments[1]), b(emitter, arguments[2]), j(emitter, arguments[3]);
  const auto holds_against = [&](const Term& x, const Term& y) {
    const Term is_as_good = maximum ? x >= y : x <= y;
    return IsFloat(x.element()) ? is_as_good | IsNan(x) : is_as_good;
  };
  // In a reduction's steps `is_later` is known to be false, and half of this falls away.
  const Term is_later = j < i, keep = ~(is_later & holds_against(b, a)) & (is_later | holds_against(a, b));
  return {Select(keep, a, b), Select(keep, i, j)};
}

// Leaves out the taps that meet only padding, as those of a window that is longer than its axis do.
Windows Trimmed(Windows windows, ArrayRef<int64_t> shape) {
  for (auto [window, size] : llvm::zip(windows, shape)) {
    if (!window || size == 0 || CountWindows(*window, size) == 0) continue;
    const int64_t travel = (CountWindows(*window, size) - 1) * window->stride,
                  span = (window->size - 1) * window->dilation;
    const auto taps_within = [&](int64_t length) {
      return llvm::divideCeilSigned(std::max<int64_t>(length, 0), window->dilation);
    };
    const int64_t before = taps_within(window->low - travel),
                  after = taps_within(span - window->low - (size - 1) * window->input_dilation);
    if (before + after >= window->size) continue;
    window->size -= before + after;
    window->low -= before * window->dilation;
    window->high -= after * window->dilation;
  }
  return windows;
}

// Large windows that overlap along several dimensions are cheaper one dimension after another: 7 + 7 steps for 7 by 7.
// The last pass of a maximum or minimum takes the first dimension, so that a tie goes to the first place in the window.
llvm::SmallVector<Windows> InPasses(const Windows& windows, Kind kind) {
  constexpr int64_t kMaxWholeWindow = 16;  // smaller ones do not repay storing what passes between
  llvm::SmallVector<Windows> passes = {windows};
  int64_t size = 1;
  for (size_t turn = 0; turn < windows.size(); ++turn) {
    const size_t dim = kind == Kind::max || kind == Kind::min ? windows.size() - 1 - turn : turn;
    const std::optional<Window>& window = windows[dim];
    if (!window || window->size <= window->stride) continue;
    if (std::exchange(size, size * window->size) == 1) continue;
    passes.emplace_back(windows.size())[dim] = window;
    passes[0][dim].reset();
  }
  return size > kMaxWholeWindow ? passes : llvm::SmallVector<Windows>{windows};
}

// Reduces the `dims` of each input, or of its `windows` if there are any. Those are padded with the initial value.
Values Reduce(Emitter& b, ValueRange inputs, ValueRange inits, Dims dims, const Windows& windows,
              const ScalarFunction& combiner) {
  const auto reduce_in = [&](const Windows& pass, Values arrays, ValueRange fills, ValueRange starts, bool any_order,
                             Body body) {
    for (auto [array, fill] : llvm::zip(arrays, fills)) {
      if (pass.empty()) break;
      const WindowView view = SlideWindows(b, array, fill, pass);
      array = view.value;
      dims = view.inner_dims;
    }
    return b.Reduce(arrays, starts, dims, any_order, body);
  };
  const auto reduce = [&](bool any_order, Body body) {
    return reduce_in(windows, inputs, inits, inits, any_order, body);
  };
  if (!combiner.is_elementwise()) return reduce(/*any_order=*/false, combiner);
  if (const std::optional<bool> maximum = MatchArgExtremum(combiner)) {
    return reduce(/*any_order=*/true, [&](ValueRange arguments) { return CombineArgExtremum(b, *maximum, arguments); });
  }
  llvm::SmallVector<Kind> kinds;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Kind> kind = SimpleKind(combiner, i);
    if (!kind) return reduce(/*any_order=*/false, combiner);
    kinds.push_back(*kind);
  }

  Values results;
  for (auto [kind, input, init] : llvm::zip(kinds, inputs, inits)) {
    const bool repeatable = IsRepeatable(kind, init);
    const Value first = Accumulated(kind, {b, init});
    const Value start = repeatable ? first : b.Full({}, ElementTypeOf(first), kind == Kind::mul ? 1 : -0.0);
    Value total = Accumulated(kind, {b, input});
    for (const Windows& pass :
         repeatable ? InPasses(Trimmed(windows, ShapeOf(input)), kind) : llvm::SmallVector<Windows>{windows}) {
      total = reduce_in(pass, {total}, first, start, /*any_order=*/true,
                        [&](ValueRange pair) { return Values{b.Map(kind, pair)}; })[0];
    }
    if (!repeatable) total = b.Map(kind, {b.Expand(first, ShapeOf(total)), total});
    results.push_back(b.Convert(total, ElementTypeOf(input)));
  }
  return results;
}

// Leaves out the dimensions in which a window changes nothing.
Windows MakeWindows(ArrayRef<int64_t> sizes, const WindowAttributes& attributes) {
  Windows windows;
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    const Window window = attributes.At(dim, size);
    windows.push_back(window == Window() ? std::nullopt : std::optional(window));
  }
  return windows;
}

// A combiner may work in a wider type than its inputs have; the results have that type.
Values GetPromoted(Legalizer& b, ValueRange old, Operation* op) {
  Values promoted;
  for (auto [value, result] : llvm::zip(old, op->getResults())) {
    promoted.push_back(b.GetAs(value, mlir::getElementTypeOrSelf(result)));
  }
  return promoted;
}

Lowered LowerReduce(Legalizer& b, stablehlo::ReduceOp op) {
  const FailureOr<ScalarFunction> combiner = b.LowerScalarFunction(op.getBody());
  if (mlir::failed(combiner)) return mlir::failure();
  return Reduce(b, GetPromoted(b, op.getInputs(), op), GetPromoted(b, op.getInitValues(), op), Dims(op.getDimensions()),
                {}, *combiner);
}

Lowered LowerReduceWindow(Legalizer& b, stablehlo::ReduceWindowOp op) {
  const FailureOr<ScalarFunction> combiner = b.LowerScalarFunction(op.getBody());
  if (mlir::failed(combiner)) return mlir::failure();
  const WindowAttributes attributes{.strides = OrEmpty(op.getWindowStrides()),
                                    .dilations = OrEmpty(op.getWindowDilations()),
                                    .input_dilations = OrEmpty(op.getBaseDilations()),
                                    .padding = OrEmpty(op.getPadding())};
  return ReduceWindow(b, GetPromoted(b, op.getInputs(), op), GetPromoted(b, op.getInitValues(), op),
                      op.getWindowDimensions(), attributes, *combiner);
}

// Each element's row-major position inside its window, as an i32 of the view's shape.
Value PlacesInWindow(Emitter& b, const WindowView& view) {
  Dims sizes;
  for (int64_t dim : view.inner_dims) sizes.push_back(ShapeOf(view.value)[dim]);
  return b.Broadcast(b.LinearIota(sizes, b.Int(32)), ShapeOf(view.value), view.inner_dims);
}

// The place that `select` chooses in each window; -1 if it holds only padding.
Value ChoosePlaces(Emitter& b, Value input, const Windows& windows, const WindowView& view,
                   const ScalarFunction& select) {
  Term places(b, PlacesInWindow(b, view));
  const bool padded =
      llvm::any_of(windows, [](auto window) { return window && (window->low > 0 || window->high > 0); });
  if (padded) {
    const Value inside = SlideWindows(b, b.FullInt(ShapeOf(input), b.Int(1), 1), b.Zeros({}, b.Int(1)), windows).value;
    places = Select({b, inside}, places, -1);
  }
  const auto combine = [&](ValueRange arguments) {
    const Term old_value(b, arguments[0]), old_place(b, arguments[1]), value(b, arguments[2]), place(b, arguments[3]);
    Term keep = (old_place >= 0) & Term(b, select({old_value, value})[0]);
    if (padded) keep = keep | (place < 0);
    return Values{Select(keep, old_value, value), Select(keep, old_place, place)};
  };
  return b.Reduce({view.value, places}, {b.Zeros({}, ElementTypeOf(input)), b.Index(-1)}, view.inner_dims,
                  /*any_order=*/false, combine)[1];
}

// The inverse of SlideWindows for windows that do not overlap: what none of them covers is `fill`.
Value TileWindows(Emitter& b, const WindowView& view, Value fill, const Windows& windows, ArrayRef<int64_t> shape) {
  Dims spaced(ShapeOf(view.value)), merged, low;
  for (auto [window, dim] : llvm::zip(windows, view.outer_dims)) {
    if (window) spaced[dim + 1] = spaced[dim] > 1 ? window->stride : window->size;
    merged.push_back(spaced[dim] * (window ? spaced[dim + 1] : 1));
    low.push_back(window ? -window->low : 0);
  }
  const Dims none(spaced.size(), 0);
  return b.Pad(b.Reshape(b.Pad(view.value, fill, spaced, none, none), merged), fill, shape, low, Dims(shape.size(), 0));
}

// The positions in the input of the places chosen in each window.
Indexing IndexPlaces(Emitter& b, Value chosen, const Windows& windows) {
  Indexing indexing{.dims = Sequence(RankOf(chosen))};
  // A window of padding alone starts outside the input, so that its update is dropped.
  Term rest = Max({b, chosen}, 0);
  for (int64_t dim = RankOf(chosen) - 1; dim >= 0; --dim) {
    const std::optional<Window>& window = windows[dim];
    if (!window) continue;
    const Term origin = Term(b, b.Iota(ShapeOf(chosen), b.Int(64), dim)) * window->stride - window->low;
    indexing.starts.push_back(origin + (rest % window->size).To(b.Int(64)));
    indexing.start_dims.push_back(dim);
    indexing.dims[dim] = -1;
    rest = rest / window->size;
  }
  return indexing;
}

Lowered LowerSelectAndScatter(Legalizer& b, stablehlo::SelectAndScatterOp op) {
  const FailureOr<ScalarFunction> select = b.LowerScalarFunction(op.getSelect());
  if (mlir::failed(select)) return mlir::failure();
  const FailureOr<ScalarFunction> scatter = b.LowerScalarFunction(op.getScatter());
  if (mlir::failed(scatter)) return mlir::failure();
  const Value input = b.Get(op.getOperand());
  const Value source = GetPromoted(b, op.getSource(), op)[0], init = GetPromoted(b, op.getInitValue(), op)[0];
  Dims sizes(OrEmpty(op.getWindowDimensions()));
  sizes.resize(RankOf(input), 1);
  const Windows windows =
      MakeWindows(sizes, {.strides = OrEmpty(op.getWindowStrides()), .padding = OrEmpty(op.getPadding())});

  WindowView view = SlideWindows(b, input, b.Zeros({}, ElementTypeOf(input)), windows);
  const Value chosen = ChoosePlaces(b, input, windows, view, *select);
  bool overlap = false;
  for (auto [window, count] : llvm::zip(windows, ShapeOf(source))) {
    overlap |= window && count > 1 && window->size > window->stride;
  }
  if (overlap) {
    return b.Scatter(b.Expand(init, ShapeOf(input)), source, IndexPlaces(b, chosen, windows), /*unique=*/false,
                     *scatter);
  }
  const ArrayRef<int64_t> shape = ShapeOf(view.value);
  const Value hit = b.Map(Kind::eq, {b.Broadcast(chosen, shape, view.outer_dims), PlacesInWindow(b, view)});
  const Value update = (*scatter)({b.Expand(init, ShapeOf(source)), source})[0];
  view.value = b.Map(Kind::select, {hit, b.Broadcast(update, shape, view.outer_dims), b.Expand(init, shape)});
  return Values{TileWindows(b, view, init, windows, ShapeOf(input))};
}

}  // namespace

Values ReduceWindow(Emitter& b, ValueRange inputs, ValueRange inits, ArrayRef<int64_t> sizes,
                    const WindowAttributes& attributes, const ScalarFunction& combiner) {
  return Reduce(b, inputs, inits, {}, MakeWindows(sizes, attributes), combiner);
}

void AddReductionRules(RuleTable& rules) {
  rules.Add(LowerReduce);
  rules.Add(LowerReduceWindow);
  rules.Add(LowerSelectAndScatter);
}

}  // namespace ferry::lowering
