// Rules for reductions, windows and products, and for the ops that work on each matrix of a batch.

#include <mlir/IR/TypeUtilities.h>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/core/quantization.h"
#include "mlir/lowering/core/window.h"
#include "mlir/lowering/sizes/sized_op.h"

namespace ferry::lowering {
namespace {

SizedResults Reduce(SizedOp& s) {
  const ArrayRef<int64_t> dims = mlir::cast<stablehlo::ReduceOp>(s.op).getDimensions();
  const size_t count = s.op->getNumResults();
  s.MatchAll(s.operands);
  for (size_t i = 0; i < count; ++i) s.operands[i].value = s.Fill(s.operands[i], dims, s.operands[count + i].value);
  return s.Give(Without(s.operands[0].extents, dims));
}

// How a window moves along a dimension, as in window.h.
struct SizedWindow {
  Size size, low, high;
  int64_t stride, dilation, input_dilation;
};

// Prepares `array` for windows along `dim`, and returns how many there are. Padding that changes is added now, and
// becomes zero in `window`.
Size Slide(SizedOp& s, Padded& array, int64_t dim, Value fill, SizedWindow& window) {
  s.Compact(array, dim);
  const Size size = array.extents[dim].total();
  const Size dilated = size + s.sizes.Apply(Kind::max, {size - 1, 0}) * (window.input_dilation - 1);
  const Size spare = window.low + dilated + window.high - (window.size - 1) * window.dilation - 1;
  if (window.size.constant() && !(window.low.constant() && window.high.constant())) {
    array = s.Pad(array, dim, fill, std::exchange(window.low, 0), std::exchange(window.high, 0),
                  std::exchange(window.input_dilation, 1) - 1);
  } else if (!window.size.constant() || s.sizes.BoundOf(window.high) > 0) {
    array.value = s.Fill(array, dim, fill);
  }
  return s.sizes.Apply(Kind::div, {s.sizes.Apply(Kind::max, {spare + window.stride, 0}), window.stride});
}

// A window whose size changes must be that of a cumulative sum, which means the same at the bound.
bool IsAsAtBound(const SizedWindow& window, const Size& size) {
  return window.size.constant() ||
         (window.size == size && window.low + window.high == size - 1 && (window.low == 0 || window.high == 0) &&
          window.stride == 1 && window.dilation == 1 && window.input_dilation == 1);
}

FailureOr<Extents> SlideAll(SizedOp& s, llvm::MutableArrayRef<SizedWindow> windows) {
  const size_t count = s.op->getNumResults();
  s.MatchAll(llvm::MutableArrayRef(s.operands).take_front(count));
  Extents extents = s.operands[0].extents;
  for (auto [dim, window] : llvm::enumerate(windows)) {
    if (window.size == 1 && window.low == 0 && window.high == 0 && window.stride == 1 && window.input_dilation == 1)
      continue;
    if (!IsAsAtBound(window, extents[dim].total())) return s.Refuse();
    const SizedWindow given = window;
    for (size_t i = 0; i < count; ++i)
      extents[dim] = Slide(s, s.operands[i], dim, s.operands[count + i].value, window = given);
  }
  return extents;
}

SizedResults ReduceWindow(SizedOp& s) {
  auto op = mlir::cast<stablehlo::ReduceWindowOp>(s.op);
  const WindowAttributes attributes{OrEmpty(op.getWindowStrides()), OrEmpty(op.getWindowDilations()),
                                    OrEmpty(op.getBaseDilations()), OrEmpty(op.getPadding())};
  std::vector<SizedWindow> windows;
  for (auto [dim, size] : llvm::enumerate(op.getWindowDimensions())) {
    const Window fixed = attributes.At(dim, size);
    windows.push_back({size, fixed.low, fixed.high, fixed.stride, fixed.dilation, fixed.input_dilation});
  }
  const FailureOr<Extents> extents = SlideAll(s, windows);
  return mlir::failed(extents) ? SizedResults(mlir::failure()) : s.Give(*extents);
}

// After the arrays and their initial values come sizes, strides, base dilations, window dilations and padding.
SizedResults DynamicReduceWindow(SizedOp& s) {
  const int first = 2 * s.op->getNumResults();
  if (first == 0 || std::ssize(s.operands) < first + 5) return s.Refuse();
  const int64_t rank = RankOf(s.operands[0].value);
  std::vector<std::vector<Size>> lists;
  for (const int number : llvm::seq(5)) {
    const Value list = s.operands[first + number].value;
    if (!ElementTypeOf(list).isInteger() || SizeOf(list) != rank * (number == 4 ? 2 : 1)) return s.Refuse();
    lists.push_back(s.List(first + number));
    if (number % 4 != 0 && llvm::any_of(lists.back(), [](const Size& step) { return step.constant().value_or(0) < 1; }))
      return s.Refuse();
  }
  std::vector<SizedWindow> windows;
  for (const int64_t dim : llvm::seq(rank)) {
    windows.push_back({lists[0][dim], lists[4][2 * dim], lists[4][2 * dim + 1], *lists[1][dim].constant(),
                       *lists[3][dim].constant(), *lists[2][dim].constant()});
  }
  const FailureOr<Extents> extents = SlideAll(s, windows);
  if (mlir::failed(extents)) return mlir::failure();
  Dims sizes, input_dilations, padding;
  for (const SizedWindow& window : windows) {
    sizes.push_back(s.sizes.BoundOf(window.size));
    input_dilations.push_back(window.input_dilation);
    for (const Size& side : {window.low, window.high})
      padding.push_back(side.constant().value_or(s.sizes.BoundOf(side)));
  }
  s.SetList(first, sizes);
  s.SetList(first + 2, input_dilations);
  s.SetList(first + 4, padding);
  return s.Give(*extents);
}

bool HasQuantizedFactor(SizedOp& s) {
  return llvm::any_of(s.op->getOperands(),
                      [](Value operand) { return IsQuantized(mlir::getElementTypeOrSelf(operand)); });
}

// Both factors get zeros, since the other's padding may hold a NaN.
LogicalResult MaskSums(SizedOp& s, ArrayRef<int64_t> lhs_dims, ArrayRef<int64_t> rhs_dims) {
  Padded &lhs = s.operands[0], &rhs = s.operands[1];
  for (auto [left, right] : llvm::zip(lhs_dims, rhs_dims)) {
    s.Match({{&lhs, left}, {&rhs, right}});
    if (!lhs.extents[left].is_static() && HasQuantizedFactor(s)) return s.Refuse();
  }
  lhs.value = s.Fill(lhs, lhs_dims, s.b.Index(0));
  rhs.value = s.Fill(rhs, rhs_dims, s.b.Index(0));
  return mlir::success();
}

SizedResults Product(SizedOp& s, ArrayRef<int64_t> lhs_batch, ArrayRef<int64_t> rhs_batch, ArrayRef<int64_t> lhs_summed,
                     ArrayRef<int64_t> rhs_summed) {
  if (s.operands.size() > 2) return s.Refuse();
  Padded &lhs = s.operands[0], &rhs = s.operands[1];
  Extents extents;
  for (auto [left, right] : llvm::zip(lhs_batch, rhs_batch)) {
    s.Match({{&lhs, left}, {&rhs, right}});
    extents.push_back(lhs.extents[left]);
  }
  if (mlir::failed(MaskSums(s, lhs_summed, rhs_summed))) return mlir::failure();
  llvm::append_range(extents, Without(lhs.extents, lhs_batch, lhs_summed));
  llvm::append_range(extents, Without(rhs.extents, rhs_batch, rhs_summed));
  return s.Give(extents);
}

SizedResults DotGeneral(SizedOp& s) {
  const auto numbers = mlir::cast<stablehlo::DotGeneralOp>(s.op).getDotDimensionNumbers();
  return Product(s, numbers.getLhsBatchingDimensions(), numbers.getRhsBatchingDimensions(),
                 numbers.getLhsContractingDimensions(), numbers.getRhsContractingDimensions());
}

SizedResults Dot(SizedOp& s) { return Product(s, {}, {}, RankOf(s.operands[0].value) - 1, 0); }

template <typename Op>
SizedResults Convolution(SizedOp& s) {
  auto op = mlir::cast<Op>(s.op);
  const auto numbers = op.getDimensionNumbers();
  Padded &input = s.operands[0], &kernel = s.operands[1];
  const WindowAttributes attributes{OrEmpty(op.getWindowStrides()), OrEmpty(op.getRhsDilation()),
                                    OrEmpty(op.getLhsDilation())};
  std::vector<Size> padding(2 * numbers.getInputSpatialDimensions().size());
  if constexpr (std::is_same_v<Op, stablehlo::DynamicConvOp>) {
    padding = s.List(2);
  } else {
    llvm::copy(OrEmpty(op.getPadding()), padding.begin());
  }
  const Extent batch = input.extents[numbers.getInputBatchDimension()];
  if (!llvm::all_of(kernel.extents, std::mem_fn(&Extent::is_static)) ||
      !input.extents[numbers.getInputFeatureDimension()].is_static() || op.getBatchGroupCount() > 1) {
    return s.Refuse();
  }
  Extents extents(input.extents.size(), batch);
  extents[numbers.getOutputFeatureDimension()] = kernel.extents[numbers.getKernelOutputFeatureDimension()];
  Dims input_dilations, fixed_padding;
  for (auto [index, dim, kernel_dim, result_dim] :
       llvm::enumerate(numbers.getInputSpatialDimensions(), numbers.getKernelSpatialDimensions(),
                       numbers.getOutputSpatialDimensions())) {
    if (!input.extents[dim].is_static() && HasQuantizedFactor(s)) return s.Refuse();
    const Window fixed = attributes.At(index, ShapeOf(kernel.value)[kernel_dim]);
    SizedWindow window = {fixed.size,   padding[2 * index], padding[2 * index + 1],
                          fixed.stride, fixed.dilation,     fixed.input_dilation};
    // All of the padding is cleared, as a faster form of the convolution reads more than each window.
    extents[result_dim] = Slide(s, input, dim, s.b.Zeros({}, ElementTypeOf(input.value)), window);
    input.value = s.Fill(input, dim, s.b.Index(0));
    input_dilations.push_back(window.input_dilation);
    fixed_padding.append({*window.low.constant(), *window.high.constant()});
  }
  if (s.operands.size() > 2) s.SetList(2, fixed_padding);
  return s.Give(extents, [&](mlir::OperationState& state) {
    state.attributes.set("lhs_dilation", s.b.op_builder().getDenseI64ArrayAttr(input_dilations));
  });
}

// Only the dimensions of the batch may change. Its padding gets zeros, on which every routine ends.
SizedResults EachOfBatch(SizedOp& s) {
  auto fft = mlir::dyn_cast<stablehlo::FftOp>(s.op);
  const int64_t batch = RankOf(s.operands[0].value) - (fft ? std::ssize(fft.getFftLength()) : 2);
  const llvm::MutableArrayRef<Padded> arrays = s.Arrays();
  for (const Padded& array : arrays) {
    if (batch < 0 || RankOf(array.value) < batch ||
        !llvm::all_of(llvm::drop_begin(array.extents, batch), std::mem_fn(&Extent::is_static)))
      return s.Refuse();
  }
  for (const int64_t dim : llvm::seq(batch))
    s.Match(llvm::map_to_vector(arrays, [&](Padded& array) { return std::pair(&array, dim); }));
  for (Padded& array : arrays) array.value = s.Fill(array, Sequence(batch), s.b.Index(0));
  return s.GiveLeading(ArrayRef(s.operands[0].extents).take_front(batch));
}

}  // namespace

void AddSizedReductionRules(SizedRules& rules) {
  rules.insert({{"stablehlo.reduce", Reduce},
                {"stablehlo.reduce_window", ReduceWindow},
                {"stablehlo.dynamic_reduce_window", DynamicReduceWindow},
                {"stablehlo.dot_general", DotGeneral},
                {"stablehlo.dot", Dot},
                {"stablehlo.convolution", Convolution<stablehlo::ConvolutionOp>},
                {"stablehlo.dynamic_conv", Convolution<stablehlo::DynamicConvOp>},
                {"stablehlo.fft", EachOfBatch},
                {"stablehlo.cholesky", EachOfBatch},
                {"stablehlo.triangular_solve", EachOfBatch},
                {"lapack", EachOfBatch}});
}

}  // namespace ferry::lowering
