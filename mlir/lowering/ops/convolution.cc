// Rules for convolution: a dot of the kernel with sliding windows over the padded input.

#include <algorithm>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/core/window.h"
#include "mlir/lowering/ops/contraction.h"
#include "mlir/lowering/ops/rules.h"

namespace ferry::lowering {
namespace {

using Numbers = stablehlo::ConvDimensionNumbersAttr;

// Groups split the input's features or its batch, and the kernel's output features.
struct Groups {
  int64_t count;
  bool of_batch;
};

// Whether the input's features lie before its rows, and are summed before them too. That is so for the gradient of a
// kernel, whose windows are whole images. A short window would make a poor innermost loop.
bool SumsInOrderOfMemory(Numbers numbers, const WindowView& view) {
  constexpr int64_t kMinInnermostWindow = 7;
  const ArrayRef<int64_t> spatial = numbers.getInputSpatialDimensions();
  if (spatial.empty()) return false;
  const int64_t last = *llvm::max_element(spatial);
  return numbers.getInputFeatureDimension() < last &&
         ShapeOf(view.value)[view.outer_dims[last] + 1] >= kMinInnermostWindow;
}

// Labels the dimensions of a dot whose result is the convolution's, with the features split into groups if `split`.
DotLabels LabelConvolution(Numbers numbers, const WindowView& view, int64_t rank, Groups groups, bool split) {
  const int64_t feature = numbers.getOutputFeatureDimension(),
                kernel_feature = numbers.getKernelOutputFeatureDimension();
  DotLabels labels{Dims(RankOf(view.value)), Dims(rank), rank + split};
  const auto result_label = [&](int64_t dim) { return dim + (split && dim > feature); };
  // The label of a dimension of the input; if it is split into groups, that of the place inside a group.
  const auto label_of = [&](int64_t dim, bool grouped) -> int64_t& {
    if (grouped) labels.lhs[view.outer_dims[dim]] = feature;
    return labels.lhs[view.outer_dims[dim] + grouped];
  };

  const ArrayRef<int64_t> spatial = numbers.getInputSpatialDimensions();
  const bool features_first = SumsInOrderOfMemory(numbers, view);
  int64_t summed = labels.rank + features_first;
  for (int64_t dim : Sequence(rank)) {
    const int64_t index = llvm::find(spatial, dim) - spatial.begin();
    if (index == std::ssize(spatial)) continue;
    labels.lhs[view.outer_dims[dim]] = result_label(numbers.getOutputSpatialDimensions()[index]);
    labels.lhs[view.outer_dims[dim] + 1] = labels.rhs[numbers.getKernelSpatialDimensions()[index]] = summed++;
  }
  if (features_first) summed = labels.rank;
  label_of(numbers.getInputFeatureDimension(), groups.count > 1 && !groups.of_batch) = summed;
  labels.rhs[numbers.getKernelInputFeatureDimension()] = summed;
  label_of(numbers.getInputBatchDimension(), groups.of_batch) = result_label(numbers.getOutputBatchDimension());
  labels.rhs[kernel_feature] = feature;
  if (split) labels.rhs.insert(labels.rhs.begin() + kernel_feature + 1, feature + 1);
  return labels;
}

// Sums the products of a kernel with windows of one input.
class Convolver {
 public:
  Convolver(Emitter& b, const Contraction& contraction, Numbers numbers, Groups groups, Value input)
      : b_(b), contraction_(contraction), numbers_(numbers), groups_(groups), input_(input) {}

