// The verifiers of products, convolutions, transforms and normalizations.

#include "mlir/dialects/stablehlo/checker.h"
#include "mlir/dialects/stablehlo/compressed_factors.h"
#include "mlir/dialects/stablehlo/ops.h"

namespace ferry::stablehlo {
namespace {

using mlir::LogicalResult;
using mlir::Value;
using mlir::quant::QuantizedType;

int64_t DivideSize(int64_t size, int64_t divisor) { return size == kDynamic ? kDynamic : size / divisor; }

LogicalResult VerifyBatchNorm(mlir::Operation* op, int64_t feature_index, mlir::ValueRange like_operand,
                              mlir::ValueRange per_feature) {
  Checker check(op);
  const Value operand = op->getOperand(0);
  check.Dimensions("C1", "feature_index", feature_index, RankOf(operand));
  if (check.failed()) return check.result();
  check.SameBaselines("C2", op->getOperands());
  for (const Value result : op->getResults()) check.SameBaselines("C2", {operand, result});
  for (const Value value : like_operand) check.SameShapes("C3, C7", {operand, value});
  for (const Value value : per_feature) check.ShapeIs("C3 to C6", "vectors", value, ShapeOf(operand)[feature_index]);
  check.SameShapes("C3 to C6", per_feature);
  return check.result();
}

void CheckPrecisions(Checker& check, Checker::Constraint constraint, mlir::ArrayAttr precisions) {
  check.That(!precisions || precisions.size() <= 2, constraint, "needs one precision for each operand");
}

// dot_general and convolution have the same constraints on quantized types under different numbers.
struct QuantizedConstraints {
  Checker::Constraint which, storage, expressed, granularity, hybrid;
};

void CheckQuantizedProduct(Checker& check, mlir::Operation* op, const QuantizedConstraints& constraints) {
  auto lhs = mlir::dyn_cast<QuantizedType>(ElementOf(op->getOperand(0)));
  auto rhs = mlir::dyn_cast<QuantizedType>(ElementOf(op->getOperand(1)));
  auto result = mlir::dyn_cast<QuantizedType>(ElementOf(op->getResult(0)));
  if (!lhs && !rhs && !result) return;
  check.That(rhs && !lhs == !result, constraints.which, "needs either rhs alone, or lhs, rhs and result, quantized");
  if (check.failed()) return;
  if (!lhs) {
    check.SameElements(constraints.hybrid, {op->getOperand(0), op->getResult(0)});
    check.That(ElementOf(op->getOperand(0)) == rhs.getExpressedType(), constraints.hybrid,
               "multiplies {} by a type that expresses {}", {ElementOf(op->getOperand(0)), rhs.getExpressedType()});
    return;
  }
  check.That(lhs.getStorageType() == rhs.getStorageType(), constraints.storage,
             "needs one storage type for its operands, but has {} and {}", {lhs, rhs});
  check.That(lhs.getExpressedType() == rhs.getExpressedType() && lhs.getExpressedType() == result.getExpressedType(),
             constraints.expressed, "needs one expressed type for its operands and result");
  check.That(mlir::isa<PerAxisType>(rhs) || !mlir::isa<PerAxisType>(result), constraints.granularity,
             "has a result that is quantized per axis, but an rhs that is not");
}

void CheckQuantizedAxis(Checker& check, Checker::Constraint constraint, Value value, int64_t axis) {
  auto type = mlir::dyn_cast<PerAxisType>(ElementOf(value));
  check.That(!type || type.getQuantizedDimension() == axis, constraint, "needs {} to be quantized along dimension {}",
             {value.getType(), axis});
}

void CheckLayout(Checker& check, Checker::Constraint count, Checker::Constraint permutation, llvm::StringRef name,
                 DimList lettered, DimList spatial, int64_t rank) {
  check.That(std::ssize(spatial) == rank - 2, count, "has {} spatial dimensions in {}, but operands of rank {}",
             {spatial.size(), name, rank});
  check.Dimensions(permutation, name, Concat(lettered, spatial), rank);
  check.Unique(permutation, name, Concat(lettered, spatial));
}

// The attributes that convolution and dynamic_conv share.
struct Convolution {
  ConvDimensionNumbersAttr dims;
  int64_t feature_groups, batch_groups;
  Window window;
  std::optional<llvm::ArrayRef<bool>> reversal;
  mlir::ArrayAttr precisions;
};

Convolution Describe(auto op, mlir::DenseIntElementsAttr padding) {
  return {op.getDimensionNumbers(),
          op.getFeatureGroupCountAttr().getInt(),
          op.getBatchGroupCountAttr().getInt(),
          {{},
           {"window_strides", op.getWindowStrides(), "C2", "C3"},
           {"lhs_dilation", op.getLhsDilation(), "C5", "C6"},
           {"rhs_dilation", op.getRhsDilation(), "C7", "C8"},
           padding,
           "C4"},
          op.getWindowReversal(),
          op.getPrecisionConfigAttr()};
}

LogicalResult VerifyConvolution(mlir::Operation* op, Convolution convolution, bool knows_padding) {
  auto& [dims, feature_groups, batch_groups, window, reversal, precisions] = convolution;
  Checker check(op);
  const DimList lhs = ShapeOf(op->getOperand(0));
  const DimList rhs = ShapeOf(op->getOperand(1));
  const int64_t rank = std::ssize(lhs);
  check.That(lhs.size() == rhs.size(), "C1", "has operands of ranks {} and {}", {lhs.size(), rhs.size()});
  CheckLayout(check, "C12", "C13", "its input's layout",
              {dims.getInputBatchDimension(), dims.getInputFeatureDimension()}, dims.getInputSpatialDimensions(), rank);
  CheckLayout(check, "C17", "C18", "its kernel's layout",
              {dims.getKernelInputFeatureDimension(), dims.getKernelOutputFeatureDimension()},
              dims.getKernelSpatialDimensions(), rank);
  CheckLayout(check, "C19", "C20", "its output's layout",
              {dims.getOutputBatchDimension(), dims.getOutputFeatureDimension()}, dims.getOutputSpatialDimensions(),
              rank);
  check.That(!reversal || reversal->empty() || std::ssize(*reversal) == rank - 2, "C9",
             "needs window_reversal of length {}", {rank - 2});
  check.Positive("C21, C22", "group counts", {feature_groups, batch_groups});
  check.That(feature_groups == 1 || batch_groups == 1, "C23", "cannot group both features and the batch");
  CheckPrecisions(check, "C24", precisions);
  if (check.failed()) return check.result();

  auto check_groups = [&](Checker::Constraint constraint, llvm::StringRef what, int64_t size, int64_t groups) {
    check.That(size == kDynamic || size % groups == 0, constraint, "cannot split {} {} into {} groups",
               {size, what, groups});
  };
  const int64_t batch = lhs[dims.getInputBatchDimension()];
  const int64_t input_features = lhs[dims.getInputFeatureDimension()];
  const int64_t output_features = rhs[dims.getKernelOutputFeatureDimension()];
  check_groups("C10", "examples", batch, batch_groups);
  check_groups("C11", "input features", input_features, feature_groups);
  check.That(MayEqual(rhs[dims.getKernelInputFeatureDimension()], DivideSize(input_features, feature_groups)), "C14",
             "has {} input features in each group, but a kernel for {}",
             {DivideSize(input_features, feature_groups), rhs[dims.getKernelInputFeatureDimension()]});
  check_groups("C15", "output features", output_features, batch_groups);
  check_groups("C16", "output features", output_features, feature_groups);

  window.sizes = Pick(rhs, dims.getKernelSpatialDimensions());
  const Shape positions = check.WindowPositions(Pick(lhs, dims.getInputSpatialDimensions()), window);
  Shape shape(rank);
  shape[dims.getOutputBatchDimension()] = DivideSize(batch, batch_groups);
  shape[dims.getOutputFeatureDimension()] = output_features;
  for (auto [dim, size] : llvm::zip(dims.getOutputSpatialDimensions(), positions)) {
    shape[dim] = knows_padding ? size : kDynamic;
  }
  check.ResultShape("C25", shape);

  if (IsOfKind(op->getOperand(1).getType(), kPlain) && IsOfKind(op->getOperand(0).getType(), kPlain)) {
    // JAX multiplies different 8-bit floats.
    const bool both_f8 = llvm::all_of(op->getOperands().take_front(2), [](Value operand) {
      return IsOfKind(operand.getType(), kFloat) && WidthOf(ElementOf(operand)) == 8;
    });
    if (!both_f8) check.SameElements("C27", op->getOperands().take_front(2));
  }
  CheckQuantizedProduct(check, op, {"C28", "C31", "C32", "C33", "C34"});
  CheckQuantizedAxis(check, "C29", op->getOperand(1), dims.getKernelOutputFeatureDimension());
  CheckQuantizedAxis(check, "C30", op->getResult(0), dims.getOutputFeatureDimension());
  return check.result();
}

void CheckSquareMatrices(Checker& check, Checker::Constraint rank, Checker::Constraint square, Value value) {
  check.That(RankOf(value) >= 2, rank, "needs matrices, not {}", {value.getType()});
  if (check.failed()) return;
  check.That(MayEqual(ShapeOf(value).end()[-2], ShapeOf(value).back()), square, "needs square matrices, not {}",
             {value.getType()});
}

}  // namespace

LogicalResult BatchNormGradOp::verify() {
  return VerifyBatchNorm(*this, getFeatureIndex(), {getGradOutput(), getGradOperand()},
                         {getScale(), getMean(), getVariance(), getGradScale(), getGradOffset()});
}

LogicalResult BatchNormInferenceOp::verify() {
  return VerifyBatchNorm(*this, getFeatureIndex(), getResult(), getOperands().drop_front());
}

LogicalResult BatchNormTrainingOp::verify() {
  return VerifyBatchNorm(*this, getFeatureIndex(), getOutput(),
                         {getScale(), getOffset(), getBatchMean(), getBatchVar()});
}

LogicalResult CholeskyOp::verify() {
  Checker check(*this);
  check.TypesAre("C1", "its result", getType(), getA().getType());
  CheckSquareMatrices(check, "C2", "C3", getA());
  return check.result();
}

LogicalResult ConvolutionOp::verify() {
  return VerifyConvolution(*this, Describe(*this, getPaddingAttr()), /*knows_padding=*/true);
}

LogicalResult DynamicConvOp::verify() {
  Checker check(*this);
  check.That(getPadding().getType().hasStaticShape(), "C4", "needs padding of static shape");
  check.ShapeIs("C4", "padding", getPadding(), {RankOf(getLhs()) - 2, 2});
  if (check.failed()) return check.result();
  const std::optional<Shape> sizes = SizesIn(getPadding());
  const bool knows_padding = sizes && !llvm::is_contained(*sizes, kDynamic);
  const auto type = getPadding().getType().clone(mlir::IntegerType::get(getContext(), 64));
  return VerifyConvolution(
      *this, Describe(*this, knows_padding ? mlir::DenseIntElementsAttr::get(type, *sizes) : nullptr), knows_padding);
}

LogicalResult DotOp::verify() {
  Checker check(*this);
  const DimList lhs = ShapeOf(getLhs());
  const DimList rhs = ShapeOf(getRhs());
  check.That(!lhs.empty() && lhs.size() <= 2 && !rhs.empty() && rhs.size() <= 2, "",
             "takes vectors and matrices, not shapes {} and {}", {lhs, rhs});
  if (check.failed()) return check.result();
  check.That(MayEqual(lhs.back(), rhs.front()), "", "contracts a dimension of size {} with one of size {}",
             {lhs.back(), rhs.front()});
  CheckPrecisions(check, "", getPrecisionConfigAttr());
  check.ResultShape("", Concat(lhs.drop_back(), rhs.drop_front()));
  return check.result();
}

LogicalResult DotGeneralOp::verify() {
  Checker check(*this);
  const DotDimensionNumbersAttr dims = getDotDimensionNumbers();
  const Shape lhs = CheckCompressedFactor(check, *this, 0);
  const Shape rhs = CheckCompressedFactor(check, *this, 1);
  const Shape lhs_dims = Concat(dims.getLhsBatchingDimensions(), dims.getLhsContractingDimensions());
  const Shape rhs_dims = Concat(dims.getRhsBatchingDimensions(), dims.getRhsContractingDimensions());
  check.Length("C1", "rhs batching dimensions", dims.getRhsBatchingDimensions(),
               std::ssize(dims.getLhsBatchingDimensions()));
  check.Length("C2", "rhs contracting dimensions", dims.getRhsContractingDimensions(),
               std::ssize(dims.getLhsContractingDimensions()));
  check.Unique("C3", "the dimensions of lhs", lhs_dims);
  check.Unique("C4", "the dimensions of rhs", rhs_dims);
  check.Dimensions("C5, C6", "the dimensions of lhs", lhs_dims, std::ssize(lhs));
  check.Dimensions("C7, C8", "the dimensions of rhs", rhs_dims, std::ssize(rhs));
  if (check.failed()) return check.result();
  for (auto [i, left, right] : llvm::enumerate(lhs_dims, rhs_dims)) {
    const bool is_batch = i < dims.getLhsBatchingDimensions().size();
    check.That(MayEqual(lhs[left], rhs[right]), is_batch ? "C9" : "C10",
               "{} a dimension of size {} with one of size {}",
               {is_batch ? "batches" : "contracts", lhs[left], rhs[right]});
  }
  CheckPrecisions(check, "C11", getPrecisionConfigAttr());
  check.ResultShape("C12", Concat(Concat(Pick(lhs, dims.getLhsBatchingDimensions()), Without(lhs, lhs_dims)),
                                  Without(rhs, rhs_dims)));

  CheckQuantizedProduct(check, *this, {"C14", "C17", "C18", "C19", "C20"});
  if (auto type = mlir::dyn_cast<mlir::quant::UniformQuantizedType>(ElementOf(getRhs()))) {
    check.That(type.getZeroPoint() == 0, "C15", "needs an rhs whose zero point is 0");
  } else if (auto per_axis = mlir::dyn_cast<PerAxisType>(ElementOf(getRhs()))) {
    check.That(llvm::all_of(per_axis.getZeroPoints(), std::logical_not()), "C15",
               "needs an rhs whose zero points are 0");
    check.That(!llvm::is_contained(dims.getRhsContractingDimensions(), per_axis.getQuantizedDimension()), "C16",
               "contracts the quantized dimension of rhs");
  }
  if (getAlgorithmAttr() && getPrecisionConfigAttr()) {
    for (const auto precision : getPrecisionConfigAttr().getAsRange<PrecisionAttr>()) {
      check.That(precision.getValue() == Precision::DEFAULT, "C21", "cannot have both an algorithm and a precision");
    }
  }
  return check.result();
}

LogicalResult FftOp::verify() {
  Checker check(*this);
  const DimList lengths = getFftLength();
  check.That(!lengths.empty() && lengths.size() <= 3, "C3", "transforms 1 to 3 dimensions, not {}", {lengths.size()});
  check.That(std::ssize(lengths) <= RankOf(getOperand()), "C1", "cannot transform {} dimensions of {}",
             {lengths.size(), getOperand().getType()});
  check.That(llvm::all_of(lengths, [](int64_t length) { return length >= 0; }), "C4", "has a negative length");
  const bool is_real = getFftType() == FftType::RFFT || getFftType() == FftType::IRFFT;
  Value signal = getOperand();
  Value spectrum = getResult();
  if (getFftType() == FftType::IRFFT) std::swap(signal, spectrum);
  auto complex = mlir::dyn_cast<mlir::ComplexType>(ElementOf(spectrum));
  check.That(complex && ElementOf(signal) == (is_real ? complex.getElementType() : complex), "C2",
             "of type {} cannot take {} to {}",
             {stringifyFftType(getFftType()), ElementOf(getOperand()), ElementOf(getResult())});
  if (check.failed()) return check.result();
  if (!is_real) {
    check.ResultShape("C5", ShapeOf(getOperand()));
    return check.result();
  }
  Shape shape = Concat(ShapeOf(getOperand()).drop_back(lengths.size()), lengths);
  check.ShapeIs("C4", "a real tensor", signal, shape);
  if (shape.back() > 0) shape.back() = shape.back() / 2 + 1;
  check.ShapeIs("C5", "a complex tensor", spectrum, shape);
  return check.result();
}

LogicalResult TriangularSolveOp::verify() {
  Checker check(*this);
  const DimList a = ShapeOf(getA());
  const DimList b = ShapeOf(getB());
  check.SameElements("C1", getOperands());
  CheckSquareMatrices(check, "C2", "C3", getA());
  check.That(a.size() == b.size(), "C2", "has operands of ranks {} and {}", {a.size(), b.size()});
  check.That(getTransposeA() != Transpose::TRANSPOSE_INVALID, "I6", "needs NO_TRANSPOSE, TRANSPOSE or ADJOINT");
  if (check.failed()) return check.result();
  check.That(MayEqual(a.drop_back(2), b.drop_back(2)) && MayEqual(a.back(), b.end()[getLeftSide() ? -2 : -1]), "C3",
             "cannot solve with a of shape {} for b of shape {}", {a, b});
  check.TypesAre("C4", "its result", getType(), getB().getType());
  return check.result();
}

}  // namespace ferry::stablehlo
