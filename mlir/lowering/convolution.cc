// Rules for convolution: a dot of the kernel with sliding windows over the padded input.

#include "mlir/lowering/contraction.h"
#include "mlir/lowering/rules.h"
#include "mlir/lowering/window.h"
#include "mlir/stablehlo/ops.h"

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

  // A group is a window that does not overlap the next.
  const Groups groups{static_cast<int64_t>(op.getFeatureGroupCount() * op.getBatchGroupCount()),
                      op.getBatchGroupCount() > 1};
  if (groups.count > 1) {
    const int64_t dim = groups.of_batch ? numbers.getInputBatchDimension() : numbers.getInputFeatureDimension();
    const int64_t size = ShapeOf(input)[dim] / groups.count;
    windows[dim] = Window{.size = size, .stride = std::max<int64_t>(size, 1), .high = size == 0 ? groups.count - 1 : 0};
  }
  const int64_t kernel_feature = numbers.getKernelOutputFeatureDimension(), features = ShapeOf(kernel)[kernel_feature];
  const bool split = groups.count > 1 && features != groups.count;
  if (split) {
    Dims shape(ShapeOf(kernel));
    shape[kernel_feature] /= groups.count;
    shape.insert(shape.begin() + kernel_feature, groups.count);
    kernel = b.Reshape(kernel, shape);
  }

  const WindowView view = SlideWindows(b, input, b.Zeros({}, ElementTypeOf(input)), windows);
  const DotLabels labels = LabelConvolution(numbers, view, rank, groups, split);
  const Value sums = b.Dot(view.value, kernel, labels.lhs, labels.rhs, labels.rank);
  const int64_t feature = numbers.getOutputFeatureDimension();
  Dims shape(ShapeOf(sums));
  if (split) shape.erase(shape.begin() + feature);
  shape[feature] = features;
  return contraction.Finish(b.Reshape(sums, shape), Dims(rank, feature));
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
