#include "compiler/cuda/libraries/product.h"

#include "mlir/hlo/ir/precision.h"

namespace ferry::cuda {
namespace {

using hlo::Dims;
using hlo::ElementTypeOf;
using hlo::ShapeOf;
using mlir::Operation;
using mlir::Value;

// Lowering widens the operands of a dot. Returns the value before that, moved around alike, or else null.
Value BeforeWidening(Value value, hlo::Builder& builder) {
  Operation* op = value.getDefiningOp();
  if (auto map = mlir::dyn_cast_if_present<hlo::MapOp>(op); map && map.getKind() == hlo::Kind::convert) {
    const mlir::Type from = ElementTypeOf(map.getInputs()[0]);
    return (from.isF16() || from.isBF16()) && ElementTypeOf(value).isF32() ? map.getInputs()[0] : Value();
  }
  if (!mlir::isa_and_present<hlo::ViewOp, hlo::ReshapeOp, hlo::PadOp>(op)) return {};
  const Value input = BeforeWidening(op->getOperand(0), builder);
  if (!input) return {};
  llvm::SmallVector<Value> operands = {input};
  if (auto pad = mlir::dyn_cast<hlo::PadOp>(op)) {
    if (!PadsWithZeros(pad)) return {};
    const auto scalar = mlir::RankedTensorType::get({}, ElementTypeOf(input));
    operands.push_back(builder.Constant(mlir::cast<mlir::DenseElementsAttr>(builder.op_builder().getZeroAttr(scalar))));
  }
  Operation* narrow = builder.op_builder().clone(*op);
  narrow->setOperands(operands);
  narrow->getResult(0).setType(hlo::TypeOf(value).clone(ElementTypeOf(input)));
  return narrow->getResult(0);
}

}  // namespace

Product ProductOf(hlo::DotOp dot) {
  Product product{dot,
                  {{{dot.getLhs(), hlo::Dims(dot.getLhsDims())}, {dot.getRhs(), hlo::Dims(dot.getRhsDims())}}},
                  hlo::Dims(ShapeOf(dot))};
  product.sizes.append(dot.getContractedShape());
  mlir::OpBuilder ops(dot);
  hlo::Builder builder(ops, dot.getLoc());
  const Value lhs = BeforeWidening(dot.getLhs(), builder), rhs = BeforeWidening(dot.getRhs(), builder);
  if (lhs && rhs && ElementTypeOf(lhs) == ElementTypeOf(rhs)) {
    product.factors[0].value = lhs;
    product.factors[1].value = rhs;
  }
  return product;
}

int64_t Product::SizeOf(llvm::ArrayRef<int64_t> labels) const {
  int64_t size = 1;
  for (int64_t label : labels) size *= sizes[label];
  return size;
}

bool Product::allows_tf32() const { return dot->hasAttr(hlo::kAllowsTf32) && ElementTypeOf(factors[0].value).isF32(); }

Value Arrange(hlo::Builder& builder, const Factor& factor, llvm::ArrayRef<int64_t> order,
              llvm::ArrayRef<int64_t> shape) {
  Dims dims;
  for (int64_t label : order) dims.push_back(llvm::find(factor.labels, label) - factor.labels.begin());
  for (auto [dim, label] : llvm::enumerate(factor.labels)) {
    if (!llvm::is_contained(order, label)) dims.push_back(static_cast<int64_t>(dim));
  }
  return builder.Reshape(builder.Transpose(factor.value, dims), shape);
}

Value Restore(hlo::Builder& builder, Value arranged, const Product& product, llvm::ArrayRef<int64_t> order) {
  const auto sizes = llvm::map_to_vector(order, [&](int64_t label) { return product.sizes[label]; });
  Dims sorted(order);
  llvm::sort(sorted);
  return Arrange(builder, {builder.Reshape(arranged, sizes), Dims(order)}, sorted,
                 hlo::ShapeOf(product.dot->getResult(0)));
}

bool PadsWithZeros(hlo::PadOp pad) {
  auto fill = pad.getFill().getDefiningOp<hlo::ConstantOp>();
  return fill && fill.getValue().getSplatValue<llvm::APFloat>().isPosZero();
}

hlo::MapOp NarrowingOf(const Product& product) {
  auto map = product.dot->hasOneUse() ? mlir::dyn_cast<hlo::MapOp>(*product.dot->user_begin()) : nullptr;
  const bool narrows = map && map.getKind() == hlo::Kind::convert &&
                       hlo::ElementTypeOf(map) == hlo::ElementTypeOf(product.factors[0].value);
  return narrows ? map : nullptr;
}

Dims DenseStrides(llvm::ArrayRef<int64_t> shape) {
  Dims strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim-- > 1;) strides[dim - 1] = strides[dim] * shape[dim];
  return strides;
}

}  // namespace ferry::cuda
