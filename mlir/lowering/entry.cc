#include "mlir/lowering/entry.h"

namespace ferry::lowering {

mlir::func::FuncOp FindEntry(mlir::ModuleOp module) {
  auto attribute = module->getAttrOfType<mlir::StringAttr>(kEntryAttribute);
  const llvm::StringRef name = attribute ? attribute.getValue() : "main";
  auto entry = module.lookupSymbol<mlir::func::FuncOp>(name);
  if (entry && !entry.isExternal()) return entry;

  mlir::InFlightDiagnostic error = mlir::emitError(module.getLoc()) << "the program defines no function @" << name;
  const char* separator = "; it has ";
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    if (function.isPublic()) error << std::exchange(separator, ", ") << "@" << function.getName();
  }
  return nullptr;
}

}  // namespace ferry::lowering
