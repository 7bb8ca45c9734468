// A 3 by 3 convolution makes each square of m by m outputs from one of m + 2 by m + 2 inputs. Both squares and the
// filter are polynomials in two variables, so their product takes only as many multiplications as there are inputs, at
// that many points (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks").

#include "mlir/fusion/passes.h"
#include "mlir/hlo/ir/precision.h"
#include "mlir/lowering/core/entry.h"
#include "mlir/lowering/core/term.h"
#include "mlir/optimize/core/view_map.h"
#include "mlir/optimize/dead_code.h"
#include "mlir/weights/passes.h"
#include "mlir/weights/weights.h"

namespace ferry::hlo {
namespace {

using lowering::Emitter;
using lowering::Term;
using mlir::Value;

constexpr int64_t kTaps = 3;
// Besides infinity. These round less than the usual 0, 1, -1, 2, -2.
constexpr double kPointsForTwo[] = {0, 1, -1}, kPointsForFour[] = {0, 0.625, -0.625, 1.5, -1.5};
// The model's costs, in multiply-adds of a large product.
constexpr double kTransformCost = 3;    // of one in a transform, which waits for memory
constexpr double kMaxCostShare = 0.85;  // of the direct form's; a smaller gain does not repay the memory

// Each is row-major.
struct Transforms {
  explicit Transforms(llvm::ArrayRef<double> points) {
    const size_t size = points.size() + 1;
    for (size_t row = 0; row < size; ++row) {
      const bool is_infinity = row + 1 == size;
      // The polynomial that is zero at the other finite points, and its value at this one.
      std::vector<double> coefficients(size);
      coefficients[0] = 1;
      double value = 1;
      for (auto [other, point] : llvm::enumerate(points)) {
        if (other == row) continue;
        for (size_t i = size; i-- > 0;) coefficients[i] = (i > 0 ? coefficients[i - 1] : 0) - point * coefficients[i];
        if (!is_infinity) value *= points[row] - point;
      }
      llvm::append_range(input, coefficients);
      const auto append_powers = [&](size_t count, double divisor, std::vector<float>& matrix) {
        for (size_t i = 0; i < count; ++i)
          matrix.push_back(is_infinity ? i + 1 == count : std::pow(points[row], i) / divisor);
      };
      append_powers(kTaps, value, filter);
      append_powers(size - kTaps + 1, 1, output);
    }
  }

  std::vector<float> input, filter, output;  // with a row for each point
};

// A layer that slides 3 by 3 windows in steps of one.
struct Convolution {
  static std::optional<Convolution> Of(const Layer& layer) {
    auto windows = layer.data.value.getDefiningOp<ViewOp>();
    if (!windows || layer.IsDepthwise() || llvm::any_of(windows.getSteps(), [](int64_t step) { return step != 1; }))
      return {};
    const int64_t rank = RankOf(DotOp(layer.dot));
    Convolution found = {.source = windows.getInput(),
                         .map = {Dims(4, 1), Dims(4, -1), Dims(4, 1), Dims(windows.getOffsets())}};
    int64_t spatial = 1;
    for (const int64_t dim : llvm::seq(RankOf(found.source))) {
      int64_t kept = -1, summed = -1, outputs = 1, taps = 1;
      for (auto [along, label, size] : llvm::zip(windows.getDims(), layer.data.labels, ShapeOf(windows))) {
        if (along < 0 && size > 1) return {};
        if (along == dim && std::exchange(label < rank ? kept : summed, label) >= 0) return {};
        if (along == dim) (label < rank ? outputs : taps) = size;
      }
      if (kept < 0 && summed < 0) continue;
      const int64_t place = summed < 0 ? 0 : kept < 0 ? 3 : spatial++;
      if (spatial > 3 || found.map.dims[place] >= 0 || (kept >= 0 && summed >= 0 && taps != kTaps)) return {};
      found.map.dims[place] = dim;
      found.map.shape[place] = outputs + taps - 1;
      if (place < 3) found.result_labels[place] = kept;
      if (place > 0) found.filter_labels[place - 1] = summed;
    }
    found.result_labels[3] = found.filter_labels[3] = layer.feature;
    found.features = ShapeOf(DotOp(layer.dot))[layer.feature];
    return spatial == 3 ? std::optional(found) : std::nullopt;
  }

  int64_t Tiles(int64_t dim, int64_t side) const { return llvm::divideCeilSigned(map.shape[dim] - kTaps + 1, side); }
  int64_t FilterBytes(int64_t points) const { return points * points * map.shape[3] * features * sizeof(float); }

  // A side of 1 stands for the direct form.
  double Cost(int64_t side, const FusionSizes& sizes) const {
    const double tiles = map.shape[0] * Tiles(1, side) * Tiles(2, side), points = side + kTaps - 1;
    const double products = tiles * points * points * map.shape[3] * features;
    const double transforms =
        tiles * points * (points * (points + side) * map.shape[3] + side * (points + side) * features);
    return std::max<double>(products, FilterBytes(points) * sizes.products_per_weight_byte) +
           (side > 1 ? kTransformCost * transforms : 0);
  }

