// Finds the convolution in a dot of a filter with a view of sliding windows, and says it for cuDNN, channels last.
// Grouped convolutions and gradients of filters are left to matmul.cc, or to a generated kernel.

#include "compiler/cuda/libraries/product.h"
#include "compiler/cuda/target/tuning.h"

namespace ferry::cuda {
namespace {

using hlo::Dims;
using hlo::ShapeOf;
using mlir::Value;

constexpr int64_t kNone = -1;

// How the windows move along one dimension of the input.
struct Sweep {
  int64_t dim;
  int64_t position = kNone, tap = kNone;  // the labels of the result and of the filter that do so
  int64_t stride = 1, dilation = 1;
  int64_t start = 0;  // of the first window; negative in the padding
};

struct Convolution {
  Value input;
  Sweep batch{kNone}, channel{kNone};
  llvm::SmallVector<Sweep> spatial;
  int64_t feature = kNone;
};

std::optional<llvm::SmallVector<Sweep>> SweepsOf(hlo::ViewOp view, const Product& product) {
  const auto& [windows, filter] = product.factors;
  llvm::SmallVector<Sweep> sweeps;
  for (auto [dim, offset] : llvm::enumerate(view.getOffsets()))
    sweeps.push_back({.dim = static_cast<int64_t>(dim), .start = offset});
  for (auto [label, dim, step] : llvm::zip(windows.labels, view.getDims(), view.getSteps())) {
    if (product.sizes[label] == 1) continue;
    const bool is_summed = label >= product.rank();
    if (dim < 0 || step <= 0 || (!is_summed && filter.Has(label))) return std::nullopt;
    Sweep& sweep = sweeps[dim];
    if (std::exchange(is_summed ? sweep.tap : sweep.position, label) != kNone) return std::nullopt;
    (is_summed ? sweep.dilation : sweep.stride) = step;
  }
  return sweeps;
}

std::optional<Convolution> Match(const Product& product) {
  const auto& [windows, filter] = product.factors;
  auto view = windows.value.getDefiningOp<hlo::ViewOp>();
  auto sweeps = view ? SweepsOf(view, product) : std::nullopt;
  if (!sweeps ||
      llvm::none_of(*sweeps, [](const Sweep& sweep) { return sweep.position != kNone && sweep.tap != kNone; })) {
    return std::nullopt;
  }
  Convolution found{.input = view.getInput()};
  auto pad = found.input.getDefiningOp<hlo::PadOp>();
  if (pad && PadsWithZeros(pad) && hlo::SizeOf(pad.getInput()) > 0 &&
      llvm::all_of(pad.getInterior(), [](int64_t gap) { return gap == 0; })) {
    found.input = pad.getInput();
    for (auto [sweep, low] : llvm::zip(*sweeps, pad.getLow())) sweep.start -= low;
  }
  for (const Sweep& sweep : *sweeps) {
    const int64_t size = ShapeOf(found.input)[sweep.dim];
    const auto spans = [&](int64_t label, int64_t other) {
      return sweep.start == 0 && other == kNone && (label == kNone ? 1 : product.sizes[label]) == size &&
             sweep.stride * sweep.dilation == 1;
    };
    if (size == 1 && spans(sweep.position, sweep.tap)) continue;
    if (found.batch.dim == kNone && spans(sweep.position, sweep.tap)) {
      found.batch = sweep;
    } else if (found.channel.dim == kNone && spans(sweep.tap, sweep.position)) {
      found.channel = sweep;
    } else {
      found.spatial.push_back(sweep);
    }
  }
  for (int64_t label : filter.labels) {
    if (label >= product.rank() || product.sizes[label] == 1) continue;
    if (std::exchange(found.feature, label) != kNone) return std::nullopt;
  }
  return found.spatial.size() <= 3 ? std::optional(found) : std::nullopt;
}

// The labels that exist of first, middle..., last; and the sizes of all.
struct Order {
  Order(int64_t first, llvm::ArrayRef<int64_t> middle, int64_t last, llvm::ArrayRef<int64_t> sizes) {
    for (int64_t label : llvm::concat<const int64_t>(llvm::ArrayRef(first), middle, llvm::ArrayRef(last))) {
      if (label != kNone) labels.push_back(label);
      shape.push_back(label == kNone ? 1 : sizes[label]);
    }
  }

  Dims labels, shape;
};

}  // namespace

bool RewriteAsConvolution(Product product) {
  std::optional<Convolution> found = Match(product);
  if (!found) {
    std::swap(product.factors[0], product.factors[1]);
    found = Match(product);
  }
  const hlo::MapOp narrowing = NarrowingOf(product);
  Value last = narrowing ? narrowing->getResult(0) : product.dot->getResult(0);
  const mlir::Type element = hlo::ElementTypeOf(last);
  if (!found || element != hlo::ElementTypeOf(found->input)) return false;

  Dims dims, positions, taps;
  for (const Sweep& sweep : found->spatial) {
    dims.push_back(sweep.dim);
    positions.push_back(sweep.position);
    taps.push_back(sweep.tap);
  }
  const Order filter(found->feature, taps, found->channel.tap, product.sizes);
  const Order result(found->batch.position, positions, found->feature, product.sizes);
  const auto area = [](const Order& order) {
    return llvm::product_of(llvm::ArrayRef(order.shape).drop_front().drop_back());
  };
  const bool is_filter_gradient =
      area(filter) > area(result) && hlo::SizeOf(product.factors[0].value) <= kMaxPatchElements;
  if (is_filter_gradient || result.shape.back() < kMinMatrixSide ||
      !llvm::isInt<32>(
          std::max({hlo::SizeOf(found->input), hlo::SizeOf(last), hlo::SizeOf(product.factors[1].value)}))) {
    return false;
  }

  Dims strides, low, dilations;
  mlir::OpBuilder ops(product.dot);
  hlo::Builder builder(ops, product.dot.getLoc());
  Value input = found->input;
  for (auto [i, sweep] : llvm::enumerate(found->spatial)) {
    // What no window reaches is cut off. cuDNN has no use for a window that lies wholly in the padding.
    const int64_t reach = (filter.shape[i + 1] - 1) * sweep.dilation + 1, size = ShapeOf(input)[sweep.dim];
    const int64_t first = std::max<int64_t>(sweep.start, 0),
                  final_start = sweep.start + (result.shape[i + 1] - 1) * sweep.stride;
    if (sweep.start + reach <= 0 || final_start >= size) return false;
    const int64_t end = final_start + reach + sweep.stride > size ? size : final_start + reach;
    input = builder.Slice(input, sweep.dim, first, end - first);
    strides.push_back(sweep.stride);
    low.push_back(first - sweep.start);
    dilations.push_back(sweep.dilation);
  }
  const Order image(found->batch.dim, dims, found->channel.dim, ShapeOf(input));
  input = Arrange(builder, {input, llvm::to_vector<6>(llvm::seq(hlo::RankOf(input)))}, image.labels, image.shape);
  const Value weights = Arrange(builder, product.factors[1], filter.labels, filter.shape);
  const Value sums = builder.Create<hlo::ConvolutionOp>(mlir::RankedTensorType::get(result.shape, element), input,
                                                        weights, strides, low, dilations, product.allows_tf32());
  last.replaceAllUsesWith(Restore(builder, sums, product, result.labels));
  return true;
}

}  // namespace ferry::cuda
