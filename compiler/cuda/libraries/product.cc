#include "compiler/cuda/libraries/product.h"

#include "mlir/hlo/ir/precision.h"

namespace ferry::cuda {
namespace {

using hlo::Dims;
using hlo::ElementTypeOf;
using hlo::ShapeOf;
using mlir::Operation;
using mlir::Value;

bool Moves(Operation* op) {
  auto pad = mlir::dyn_cast_if_present<hlo::PadOp>(op);
  return pad ? PadsWithZeros(pad) : mlir::isa_and_present<hlo::ViewOp, hlo::ReshapeOp>(op);
}

// The same numbers in `type`, which holds those of SourceTypeOf.
Value Narrowed(Value value, mlir::Type type, hlo::Builder& builder) {
  Operation* op = value.getDefiningOp();
  if (ElementTypeOf(value) == type) return value;
  if (!Moves(op)) return builder.Convert(op->getOperand(0), type);
  const Value input = Narrowed(op->getOperand(0), type, builder);
  llvm::SmallVector<Value> operands = {input};
  if (mlir::isa<hlo::PadOp>(op)) operands.push_back(ZeroOf(type, builder));
  Operation* narrow = builder.op_builder().clone(*op);
  narrow->setOperands(operands);
  narrow->getResult(0).setType(hlo::TypeOf(value).clone(ElementTypeOf(input)));
  return narrow->getResult(0);
}

}  // namespace

mlir::Type SourceTypeOf(Value value) {
  while (Moves(value.getDefiningOp())) value = value.getDefiningOp()->getOperand(0);
  auto map = value.getDefiningOp<hlo::MapOp>();
  return ElementTypeOf(map && map.getKind() == hlo::Kind::convert ? map.getInputs()[0] : value);
}

std::optional<FactorTypes> LibraryTypesOf(hlo::DotOp dot, bool has_f8) {
  const mlir::Type own = ElementTypeOf(dot);
  const FactorTypes sources = {SourceTypeOf(dot.getLhs()), SourceTypeOf(dot.getRhs())};
  const auto both = [&](auto holds) { return llvm::all_of(sources, holds); };
  if (!own.isFloat()) {
    const bool fits = own.isSignlessInteger(32) && both([](mlir::Type type) { return type.isSignlessInteger(8); });
    return fits ? std::optional(sources) : std::nullopt;
  }
  if (!own.isF32()) return FactorTypes{own, own};
  if (has_f8 && both(llvm::IsaPred<mlir::Float8E4M3FNType, mlir::Float8E5M2Type>) &&
      !both(llvm::IsaPred<mlir::Float8E5M2Type>)) {
    return sources;
  }
  mlir::Builder types(dot);
  if (both([](mlir::Type type) { return type.isBF16() || type.getIntOrFloatBitWidth() <= 8; }))
    return FactorTypes{types.getBF16Type(), types.getBF16Type()};
  if (both([](mlir::Type type) { return type.isF16() || type.isInteger(8); }))
    return FactorTypes{types.getF16Type(), types.getF16Type()};
  return FactorTypes{own, own};
}

Product ProductOf(hlo::DotOp dot, const FactorTypes& types) {
  Product product{dot,
                  {{{dot.getLhs(), hlo::Dims(dot.getLhsDims())}, {dot.getRhs(), hlo::Dims(dot.getRhsDims())}}},
                  hlo::Dims(ShapeOf(dot))};
  product.sizes.append(dot.getContractedShape());
  mlir::OpBuilder ops(dot);
  hlo::Builder builder(ops, dot.getLoc());
  for (auto [factor, type] : llvm::zip(product.factors, types)) factor.value = Narrowed(factor.value, type, builder);
  return product;
}

int64_t Product::SizeOf(llvm::ArrayRef<int64_t> labels) const {
  int64_t size = 1;
  for (int64_t label : labels) size *= sizes[label];
  return size;
}

bool Product::allows_tf32() const { return dot->hasAttr(hlo::kAllowsTf32) && ElementTypeOf(factors[0].value).isF32(); }

Value Restore(hlo::Builder& builder, Value arranged, const Product& product, llvm::ArrayRef<int64_t> order) {
  const auto sizes = llvm::map_to_vector(order, [&](int64_t label) { return product.sizes[label]; });
  Dims sorted(order);
  llvm::sort(sorted);
  return Arrange(builder, {builder.Reshape(arranged, sizes), Dims(order)}, sorted,
                 hlo::ShapeOf(product.dot->getResult(0)));
}

bool PadsWithZeros(hlo::PadOp pad) {
  auto fill = pad.getFill().getDefiningOp<hlo::ConstantOp>();
  return fill && fill.getValue() == mlir::Builder(pad).getZeroAttr(fill.getType());
}

Value ZeroOf(mlir::Type type, hlo::Builder& builder) {
  const auto scalar = mlir::RankedTensorType::get({}, type);
  return builder.Constant(mlir::cast<mlir::DenseElementsAttr>(builder.op_builder().getZeroAttr(scalar)));
}

hlo::MapOp NarrowingOf(const Product& product) {
  auto map = product.dot->hasOneUse() ? mlir::dyn_cast<hlo::MapOp>(*product.dot->user_begin()) : nullptr;
  const bool narrows = map && !product.is_of_bytes() && map.getKind() == hlo::Kind::convert &&
                       hlo::ElementTypeOf(map) == hlo::ElementTypeOf(product.factors[0].value);
  return narrows ? map : nullptr;
}

}  // namespace ferry::cuda
