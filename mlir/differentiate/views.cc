// The transposes of views, pads and concatenations, and of the products and sums that may read windows through a view.

#include <numeric>

#include "mlir/differentiate/rules.h"
#include "mlir/optimize/core/view_map.h"

namespace ferry::differentiate {
namespace {

using hlo::ViewMap;

// Further rows are summed by a reduction.
constexpr int64_t kMaxAddedRows = 8;
// The cotangents of larger slices, or of those of a smaller array, are padded and fuse with their sum.
constexpr int64_t kMinUpdatedParts = 16, kMinUpdatedSize = 256;

// Gives `count` dimensions from `first` on other sizes.
Value Regroup(Emitter& b, Value input, int64_t first, int64_t count, ArrayRef<int64_t> sizes) {
  Dims shape(ShapeOf(input));
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + first + count), sizes.begin(), sizes.end());
  return b.Reshape(input, shape);
}

// Merges `dim` and the next: element [i, j] is added to [i + j].
Value AddShiftedRows(Emitter& b, Value input, int64_t dim) {
  if (ShapeOf(input)[dim] > ShapeOf(input)[dim + 1]) input = b.MoveDim(input, dim + 1, dim);
  const int64_t rows = ShapeOf(input)[dim], length = rows + ShapeOf(input)[dim + 1] - 1;
  if (rows <= kMaxAddedRows) {
    Value sum;
    for (int64_t row = 0; row < rows; ++row) sum = Plus(b, sum, b.PadAlong(b.Pick(input, dim, row), dim, length, row));
    return sum;
  }
  // Rows that are one too long, when read at the right length, each start one further on.
  const Value flat = Regroup(b, b.PadAlong(input, dim + 1, length + 1), dim, 2, rows * (length + 1));
  return b.Sum(Regroup(b, b.Slice(flat, dim, 0, rows * length), dim, 1, {rows, length}), dim);
}

// Merges `dim` and the next: element [i, j] is added to [stride * i + j]. Zeros may follow the last.
Value AddOverlaps(Emitter& b, Value input, int64_t dim, int64_t stride) {
  const int64_t pieces = llvm::divideCeilSigned(ShapeOf(input)[dim + 1], stride);
  const Value cut = Regroup(b, b.PadAlong(input, dim + 1, pieces * stride), dim + 1, 1, {pieces, stride});
  const Value sums = AddShiftedRows(b, cut, dim);
  return Regroup(b, sums, dim, 2, ShapeOf(sums)[dim] * stride);
}

// The result's dimensions that move along the input's `dim`, by falling size of their steps.
Dims MovingAlong(const ViewMap& map, int64_t dim) {
  Dims moving =
      llvm::filter_to_vector<6>(Sequence(std::ssize(map.dims)), [&](int64_t r) { return map.dims[r] == dim; });
  std::ranges::sort(moving, {}, [&](int64_t r) { return std::pair(-std::abs(map.steps[r]), r); });
  return moving;
}

// Adds each element of `cotangent` to the place that the view reads it from.
Value TransposeView(Emitter& b, Value cotangent, ViewMap map, ArrayRef<int64_t> input_shape) {
  map.Canonicalize();
  Dims backward, order, sizes, gaps;
  for (auto [r, dim, step] : llvm::enumerate(map.dims, map.steps)) {
    if (step >= 0) continue;
    backward.push_back(static_cast<int64_t>(r));
    map.offsets[dim] += step * (map.shape[r] - 1);
    step = -step;
  }
  Value sums = b.Reverse(cotangent, backward);
  const Dims repeated = MovingAlong(map, -1);
  if (llvm::any_of(repeated, [&](int64_t r) { return map.shape[r] > 1; })) sums = b.Sum(sums, repeated);
  const Dims kept = OtherDims(std::ssize(map.dims), repeated);
  for (int64_t r : kept) sizes.push_back(map.shape[r]);
  for (int64_t dim : Sequence(std::ssize(input_shape))) {
    for (int64_t r : MovingAlong(map, dim)) order.push_back(llvm::find(kept, r) - kept.begin());
  }
  sums = b.Transpose(b.Reshape(sums, sizes), order);

  for (int64_t dim : Sequence(std::ssize(input_shape))) {
    Dims moving = MovingAlong(map, dim);
    if (moving.empty()) sums = Regroup(b, sums, dim, 0, 1);
    int64_t step = moving.empty() ? 1 : map.steps[moving.pop_back_val()];
    while (!moving.empty()) {
      const int64_t outer_step = map.steps[moving.pop_back_val()], place = dim + std::ssize(moving);
      const int64_t unit = std::gcd(step, outer_step), spread = std::exchange(step, unit) / unit;
      sums = b.PadAlong(sums, place + 1, (ShapeOf(sums)[place + 1] - 1) * spread + 1, 0, spread - 1);
      sums = AddOverlaps(b, sums, place, outer_step / unit);
    }
    gaps.push_back(step - 1);
  }
  return b.Pad(sums, b.Zeros({}, ElementTypeOf(sums)), input_shape, map.offsets, gaps);
}

