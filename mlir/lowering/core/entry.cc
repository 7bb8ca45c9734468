#include "mlir/lowering/core/entry.h"

#include "mlir/lowering/core/legalizer.h"

namespace ferry::lowering {

SizeDescription SizeDescription::From(mlir::Attribute attribute) {
  const auto parts = mlir::cast<mlir::ArrayAttr>(attribute);
  const auto range = mlir::cast<mlir::DenseI64ArrayAttr>(parts[1]);
  return {mlir::cast<mlir::StringAttr>(parts[0]).str(), range[0], range[1]};
}

mlir::Attribute SizeDescription::ToAttribute(mlir::MLIRContext* context) const {
  mlir::Builder builder(context);
  return builder.getArrayAttr({builder.getStringAttr(name), builder.getDenseI64ArrayAttr({min, max})});
}

mlir::func::FuncOp FindEntry(mlir::ModuleOp module) {
  auto attribute = module->getAttrOfType<mlir::StringAttr>(kEntryAttribute);
  const llvm::StringRef name = attribute ? attribute.getValue() : "main";
  auto entry = module.lookupSymbol<mlir::func::FuncOp>(name);
  const auto offered =
      llvm::filter_to_vector(module.getOps<mlir::func::FuncOp>(), [](auto each) { return each.isPublic(); });
  if (!entry && !attribute && offered.size() == 1) entry = offered[0];
  if (entry && !entry.isExternal()) return entry;

  mlir::InFlightDiagnostic error = mlir::emitError(module.getLoc()) << "the program defines no function @" << name;
  const char* separator = "; it has ";
  for (mlir::func::FuncOp function : offered) error << std::exchange(separator, ", ") << "@" << function.getName();
  return nullptr;
}

bool TakesPlatformIndex(mlir::func::FuncOp entry) {
  if (entry.getNumArguments() == 0) return false;
  auto name = entry.getArgAttrOfType<mlir::StringAttr>(0, "jax.global_constant");
  auto type = mlir::dyn_cast<mlir::RankedTensorType>(entry.getArgumentTypes()[0]);
  return name && name == "_platform_index" && type && type.getRank() == 0 && type.getElementType().isInteger();
}

llvm::SmallVector<Parameter> ParametersOf(mlir::func::FuncOp entry) {
  llvm::SmallVector<Parameter> parameters;
  for (mlir::BlockArgument argument : entry.getArguments().drop_front(TakesPlatformIndex(entry))) {
    auto name = mlir::dyn_cast<mlir::NameLoc>(argument.getLoc());
    const llvm::SmallVector<Type> leaves = FlattenTypes(argument.getType());
    const unsigned number = argument.getArgNumber();
    auto donor = entry.getArgAttrOfType<mlir::BoolAttr>(number, "jax.buffer_donor");
    const bool donated = (donor && donor.getValue()) || entry.getArgAttr(number, "tf.aliasing_output");
    const auto constant = entry.getArgAttrOfType<mlir::BoolAttr>(number, "jax.const");
    const bool captured = entry.getArgAttr(number, kWeightAttribute) ||
                          (constant && constant.getValue() && entry->getParentOp()->hasAttr(kCapturedStayAttribute));
    for (Type leaf : leaves) {
      parameters.push_back({leaf, name && leaves.size() == 1 ? name.getName().getValue() : "", argument.getLoc(),
                            donated, captured, number});
    }
  }
  return parameters;
}

}  // namespace ferry::lowering