  // A dilated input is mostly zeros. Outputs whose positions are equal modulo the dilation meet the other elements at
  // the same taps, so each such phase is an ordinary convolution with a part of the kernel. Phases with equally many
  // taps are done at once, as further features, and there are at most two such sets.
  Value ByPhases(Value kernel, Windows windows, size_t spatial = 0) {
    if (spatial == numbers_.getInputSpatialDimensions().size()) return Directly(kernel, windows);
    const int64_t dim = numbers_.getInputSpatialDimensions()[spatial], size = ShapeOf(input_)[dim];
    const Window whole = *windows[dim];
    const int64_t period = whole.input_dilation, outputs = CountWindows(whole, size);
    if (period == 1 || whole.stride != 1 || whole.dilation != 1 || outputs == 0 || SizeOf(kernel) == 0)
      return ByPhases(kernel, windows, spatial + 1);

    // The output at `period * row + phase + shift` reads the input from `row` on, and the taps from `period - 1 -
    // phase` on.
    const int64_t shift = whole.low - period + 1, first_row = llvm::divideFloorSigned(-shift, period);
    const int64_t rows = llvm::divideFloorSigned(outputs - 1 - shift, period) - first_row + 1;
    const int64_t output_dim = numbers_.getOutputSpatialDimensions()[spatial], longer = whole.size % period;
    const auto convolve = [&](int64_t first_tap, int64_t phases, int64_t taps) {
      windows[dim] = Window{.size = taps, .low = -first_row, .high = rows + taps - 1 + first_row - size};
      const Value part =
          PhasesAsFeatures(kernel, numbers_.getKernelSpatialDimensions()[spatial], period, first_tap, phases, taps);
      return FeaturesAsPhases(ByPhases(part, windows, spatial + 1), phases, output_dim);
    };
    Values parts;
    if (whole.size >= period) parts.push_back(convolve(longer, period - longer, whole.size / period));
    if (longer > 0) parts.push_back(convolve(0, longer, whole.size / period + 1));
    Dims shape(ShapeOf(parts[0]));
    shape[output_dim + 1] = period - longer;
    if (whole.size < period) parts.insert(parts.begin(), b_.Zeros(shape, ElementTypeOf(parts[0])));
    shape[output_dim] *= period;
    shape.erase(shape.begin() + output_dim + 1);
    return b_.Slice(b_.Reshape(b_.Concatenate(parts, output_dim + 1), shape), output_dim, -shift - period * first_row,
                    outputs);
  }

 private:
  // A group's features must stay together. Without groups, those of a phase do, as they will in the result.
  bool PhasesAreMinor() const { return groups_.count > 1; }

  // The kernels of `phases` phases, whose first taps go down to `first_tap`, side by side.
  Value PhasesAsFeatures(Value kernel, int64_t dim, int64_t period, int64_t first_tap, int64_t phases, int64_t taps) {
    const int64_t feature = numbers_.getKernelOutputFeatureDimension(), place = feature + PhasesAreMinor();
    Dims shape(ShapeOf(kernel)), dims = Sequence(RankOf(kernel)), steps(shape.size(), 1), offsets(shape.size(), 0);
    shape[dim] = taps;
    steps[dim] = period;
    offsets[dim] = first_tap + phases - 1;
    Dims merged = shape;
    merged[feature] *= phases;
    shape.insert(shape.begin() + place, phases);
    dims.insert(dims.begin() + place, dim);
    steps.insert(steps.begin() + place, -1);
    return b_.Reshape(b_.View(kernel, shape, dims, steps, offsets), merged);
  }

  // The converse, for the sums. The phases become a dimension after `dim`.
  Value FeaturesAsPhases(Value sums, int64_t phases, int64_t dim) {
    const int64_t feature = numbers_.getOutputFeatureDimension(), place = feature + PhasesAreMinor();
    Dims shape(ShapeOf(sums));
    shape[feature] /= phases;
    shape.insert(shape.begin() + place, phases);
    return b_.MoveDim(b_.Reshape(sums, shape), place, dim + 1);
  }