// An operand of a dot. Labels may have gaps.
struct Factor {
  Value value;
  Dims labels;

  int64_t Find(int64_t label) const { return llvm::find(labels, label) - labels.begin(); }
  bool Has(int64_t label) const { return llvm::is_contained(labels, label); }
};

// Sums over the labels that the result lacks.
Value Contract(Emitter& b, const Factor& lhs, const Factor& rhs, ArrayRef<int64_t> result, Operation* model) {
  Factor all{{}, Dims(result)};
  for (int64_t label : lhs.labels) {
    if (!all.Has(label)) all.labels.push_back(label);
  }
  const auto numbered = [&](const Factor& factor) {
    return llvm::map_to_vector(factor.labels, [&](int64_t label) { return all.Find(label); });
  };
  const Value product = b.Dot(lhs.value, rhs.value, numbered(lhs), numbered(rhs), std::ssize(result));
  if (auto dot = product.getDefiningOp<hlo::DotOp>()) dot->setDiscardableAttrs(model->getDiscardableAttrDictionary());
  return product;
}

// A factor that is read through windows. They are viewed last, since padding a view would store every window.
class SlidingFactor {
 public:
  explicit SlidingFactor(Factor factor)
      : factor_(std::move(factor)), windows_(ViewMap::Identity(ShapeOf(factor_.value))) {}

  bool Has(int64_t label) const { return factor_.Has(label); }

  // Has `place_label` count every window of `taps` elements, `step` apart, that touches the array.
  void Slide(Emitter& b, int64_t place_label, int64_t tap_label, int64_t taps, int64_t step) {
    const int64_t along = factor_.Find(place_label), dim = windows_.dims[along], span = (taps - 1) * step;
    factor_.value = b.PadAlong(factor_.value, dim, windows_.shape[along] + 2 * span, span);
    windows_.shape[along] += span;
    windows_.shape.insert(windows_.shape.begin() + along + 1, taps);
    windows_.dims.insert(windows_.dims.begin() + along + 1, dim);
    windows_.steps.insert(windows_.steps.begin() + along + 1, step);
    factor_.labels.insert(factor_.labels.begin() + along + 1, tap_label);
  }

  void Reverse(Emitter& b, int64_t label) {
    factor_.value = b.Reverse(factor_.value, windows_.dims[factor_.Find(label)]);
  }

  Factor Windows(Emitter& b) const {
    return {b.View(factor_.value, windows_.shape, windows_.dims, windows_.steps, windows_.offsets), factor_.labels};
  }

 private:
  Factor factor_;  // its value is the padded array, and its labels are those of the windows
  ViewMap windows_;
};

// The cotangent of `operand` is the product of `first` and `second`. If the operand is windows that overlap at a stride
// of 1, that of the array behind them is a convolution itself, and those of the windows are never formed.
void AddProduct(Emitter& b, Factor first, Factor second, Factor operand, Operation* model, Cotangents& cotangents) {
  auto view = operand.value.getDefiningOp<hlo::ViewOp>();
  if (!IsViewOfWindows(operand.value) || !cotangents.Wants(view.getInput()))
    return cotangents.Add(b, operand.value, Contract(b, first, second, operand.labels, model));

  ViewMap map = ViewMap::Of(view);
  SlidingFactor lhs(std::move(first)), rhs(std::move(second));
  for (int64_t dim : Sequence(RankOf(view.getInput()))) {
    const Dims moving = MovingAlong(map, dim);
    if (moving.size() != 2) continue;
    int64_t tap = moving[0], place = moving[1];
    if (map.steps[tap] == 1 && map.shape[tap] > map.shape[place]) std::swap(tap, place);
    const int64_t step = map.steps[tap], places = map.shape[place], span = (map.shape[tap] - 1) * step;
    const int64_t tap_label = operand.labels[tap], place_label = operand.labels[place];
    SlidingFactor &slid = lhs.Has(place_label) ? lhs : rhs, &taps = &slid == &lhs ? rhs : lhs;
    if (map.steps[place] != 1 || step < 0 || step >= places || span > places || slid.Has(tap_label) ||
        taps.Has(place_label))
      continue;

    slid.Slide(b, place_label, tap_label, map.shape[tap], step);
    taps.Reverse(b, tap_label);
    map.shape[place] = places + span;
    for (Dims* list : {&map.shape, &map.dims, &map.steps, &operand.labels}) list->erase(list->begin() + tap);
  }
  const Value product = Contract(b, lhs.Windows(b), rhs.Windows(b), operand.labels, model);
  cotangents.Add(b, view.getInput(), TransposeView(b, product, map, ShapeOf(view.getInput())));
}

// The array whose two parts the op swaps, as jnp.roll does, or null.
Value RotatedBy(hlo::ConcatenateOp op) {
  auto tail = op.getInputs().front().getDefiningOp<hlo::ViewOp>(),
       head = op.getInputs().back().getDefiningOp<hlo::ViewOp>();
  if (op.getInputs().size() != 2 || !tail || !head || tail.getInput() != head.getInput() ||
      ShapeOf(head.getInput()) != ShapeOf(op))
    return {};
  const auto starts_at = [&](hlo::ViewOp part, int64_t start) {
    ViewMap own = ViewMap::Of(part), slice = ViewMap::Identity(ShapeOf(part));
    slice.offsets[op.getDim()] = start;
    own.Canonicalize(), slice.Canonicalize();
    return own == slice;
  };
  return starts_at(head, 0) && starts_at(tail, ShapeOf(head)[op.getDim()]) ? head.getInput() : Value();
}

}  // namespace

