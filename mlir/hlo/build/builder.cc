#include "mlir/hlo/build/builder.h"

#include <llvm/ADT/Sequence.h>

namespace ferry::hlo {

using llvm::ArrayRef;
using mlir::Value;

Value Builder::Constant(mlir::DenseElementsAttr value) {
  return Create<ConstantOp>(value.getType(), mlir::cast<mlir::DenseIntOrFPElementsAttr>(value));
}

Value Builder::Map(Kind kind, mlir::ValueRange inputs) {
  mlir::Type element = ElementTypeOf(inputs.back());
  if (llvm::is_contained({Kind::eq, Kind::ne, Kind::lt, Kind::le}, kind)) {
    element = builder_.getI1Type();
  } else if (kind == Kind::complex) {
    element = mlir::ComplexType::get(element);
  } else if (auto complex = mlir::dyn_cast<mlir::ComplexType>(element);
             complex && llvm::is_contained({Kind::abs, Kind::real, Kind::imag}, kind)) {
    element = complex.getElementType();
  }
  return Create<MapOp>(TypeOf(inputs.back()).clone(element), kind, inputs);
}

Value Builder::Convert(Value input, mlir::Type element) {
  if (ElementTypeOf(input) == element) return input;
  return Create<MapOp>(TypeOf(input).clone(element), Kind::convert, input);
}

Value Builder::Bitcast(Value input, mlir::Type element) {
  if (ElementTypeOf(input) == element) return input;
  return Create<MapOp>(TypeOf(input).clone(element), Kind::bitcast, input);
}

Value Builder::View(Value input, ArrayRef<int64_t> shape, ArrayRef<int64_t> dims, ArrayRef<int64_t> steps,
                    ArrayRef<int64_t> offsets) {
  bool identity = ShapeOf(input) == shape;
  for (int64_t dim = 0; identity && dim < std::ssize(shape); ++dim) {
    identity = offsets[dim] == 0 && (shape[dim] == 1 || (dims[dim] == dim && steps[dim] == 1));
  }
  if (identity) return input;
  return Create<ViewOp>(TypeOf(input).clone(shape), input, dims, steps, offsets);
}

Value Builder::Broadcast(Value input, ArrayRef<int64_t> shape, ArrayRef<int64_t> placement) {
  Dims dims(shape.size(), -1);
  for (auto [dim, place] : llvm::enumerate(placement)) {
    if (ShapeOf(input)[dim] != 1) dims[place] = dim;
  }
  return View(input, shape, dims, Dims(shape.size(), 1), Dims(placement.size(), 0));
}

Value Builder::Transpose(Value input, ArrayRef<int64_t> order) {
  Dims shape;
  for (int64_t dim : order) shape.push_back(ShapeOf(input)[dim]);
  return View(input, shape, order, Dims(order.size(), 1), Dims(order.size(), 0));
}

Value Builder::Slice(Value input, int64_t dim, int64_t start, int64_t size) {
  Dims shape(ShapeOf(input)), offsets(shape.size(), 0);
  shape[dim] = size;
  offsets[dim] = start;
  return View(input, shape, llvm::to_vector(llvm::seq<int64_t>(shape.size())), Dims(shape.size(), 1), offsets);
}

Value Builder::Reshape(Value input, ArrayRef<int64_t> shape) {
  if (ShapeOf(input) == shape) return input;
  return Create<ReshapeOp>(TypeOf(input).clone(shape), input);
}

}  // namespace ferry::hlo
