// The verifiers of sources and elementwise ops.

#include "mlir/dialects/stablehlo/checker.h"
#include "mlir/dialects/stablehlo/ops.h"

namespace ferry::stablehlo {
namespace {

using mlir::LogicalResult;
using mlir::quant::QuantizedType;

// For ops that keep their operand's shape and give `element`.
LogicalResult VerifyUnaryOp(mlir::Operation* op, mlir::Type element) {
  Checker check(op);
  check.SameShapes("C1", {op->getOperand(0), op->getResult(0)});
  check.That(SameBaseline(ElementOf(op->getResult(0)), element), "C2", "of {} gives {}, not {}",
             {ElementOf(op->getOperand(0)), element, ElementOf(op->getResult(0))});
  return check.result();
}

mlir::Type RealElementOf(mlir::Value value) {
  auto complex = mlir::dyn_cast<mlir::ComplexType>(ElementOf(value));
  return complex ? complex.getElementType() : ElementOf(value);
}

mlir::Type ExpressedElementOf(mlir::Value value) {
  auto quantized = mlir::dyn_cast<QuantizedType>(ElementOf(value));
  return quantized ? quantized.getExpressedType() : ElementOf(value);
}

}  // namespace

LogicalResult ConstantOp::verify() {
  Checker check(*this);
  check.That(mlir::isa<mlir::DenseIntOrFPElementsAttr, mlir::DenseResourceElementsAttr>(getValue()), "",
             "needs a dense value");
  check.That(getType().hasStaticShape(), "", "needs a result of static shape, not {}", {getType()});
  const mlir::ShapedType type = getValue().getShapedType();
  bool matches = type.getElementType() == getType().getElementType();
  if (auto quantized = mlir::dyn_cast<QuantizedType>(getType().getElementType())) {
    matches = type.getElementType().isInteger(quantized.getStorageTypeIntegralWidth()) &&
              !(quantized.isSigned() && type.getElementType().isUnsignedInteger());
  }
  check.That(matches && type.getShape() == getType().getShape(), "C1", "has a value of {} but a result of {}",
             {type, getType()});
  return check.result();
}

LogicalResult IotaOp::verify() {
  Checker check(*this);
  check.StaticResult(getOutput());
  check.Dimensions("C1", "dim", getIotaDimensionAttr().getInt(), getType().getRank());
  return check.result();
}

LogicalResult DynamicIotaOp::verify() {
  Checker check(*this);
  check.Dimensions("C1", "dim", getIotaDimensionAttr().getInt(), getType().getRank());
  check.ShapeOperand("C2", getOutputShape());
  return check.result();
}

LogicalResult RngOp::verify() {
  Checker check(*this);
  check.SameElements("C1", {getA(), getB(), getResult()});
  check.That(getRngDistribution() != RngDistribution::NORMAL || IsOfKind(getType(), kFloat), "C2",
             "draws from the normal distribution only for floats, not for {}", {ElementOf(getA())});
  check.ShapeOperand("C3", getShape());
  return check.result();
}

LogicalResult RngBitGeneratorOp::verify() {
  Checker check(*this);
  check.TypesAre("C1", "its output state", getOutputState().getType(), getInitialState().getType());
  check.StaticResult(getOutput());
  return check.result();
}

LogicalResult AbsOp::verify() { return VerifyUnaryOp(*this, RealElementOf(getOperand())); }
LogicalResult ImagOp::verify() { return VerifyUnaryOp(*this, RealElementOf(getOperand())); }
LogicalResult RealOp::verify() { return VerifyUnaryOp(*this, RealElementOf(getOperand())); }
LogicalResult ConvertOp::verify() { return VerifyUnaryOp(*this, ElementOf(getResult())); }
LogicalResult IsFiniteOp::verify() { return VerifyUnaryOp(*this, ElementOf(getY())); }
LogicalResult UniformDequantizeOp::verify() { return VerifyUnaryOp(*this, ExpressedElementOf(getOperand())); }

LogicalResult UniformQuantizeOp::verify() {
  Checker check(*this);
  check.SameShapes("C1", {getOperand(), getResult()});
  check.That(ExpressedElementOf(getOperand()) == ExpressedElementOf(getResult()), "C2",
             "takes {} to a type that expresses {}",
             {ExpressedElementOf(getOperand()), ExpressedElementOf(getResult())});
  return check.result();
}

LogicalResult AddOp::verify() {
  auto result = mlir::dyn_cast<QuantizedType>(getType().getElementType());
  if (!result) return VerifyUniformOp(*this);
  Checker check(*this);
  check.SameShapes("C1", {getLhs(), getRhs(), getResult()});
  auto result_per_axis = mlir::dyn_cast<PerAxisType>(result);
  bool any_per_axis = false;
  for (const mlir::Value value : getOperands()) {
    auto operand = mlir::dyn_cast<QuantizedType>(ElementOf(value));
    check.That(operand != nullptr, "C2", "mixes {} with quantized numbers", {ElementOf(value)});
    if (check.failed()) break;
    check.That(operand.getStorageType() == result.getStorageType() && operand.isSigned() == result.isSigned(), "C3",
               "needs one storage type, but has {} and {}", {operand, result});
    check.That(operand.getExpressedType() == result.getExpressedType(), "C4",
               "needs one expressed type, but has {} and {}", {operand, result});
    if (auto per_axis = mlir::dyn_cast<PerAxisType>(operand)) {
      any_per_axis = true;
      check.That(!result_per_axis || result_per_axis.getQuantizedDimension() == per_axis.getQuantizedDimension(),
                 "C6, C7", "needs one quantized dimension, but has {} and {}", {operand, result});
    }
  }
  check.That(any_per_axis == (result_per_axis != nullptr), "C5",
             "needs a result that is quantized per axis if an operand is, and only then");
  return check.result();
}

LogicalResult BitcastConvertOp::verify() {
  Checker check(*this);
  mlir::Value wide = getOperand();
  mlir::Value narrow = getResult();
  check.That(IsOfKind(wide.getType(), kComplex) == IsOfKind(narrow.getType(), kComplex), "C2",
             "cannot convert between complex and real types");
  if (WidthOf(ElementOf(wide)) < WidthOf(ElementOf(narrow))) std::swap(wide, narrow);
  const auto [parts, remainder] = std::div(WidthOf(ElementOf(wide)), WidthOf(ElementOf(narrow)));
  check.That(remainder == 0, "C1", "cannot split {} into {}", {ElementOf(wide), ElementOf(narrow)});
  check.ShapeIs("C1", narrow == getResult() ? "a result" : "an operand", narrow,
                Concat(ShapeOf(wide), parts > 1 ? DimList(parts) : DimList()));
  return check.result();
}

LogicalResult ClampOp::verify() {
  Checker check(*this);
  if (RankOf(getMin()) > 0) check.ShapeIs("C1", "a scalar min, or one", getMin(), ShapeOf(getOperand()));
  if (RankOf(getMax()) > 0) check.ShapeIs("C2", "a scalar max, or one", getMax(), ShapeOf(getOperand()));
  check.SameBaselines("C3", getOperands());
  check.TypesAre("C4", "its result", getType(), getOperand().getType());
  return check.result();
}

LogicalResult CompareOp::verify() {
  Checker check(*this);
  check.SameBaselines("C1", getOperands());
  check.SameShapes("C2", {getLhs(), getRhs(), getResult()});
  check.That(getCompareType() != ComparisonType::WEAKORDER || IsOfKind(getLhs().getType(), kFloat | kQuantized), "C3",
             "has WEAKORDER for floats alone, not for {}", {ElementOf(getLhs())});
  return check.result();
}

LogicalResult ComplexOp::verify() {
  Checker check(*this);
  check.SameElements("C1", getOperands());
  check.SameShapes("C2", {getLhs(), getRhs(), getResult()});
  check.That(RealElementOf(getResult()) == ElementOf(getLhs()), "C3", "cannot make {} of {}",
             {ElementOf(getResult()), ElementOf(getLhs())});
  return check.result();
}

LogicalResult ReducePrecisionOp::verify() {
  Checker check(*this);
  check.TypesAre("C1", "its result", getType(), getOperand().getType());
  check.That(getExponentBitsAttr().getInt() >= 1, "C2", "needs at least one exponent bit");
  check.That(getMantissaBitsAttr().getInt() >= 0, "C3", "has a negative number of mantissa bits");
  return check.result();
}

LogicalResult SelectOp::verify() {
  Checker check(*this);
  if (RankOf(getPred()) > 0) check.SameShapes("C1", getOperands());
  check.SameBaselines("C2", {getOnTrue(), getOnFalse(), getResult()});
  check.SameShapes("C2", {getOnTrue(), getOnFalse(), getResult()});
  return check.result();
}

}  // namespace ferry::stablehlo