bool IsViewOfWindows(Value value) {
  auto view = value.getDefiningOp<hlo::ViewOp>();
  return view &&
         llvm::any_of(view.getDims(), [&](int64_t dim) { return dim >= 0 && llvm::count(view.getDims(), dim) > 1; });
}

void PullBack(Emitter& b, hlo::ViewOp op, Cotangents& cotangents) {
  const Value input = op.getInput();
  const ViewMap map = ViewMap::Of(op);
  const bool is_slice = !IsViewOfWindows(op) && llvm::all_of(llvm::zip(map.dims, map.steps, map.shape), [](auto each) {
    const auto [dim, step, size] = each;
    return dim >= 0 ? step == 1 : size == 1;
  });
  // A small part is added in place, or taking an array apart row by row would cost its square.
  if (is_slice && SizeOf(input) >= kMinUpdatedSize && SizeOf(input) >= kMinUpdatedParts * SizeOf(op)) {
    const auto starts =
        llvm::map_to_vector<2>(map.offsets, [&](int64_t offset) { return b.FullInt({}, b.Int(64), offset); });
    return cotangents.Set(
        input, b.Scatter(OrZeros(b, cotangents.Of(input), input), cotangents.Of(op),
                         {starts, Sequence(RankOf(input)), map.dims},
                         /*unique=*/true, [&](ValueRange pair) { return Values{b.Map(Kind::add, pair)}; })[0]);
  }
  cotangents.Add(b, input, TransposeView(b, cotangents.Of(op), map, ShapeOf(input)));
}

void PullBack(Emitter& b, hlo::PadOp op, Cotangents& cotangents) {
  const Term g(b, cotangents.Of(op));
  const ArrayRef<int64_t> shape = ShapeOf(op.getInput());
  const auto strides = llvm::map_to_vector(op.getInterior(), [](int64_t gap) { return gap + 1; });
  cotangents.Add(b, op.getInput(), b.StridedSlice(g, shape, op.getLow(), strides));
  if (!cotangents.Wants(op.getFill())) return;
  const Term is_fill(
      b, b.Pad(b.Zeros(shape, b.Int(1)), b.FullInt({}, b.Int(1), 1), ShapeOf(op), op.getLow(), op.getInterior()));
  cotangents.Add(b, op.getFill(), b.Sum(Select(is_fill, g, 0), Sequence(RankOf(op))));
}

void PullBack(Emitter& b, hlo::ConcatenateOp op, Cotangents& cotangents) {
  Values parts;
  int64_t start = 0;
  for (Value piece : op.getInputs()) {
    const int64_t size = ShapeOf(piece)[op.getDim()];
    parts.push_back(b.Slice(cotangents.Of(op), op.getDim(), std::exchange(start, start + size), size));
  }
  // Rotating back fuses with its neighbors, which adding each part in its place does not.
  if (const Value whole = RotatedBy(op); cotangents.Wants(whole))
    return cotangents.Add(b, whole, b.Concatenate({parts[1], parts[0]}, op.getDim()));
  for (auto [piece, part] : llvm::zip(op.getInputs(), parts)) cotangents.Add(b, piece, part);
}

void PullBack(Emitter& b, hlo::DotOp op, Cotangents& cotangents) {
  const Factor lhs{op.getLhs(), Dims(op.getLhsDims())}, rhs{op.getRhs(), Dims(op.getRhsDims())};
  const Factor g{cotangents.Of(op), Sequence(RankOf(op))};
  if (cotangents.Wants(lhs.value)) AddProduct(b, g, rhs, lhs, op, cotangents);
  if (cotangents.Wants(rhs.value)) AddProduct(b, lhs, g, rhs, op, cotangents);
}

void PullBackSum(Emitter& b, hlo::ReduceOp op, Cotangents& cotangents) {
  const Value input = op.getInputs()[0], g = cotangents.Of(op.getResult(0));
  if (cotangents.Wants(op.getInits()[0])) cotangents.Add(b, op.getInits()[0], b.Sum(g, Sequence(RankOf(g))));
  if (!cotangents.Wants(input)) return;
  const Dims kept = OtherDims(RankOf(input), op.getDims());
  if (!IsViewOfWindows(input)) return cotangents.Add(b, input, b.Broadcast(g, ShapeOf(input), kept));
  const auto window = llvm::map_to_vector(op.getDims(), [&](int64_t dim) { return ShapeOf(input)[dim]; });
  const Factor ones{b.Full(window, ElementTypeOf(g), 1), Dims(op.getDims())};
  AddProduct(b, {g, kept}, ones, {input, Sequence(RankOf(input))}, op, cotangents);
}

}  // namespace ferry::differentiate