  // A kernel that is large beside its input has taps that only ever meet padding.
  Value WithoutIdleTaps(Value kernel, Windows& windows) {
    for (auto [dim, kernel_dim] :
         llvm::zip(numbers_.getInputSpatialDimensions(), numbers_.getKernelSpatialDimensions())) {
      Window& window = *windows[dim];
      const int64_t size = ShapeOf(input_)[dim], travel = (CountWindows(window, size) - 1) * window.stride;
      const int64_t first = std::max<int64_t>(llvm::divideCeilSigned(window.low - travel, window.dilation), 0);
      const int64_t last = std::min(
          llvm::divideFloorSigned(window.low + (size - 1) * window.input_dilation, window.dilation), window.size - 1);
      if (size == 0 || travel < 0 || first > last) continue;
      window.low -= first * window.dilation;
      window.high -= (window.size - 1 - last) * window.dilation;
      window.size = last - first + 1;
      kernel = b_.Slice(kernel, kernel_dim, first, window.size);
    }
    return kernel;
  }

  // Where the kernel is far longer than the input, as in the gradient of a kernel's gradient, most taps meet padding.
  // The input then slides over the kernel, unless the kernel's own padding would turn an infinity into NaN.
  Value Directly(Value kernel, Windows windows) {
    constexpr int64_t kMinSaving = 4;
    kernel = WithoutIdleTaps(kernel, windows);
    Dims turned;
    double saving = 1;
    for (auto [spatial, dim] : llvm::enumerate(numbers_.getInputSpatialDimensions())) {
      const int64_t size = ShapeOf(input_)[dim];
      if (size == 0 || windows[dim]->size < 2 * size || CountWindows(*windows[dim], size) == 0) continue;
      turned.push_back(static_cast<int64_t>(spatial));
      saving *= static_cast<double>(windows[dim]->size) / static_cast<double>(size);
    }
    if (saving < kMinSaving || SizeOf(input_) == 0 || SizeOf(kernel) == 0) return Multiply(kernel, windows, {});
    if (ElementTypeOf(input_).isInteger()) return Multiply(kernel, windows, turned);

    const Term faults(b_, b_.Sum((~IsFinite({b_, input_})).To(b_.Int(64)), Sequence(RankOf(input_))));
    const Value index = (faults != 0).To(b_.Int(32));
    mlir::Region branches[2];
    b_.FillRegion(branches[0], {}, [&](ValueRange) { return Values{Multiply(kernel, windows, turned)}; });
    b_.FillRegion(branches[1], {}, [&](ValueRange) { return Values{Multiply(kernel, windows, {})}; });
    auto choice = b_.Create<hlo::CaseOp>(branches[0].front().back().getOperandTypes(), index, 2);
    for (auto [region, branch] : llvm::zip(choice.getBranches(), branches)) region.takeBody(branch);
    return choice.getResult(0);
  }

