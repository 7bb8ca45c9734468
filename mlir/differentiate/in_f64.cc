#include "mlir/differentiate/in_f64.h"

namespace ferry::differentiate {
namespace {

Type InF64(Type element) {
  const Type part = mlir::Float64Type::get(element.getContext());
  return IsComplex(element) ? mlir::ComplexType::get(part) : IsFloat(element) ? part : element;
}

bool KeepsTypes(Operation* op) {
  auto map = mlir::dyn_cast<hlo::MapOp>(op);
  return (map && map.getKind() == Kind::bitcast) ||
         mlir::isa<hlo::ConstantOp, hlo::SendOp, hlo::RecvOp, hlo::CustomCallOp>(op);
}

// Its users get it in f64.
Value Widened(mlir::OpBuilder& builder, Value value) {
  const Value wide = hlo::Builder(builder, value.getLoc()).Convert(value, InF64(ElementTypeOf(value)));
  if (wide != value) value.replaceAllUsesExcept(wide, wide.getDefiningOp());
  return wide;
}

}  // namespace

Values ComputeInF64(mlir::Block& body) {
  llvm::SmallVector<std::pair<Operation*, llvm::SmallVector<Type>>> kept;
  const auto retype = [](ValueRange values) {
    for (Value value : values) value.setType(TypeOf(value).clone(InF64(ElementTypeOf(value))));
  };
  body.walk([&](Operation* op) {
    if (KeepsTypes(op)) kept.emplace_back(op, llvm::map_to_vector(op->getOperands(), ElementTypeOf));
  });
  body.walk([&](Operation* op) {
    if (!KeepsTypes(op)) retype(op->getResults());
    for (mlir::Region& region : op->getRegions()) retype(region.getArguments());
  });
  auto builder = mlir::OpBuilder::atBlockBegin(&body);
  const Values arguments =
      llvm::map_to_vector<2>(body.getArguments(), [&](Value each) { return Widened(builder, each); });
  for (auto& [op, elements] : kept) {
    builder.setInsertionPoint(op);
    for (auto [operand, element] : llvm::zip(op->getOpOperands(), elements))
      operand.set(hlo::Builder(builder, op->getLoc()).Convert(operand.get(), element));
    builder.setInsertionPointAfter(op);
    for (Value result : op->getResults()) Widened(builder, result);
  }
  return arguments;
}

}  // namespace ferry::differentiate
