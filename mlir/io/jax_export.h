// Reads the bytes of `jax.export`'s `serialize()`: a flatbuffer that holds a VHLO artifact and its signature.

#ifndef FERRY_MLIR_IO_JAX_EXPORT_H_
#define FERRY_MLIR_IO_JAX_EXPORT_H_

#include <vector>

#include <llvm/ADT/StringRef.h>
#include <mlir/IR/BuiltinOps.h>

namespace ferry {

// The module attribute that lists an export's platforms, as strings. With several, @main first takes an index into it.
inline constexpr llvm::StringLiteral kExportPlatformsAttribute = "jax.platforms";

// On a parameter of dynamic shape: for each dimension a number, or the name of its size, as strings.
inline constexpr llvm::StringLiteral kSizeNamesAttribute = "ferry.size_names";

// Refers to the bytes that it was opened from.
struct JaxExport {
  struct Argument {
    std::vector<llvm::StringRef> shape;  // numbers, or symbolic sizes such as "2*n"
    int dtype = 0;
    bool is_kept = false;
  };

  llvm::StringRef artifact;
  std::vector<llvm::StringRef> platforms;
  std::vector<Argument> arguments;

  // The function, then its vector-Jacobian product if it was saved, then that one's, and so on. Empty if `bytes` are
  // not a whole export.
  static std::vector<JaxExport> Open(llvm::StringRef bytes);

  // Adds to the artifact's verified module what only the export knows: its platforms, and the parameters that JAX
  // dropped because nothing uses them. `function`, its @main, then takes what the exported function took.
  mlir::LogicalResult Complete(mlir::ModuleOp module, llvm::StringRef function) const;
};

}  // namespace ferry

#endif  // FERRY_MLIR_IO_JAX_EXPORT_H_