  Value source;
  ViewMap map;  // gives [batch, height, width, channels]
  Dims result_labels = Dims(4, -1), filter_labels = Dims(4, -1);
  int64_t features;
};

Value Matrix(Emitter& b, llvm::ArrayRef<float> elements, int64_t rows) {
  return b.Constant(mlir::DenseElementsAttr::get(
      mlir::RankedTensorType::get({rows, std::ssize(elements) / rows}, b.F32()), elements));
}

// Up to whole tiles. The convolution's own padding is mostly at hand, and only has to be longer.
Value PadInput(Emitter& b, const Convolution& convolution, llvm::ArrayRef<int64_t> shape) {
  const Value input = BuildView(b, convolution.source, convolution.map), zero = b.Zeros({}, b.F32());
  auto pad = input.getDefiningOp<PadOp>();
  return pad ? b.Pad(pad.getInput(), pad.getFill(), shape, pad.getLow(), pad.getInterior())
             : b.Pad(input, zero, shape, Dims(4, 0), Dims(4, 0));
}

void Rewrite(const Layer& layer, const Convolution& convolution, int64_t side, const Weights& weights) {
  DotOp dot = layer.dot;
  const Transforms transforms(side == 2 ? llvm::ArrayRef<double>(kPointsForTwo) : kPointsForFour);
  const int64_t points = side + kTaps - 1, batch = convolution.map.shape[0], channels = convolution.map.shape[3];
  const int64_t down = convolution.Tiles(1, side), across = convolution.Tiles(2, side),
                width = across * side + kTaps - 1;
  mlir::OpBuilder op_builder(dot);
  Emitter b(op_builder, dot.getLoc());

  const Value taps = Factor{weights.Hoist(layer.weight.value, op_builder), layer.weight.labels}.ArrangedAs(
      convolution.filter_labels, b);
  const Value to_filter = Matrix(b, transforms.filter, points);
  const Value filter = b.Dot(to_filter, b.Dot(to_filter, taps, {0, 4}, {4, 1, 2, 3}, 4), {1, 4}, {0, 4, 2, 3}, 4);
  filter.getDefiningOp()->setDiscardableAttr(kKept, op_builder.getUnitAttr());

  op_builder.setInsertionPoint(dot);
  const Value to_input = Matrix(b, transforms.input, points), to_output = Matrix(b, transforms.output, points);
  const Value padded = PadInput(b, convolution, {batch, down * side + kTaps - 1, width, channels});
  const Value rows =
      b.View(padded, {batch, down, points, width, channels}, {0, 1, 1, 2, 3}, {1, side, 1, 1, 1}, Dims(4, 0));
  const Value half = b.Dot(to_input, rows, {2, 5}, {0, 1, 5, 3, 4}, 5);
  const Value squares = b.View(half, {batch, down, across, points, points, channels}, {0, 1, 3, 2, 3, 4},
                               {1, 1, side, 1, 1, 1}, Dims(5, 0));
  const Value values = b.Dot(to_input, squares, {4, 6}, {0, 1, 2, 3, 6, 5}, 6);

  // An infinity or a NaN would spread over its square. It shows at every point, and then the direct form takes over.
  const Term at_one_point(b, b.Pick(b.Pick(values, 4, 0), 3, 0));
  const Value is_spoilt = IsNan(Term(b, b.Sum(at_one_point * 0, {0, 1, 2, 3})));
  Dims shape = {batch, down * side, across * side, convolution.features};
  auto choice = b.Create<CaseOp>(TypeOf(dot).clone(shape), b.Convert(is_spoilt, b.Int(32)), /*branchesCount=*/2);
  b.FillRegion(choice.getBranches()[0], {}, [&](mlir::ValueRange) -> lowering::Values {
    const Value products = b.Dot(values, filter, {0, 1, 2, 3, 4, 6}, {3, 4, 6, 5}, 6);
    const Value strips = b.Dot(to_output, products, {6, 2}, {0, 1, 3, 6, 4, 5}, 6);
    return {b.Reshape(b.Dot(to_output, strips, {6, 4}, {0, 1, 2, 3, 6, 5}, 6), shape)};
  });
  b.FillRegion(choice.getBranches()[1], {}, [&](mlir::ValueRange) -> lowering::Values {
    const Value windows =
        b.View(padded, {batch, shape[1], shape[2], kTaps, kTaps, channels}, {0, 1, 2, 1, 2, 3}, Dims(6, 1), Dims(4, 0));
    return {b.Dot(windows, taps, {0, 1, 2, 4, 5, 6}, {4, 5, 6, 3}, 4)};
  });
  for (const int64_t dim : {1, 2}) shape[dim] = convolution.map.shape[dim] - kTaps + 1;
  const Factor result = {b.StridedSlice(choice.getResult(0), shape, Dims(4, 0), Dims(4, 1)), convolution.result_labels};
  dot.replaceAllUsesWith(result.ArrangedAs(lowering::Sequence(RankOf(dot)), b));
}

mlir::LogicalResult UseWinograd(mlir::ModuleOp module, const Target& target) {
  const Weights weights(module);
  const FusionSizes& sizes = target.sizes;
  int64_t room = sizes.max_transformed_bytes;
  module.walk([&](DotOp dot) {
    // The test for NaN would read the padding, and so have all of it computed.
    if (dot->getParentOfType<mlir::func::FuncOp>()->hasAttr(lowering::kSizesAttribute)) return;
    const std::optional<Layer> layer = dot->hasAttr(kAllowsTf32) ? weights.AsLayer(dot) : std::nullopt;
    const std::optional<Convolution> convolution = layer ? Convolution::Of(*layer) : std::nullopt;
    if (!convolution) return;
    const int64_t side = convolution->Cost(4, sizes) < convolution->Cost(2, sizes) ? 4 : 2;
    const int64_t bytes = convolution->FilterBytes(side + kTaps - 1);
    if (bytes > room || convolution->Cost(side, sizes) > kMaxCostShare * convolution->Cost(1, sizes)) return;
    room -= bytes;
    Rewrite(*layer, *convolution, side, weights);
  });
  RemoveDeadCode(module);
  return mlir::success();
}

}  // namespace

const PassInfo kUseWinograd{"hlo-use-winograd", "Do 3 by 3 convolutions with fewer multiplications", UseWinograd};

}  // namespace ferry::hlo
