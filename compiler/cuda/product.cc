#include "compiler/cuda/product.h"

#include "compiler/cost.h"
#include "mlir/hlo/precision.h"

namespace ferry::cuda {

using hlo::Dims;
using mlir::Value;

int64_t Product::SizeOf(llvm::ArrayRef<int64_t> labels) const {
  int64_t size = 1;
  for (int64_t label : labels) size *= sizes[label];
  return size;
}

proto::cuda::Precision Product::precision() const {
  const bool allowed = dot->hasAttr(hlo::kAllowsTf32) && hlo::ElementTypeOf(factors[0].value).isF32();
  return allowed ? proto::cuda::TF32 : proto::cuda::FULL;
}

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

proto::cuda::Array DescribeArray(mlir::Type element, llvm::ArrayRef<int64_t> dims, llvm::ArrayRef<int64_t> strides,
                                 int64_t offset) {
  proto::cuda::Array array;
  llvm::raw_string_ostream(*array.mutable_element_type()) << element;
  array.mutable_dims()->Add(dims.begin(), dims.end());
  array.mutable_strides()->Add(strides.begin(), strides.end());
  if (offset > 0) array.mutable_slice()->set_offset(offset * hlo::ElementBytes(element));
  return array;
}

Dims DenseStrides(llvm::ArrayRef<int64_t> shape) {
  Dims strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim-- > 1;) strides[dim - 1] = strides[dim] * shape[dim];
  return strides;
}

Value CreateCall(hlo::Builder& builder, llvm::StringRef name, const proto::cuda::Command& command,
                 const Product& product, mlir::ValueRange operands, mlir::Type result) {
  mlir::OpBuilder& ops = builder.op_builder();
  mlir::OperationState state(builder.location(), name, operands, result);
  state.addAttribute(kCommandAttribute, ops.getStringAttr(command.ShortDebugString()));
  state.addAttribute(kFlopsAttribute, ops.getF64FloatAttr(CostOf(product.dot).flops));
  return ops.create(state)->getResult(0);
}

}  // namespace ferry::cuda
