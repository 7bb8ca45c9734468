// The attributes that say which function is the program, and what its signature was.

#ifndef FERRY_MLIR_LOWERING_CORE_ENTRY_H_
#define FERRY_MLIR_LOWERING_CORE_ENTRY_H_

#include <llvm/ADT/StringRef.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>

namespace ferry::lowering {

// On the module before lowering, all optional.
// The entry function's name; "main" by default.
inline constexpr llvm::StringLiteral kEntryAttribute = "ferry.entry";
// A type for each parameter, numbered as in kParameterTypesAttribute. Dynamic parameters take their shapes from it.
// If it has an encoding, that is an array of each dimension's place in kSizesAttribute, or -1, and the shape is of
// bounds.
inline constexpr llvm::StringLiteral kInputTypesAttribute = "ferry.input_types";
// The sizes that stay dynamic, each a SizeDescription. On the lowered function, those of the results follow.
inline constexpr llvm::StringLiteral kSizesAttribute = "ferry.sizes";
// JAX's name for the device; "cpu" by default. It fills in the parameter by which a multi-platform export chooses.
inline constexpr llvm::StringLiteral kPlatformAttribute = "ferry.platform";
// The numbers of replicas and partitions to compile for; 1 by default.
inline constexpr llvm::StringLiteral kReplicasAttribute = "ferry.replicas";
inline constexpr llvm::StringLiteral kPartitionsAttribute = "ferry.partitions";
// A unit: each partition takes and returns its shards, and not the whole arrays.
inline constexpr llvm::StringLiteral kPassesShardsAttribute = "ferry.passes_shards";
// A unit: the memory of a parameter that is marked jax.const never changes while a tensor holds it.
inline constexpr llvm::StringLiteral kCapturedStayAttribute = "ferry.captured_stay";
// A unit: only what is prepared of the constants is kept, so it may be as large as they are.
inline constexpr llvm::StringLiteral kPreparesAllAttribute = "ferry.prepares_all";
// The targets of stablehlo.custom_call, as strings, for which the host has functions of its own.
inline constexpr llvm::StringLiteral kCustomCallsAttribute = "ferry.custom_calls";
// A unit: any other target that Ferry does not know is a handler of XLA's FFI.
inline constexpr llvm::StringLiteral kCallsFfiAttribute = "ferry.calls_ffi";

// A unit that hlo-differentiate adds: the module is hlo already.
inline constexpr llvm::StringLiteral kLoweredAttribute = "ferry.lowered";

// On a parameter of the entry function, a unit: it is the same in every run.
inline constexpr llvm::StringLiteral kWeightAttribute = "ferry.weight";

// On the lowered function: its signature as the user sees it. Tuples are flattened, complex types are kept, quantized
// types are their integers, and a type that is no tensor is a token. There is a name, maybe empty, for each type.
inline constexpr llvm::StringLiteral kParameterTypesAttribute = "ferry.parameter_types";
inline constexpr llvm::StringLiteral kParameterNamesAttribute = "ferry.parameter_names";
inline constexpr llvm::StringLiteral kResultTypesAttribute = "ferry.result_types";
inline constexpr llvm::StringLiteral kResultNamesAttribute = "ferry.result_names";
// If the program has any shardings: for each of the lowered function's arguments and results, a ferry::Sharding's
// attribute, or a unit where the program leaves it open. hlo-partition replaces them with those that it chose.
inline constexpr llvm::StringLiteral kParameterShardingsAttribute = "ferry.parameter_shardings";
inline constexpr llvm::StringLiteral kResultShardingsAttribute = "ferry.result_shardings";
// The messages of Executable.checks.
inline constexpr llvm::StringLiteral kChecksAttribute = "ferry.checks";
// A unit: the lowered function has one more argument than the user sees, the run's seed as a rank-0 ui64.
inline constexpr llvm::StringLiteral kTakesSeedAttribute = "ferry.takes_seed";
// A unit: formulas have replaced functions or complex numbers, so it is too late to differentiate.
inline constexpr llvm::StringLiteral kExpandedAttribute = "ferry.expanded";
// The numbers of the lowered function's arguments that callers have no further use for.
inline constexpr llvm::StringLiteral kDonatedAttribute = "ferry.donated";
// Those of the weights. With kCapturedStayAttribute also those that are marked jax.const: the arrays that a function
// closes over.
inline constexpr llvm::StringLiteral kCapturedAttribute = "ferry.captured";

// The targets of the custom calls by which StableHLO asks for an hlo.derivative. docs/gradients.md explains them.
inline constexpr llvm::StringLiteral kVariableTarget = "ferry.variable", kGradientTarget = "ferry.gradient";

struct SizeDescription {
  static SizeDescription From(mlir::Attribute attribute);
  mlir::Attribute ToAttribute(mlir::MLIRContext* context) const;

  std::string name;
  int64_t min, max;
};

// By default @main, or else the only public function. Null, after a diagnostic, if the module does not define it.
mlir::func::FuncOp FindEntry(mlir::ModuleOp module);

// Whether the first argument is the one by which a multi-platform export chooses its platform.
bool TakesPlatformIndex(mlir::func::FuncOp entry);

struct Parameter {
  mlir::Type type;
  llvm::StringRef name;
  mlir::Location location;
  bool donated, captured;
  unsigned argument;  // of the function
};
// The other arguments, with tuples flattened and tokens kept.
llvm::SmallVector<Parameter> ParametersOf(mlir::func::FuncOp entry);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_CORE_ENTRY_H_
