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

  int64_t summed = labels.rank;
  for (int64_t dim : Sequence(rank)) {
    const ArrayRef<int64_t> spatial = numbers.getInputSpatialDimensions();
    const int64_t index = llvm::find(spatial, dim) - spatial.begin();
    if (index == std::ssize(spatial)) continue;
    labels.lhs[view.outer_dims[dim]] = result_label(numbers.getOutputSpatialDimensions()[index]);
    labels.lhs[view.outer_dims[dim] + 1] = labels.rhs[numbers.getKernelSpatialDimensions()[index]] = summed++;
  }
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
  // the same taps, so each such phase is an ordinary convolution with a part of the kernel.
  Value ByPhases(Value kernel, Windows windows, size_t spatial = 0, int64_t phases = 1) {
    if (spatial == numbers_.getInputSpatialDimensions().size()) return Directly(kernel, windows);
    const int64_t dim = numbers_.getInputSpatialDimensions()[spatial], size = ShapeOf(input_)[dim];
    const Window whole = *windows[dim];
    const int64_t period = whole.input_dilation, outputs = CountWindows(whole, size);
    if (period == 1 || period > kMaxPhases / phases || whole.stride != 1 || whole.dilation != 1 || outputs == 0 ||
        whole.size == 0) {
      return ByPhases(kernel, windows, spatial + 1, phases);
    }

    const int64_t kernel_dim = numbers_.getKernelSpatialDimensions()[spatial], rows = llvm::divideCeil(outputs, period);
    Dims shape(ShapeOf(kernel)), starts(shape.size(), 0), strides(shape.size(), 1);
    strides[kernel_dim] = period;
    Values parts(period);
    Value part;
    for (int64_t first_tap = 0; first_tap < std::min(period, whole.size); ++first_tap) {
      const int64_t taps = llvm::divideCeil(whole.size - first_tap, period);
      const int64_t low = llvm::divideFloorSigned(whole.low - first_tap, period);
      starts[kernel_dim] = first_tap;
      shape[kernel_dim] = taps;
      windows[dim] = Window{.size = taps, .low = low, .high = rows + taps - 1 - low - size};
      part = ByPhases(b_.StridedSlice(kernel, shape, starts, strides), windows, spatial + 1, phases * period);
      parts[whole.low - first_tap - low * period] = part;
    }
    std::replace(parts.begin(), parts.end(), Value(), b_.Zeros(ShapeOf(part), ElementTypeOf(part)));

    const int64_t output_dim = numbers_.getOutputSpatialDimensions()[spatial];
    Dims merged(ShapeOf(part));
    merged[output_dim] *= period;
    return b_.Slice(b_.Reshape(b_.Stack(parts, output_dim + 1), merged), output_dim, 0, outputs);
  }

 private:
  // Each phase is a kernel to compile.
  static constexpr int64_t kMaxPhases = 16;

  Value Directly(Value kernel, Windows windows) {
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
    }

    const WindowView view = SlideWindows(b_, input_, b_.Zeros({}, ElementTypeOf(input_)), windows);
    const DotLabels labels = LabelConvolution(numbers_, view, rank, groups_, split);
    const Value sums = contraction_.Dot(view.value, kernel, labels);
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