  // Along the spatial dimensions that are `turned`, the windows are the kernel's.
  Value Multiply(Value kernel, Windows windows, ArrayRef<int64_t> turned) {
    Value input = input_;
    Windows of_kernel(RankOf(kernel));
    for (int64_t spatial : turned) {
      const int64_t dim = numbers_.getInputSpatialDimensions()[spatial], size = ShapeOf(input)[dim];
      const int64_t kernel_dim = numbers_.getKernelSpatialDimensions()[spatial];
      const Window own = *std::exchange(windows[dim], Window{.size = size});
      const int64_t more = (size - 1) * own.input_dilation - (own.size - 1) * own.dilation;
      of_kernel[kernel_dim] = Window{.size = size,
                                     .stride = own.stride,
                                     .dilation = own.input_dilation,
                                     .input_dilation = own.dilation,
                                     .low = own.low + more,
                                     .high = own.high + more};
      input = b_.Reverse(input, dim);
      kernel = b_.Reverse(kernel, kernel_dim);
    }
    const int64_t rank = RankOf(input_);
    // A group is a window that does not overlap the next.
    if (groups_.count > 1) {
      const int64_t dim = groups_.of_batch ? numbers_.getInputBatchDimension() : numbers_.getInputFeatureDimension();
      const int64_t size = ShapeOf(input_)[dim] / groups_.count;
      windows[dim] =
          Window{.size = size, .stride = std::max<int64_t>(size, 1), .high = size == 0 ? groups_.count - 1 : 0};
    }
    const int64_t kernel_feature = numbers_.getKernelOutputFeatureDimension(),
                  features = ShapeOf(kernel)[kernel_feature];
    const bool split = groups_.count > 1 && features != groups_.count;
    if (split) {
      Dims shape(ShapeOf(kernel));
      shape[kernel_feature] /= groups_.count;
      shape.insert(shape.begin() + kernel_feature, groups_.count);
      kernel = b_.Reshape(kernel, shape);
      of_kernel.insert(of_kernel.begin() + kernel_feature, std::nullopt);
    }

    const Value zero = b_.Zeros({}, ElementTypeOf(input));
    WindowView view = SlideWindows(b_, input, zero, windows);
    DotLabels labels = LabelConvolution(numbers_, view, rank, groups_, split);
    // The input has one window along such a dimension, whose label goes to the kernel's many.
    for (int64_t dim = std::ssize(of_kernel); dim-- > 0;) {
      if (!of_kernel[dim]) continue;
      const int64_t outer = llvm::find(labels.lhs, labels.rhs[dim]) - labels.lhs.begin() - 1;
      labels.rhs.insert(labels.rhs.begin() + dim, labels.lhs[outer]);
      labels.lhs.erase(labels.lhs.begin() + outer);
      view.value = b_.Pick(view.value, outer, 0);
    }
    const Value sums = contraction_.Dot(view.value, SlideWindows(b_, kernel, zero, of_kernel).value, labels);
    const int64_t feature = numbers_.getOutputFeatureDimension();
    Dims shape(ShapeOf(sums));
    if (split) shape.erase(shape.begin() + feature);
    shape[feature] = features;
    return b_.Reshape(sums, shape);
  }

  Emitter& b_;
  const Contraction& contraction_;
  Numbers numbers_;
  Groups groups_;
  Value input_;
};

template <typename Op>
Value Convolve(Legalizer& b, Op op, const Dims& padding) {
  const Numbers numbers = op.getDimensionNumbers();
  const Contraction contraction(b, op);
  const Value input = contraction.lhs();
  Value kernel = contraction.rhs();
  const int64_t rank = RankOf(input);

  const WindowAttributes attributes{OrEmpty(op.getWindowStrides()), OrEmpty(op.getRhsDilation()),
                                    OrEmpty(op.getLhsDilation()), padding};
  const ArrayRef<bool> reversal = op.getWindowReversal().value_or(ArrayRef<bool>());
  Windows windows(rank);
  Dims reversed;
  for (auto [index, dim, kernel_dim] :
       llvm::enumerate(numbers.getInputSpatialDimensions(), numbers.getKernelSpatialDimensions())) {
    windows[dim] = attributes.At(index, ShapeOf(kernel)[kernel_dim]);
    if (!reversal.empty() && reversal[index]) reversed.push_back(kernel_dim);
  }
  kernel = b.Reverse(kernel, reversed);

  const Groups groups{static_cast<int64_t>(op.getFeatureGroupCount() * op.getBatchGroupCount()),
                      op.getBatchGroupCount() > 1};
  const Value sums = Convolver(b, contraction, numbers, groups, input).ByPhases(kernel, windows);
  return contraction.Finish(sums, Dims(rank, numbers.getOutputFeatureDimension()));
}

Value LowerConvolution(Legalizer& b, stablehlo::ConvolutionOp op) { return Convolve(b, op, OrEmpty(op.getPadding())); }

Lowered LowerDynamicConv(Legalizer& b, stablehlo::DynamicConvOp op) {
  const FailureOr<Dims> padding = b.GetKnown(op.getPadding());
  if (mlir::failed(padding)) return mlir::failure();
  return Values{Convolve(b, op, *padding)};
}

}  // namespace

void AddConvolutionRules(RuleTable& rules) {
  rules.Add(LowerConvolution);
  rules.Add(LowerDynamicConv);
}

}  // namespace ferry::lowering
