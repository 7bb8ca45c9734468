// Shardy's dialect, as far as one device needs it: JAX's programs hold its ops and attributes even there. They are
// parsed, without what they say about meshes, only to be removed.

#ifndef FERRY_MLIR_SDY_SDY_H_
#define FERRY_MLIR_SDY_SDY_H_

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Dialect.h>

namespace ferry::sdy {

class SdyDialect : public mlir::Dialect {
 public:
  explicit SdyDialect(mlir::MLIRContext* context);
  static constexpr llvm::StringLiteral getDialectNamespace() { return "sdy"; }

  mlir::Attribute parseAttribute(mlir::DialectAsmParser& parser, mlir::Type type) const override;
  std::optional<ParseOpHook> getParseOperationHook(llvm::StringRef name) const override;
};

// Leaves the program that one device runs. Safe on a module that is not verified yet. Fails, with a diagnostic, on a
// computation that is written for each of several devices.
mlir::LogicalResult StripShardings(mlir::ModuleOp module);

}  // namespace ferry::sdy

MLIR_DECLARE_EXPLICIT_TYPE_ID(ferry::sdy::SdyDialect)

#endif  // FERRY_MLIR_SDY_SDY_H_
