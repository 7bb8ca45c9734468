// Shardy's dialect, as far as JAX writes it. Its attributes are read as StableHLO's and builtin ones:
//
//   a mesh, an axis    stablehlo::MeshAttr, stablehlo::AxisRefAttr
//   a dimension        [[axis...], is closed]
//   a sharding         [mesh or its symbol, [dimension...], [unreduced axis...]]
//   any other          unit

#ifndef FERRY_MLIR_DIALECTS_SDY_SDY_H_
#define FERRY_MLIR_DIALECTS_SDY_SDY_H_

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

inline constexpr int64_t kMaxDevices = 4096;

// What the module says of itself. One if it says nothing.
int64_t DeclaredReplicas(mlir::ModuleOp module);
int64_t DeclaredPartitions(mlir::ModuleOp module);

// Leaves the program that one device runs. Fails, with a diagnostic, on a computation that is written for each of
// several devices. Like the next, it is safe on a module that is not verified yet.
mlir::LogicalResult StripShardings(mlir::ModuleOp module);

// Leaves the two ops below and the shardings of arguments and results, all as the attributes of ferry::Sharding.
mlir::LogicalResult ResolveShardings(mlir::ModuleOp module);

// Leaves meshes, the two ops below, reshards, and the shardings of arguments and results, with attributes that print as
// Shardy's. Such a module can only be written.
mlir::LogicalResult KeepShardings(mlir::ModuleOp module);

inline constexpr llvm::StringLiteral kShardingAttribute = "ferry.sharding";
// Has that attribute.
inline constexpr llvm::StringLiteral kConstraintOp = "sdy.sharding_constraint";
// Has `in_shardings` and `out_shardings` by the manual axes alone, and those axes as the `terms` of a scalar's
// kShardingAttribute.
inline constexpr llvm::StringLiteral kManualOp = "sdy.manual_computation";

}  // namespace ferry::sdy

MLIR_DECLARE_EXPLICIT_TYPE_ID(ferry::sdy::SdyDialect)

#endif  // FERRY_MLIR_DIALECTS_SDY_SDY_H_
