// Reads a program in any of the forms that Ferry takes. docs/formats.md lists them and their limits.

#ifndef FERRY_MLIR_IO_READ_H_
#define FERRY_MLIR_IO_READ_H_

#include <string_view>

#include <absl/status/statusor.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/MLIRContext.h>
#include <mlir/IR/OwningOpRef.h>

namespace ferry {

// What becomes of the shardings of a program that declares several partitions. Those of any other are removed.
// mlir/dialects/sdy/sdy.h says what each leaves.
enum class Shardings { kRemove, kResolve, kKeep };

// The functions of an export's gradient have this before their names, once for each order.
inline constexpr std::string_view kGradientPrefix = "vjp.";

struct ReadOptions {
  Shardings shardings = Shardings::kRemove;
  bool with_gradients = false;
};

// Loads Ferry's dialects into `context` and returns a verified module of func, stablehlo, chlo and sdy ops whose
// constants are all DenseElementsAttr. Each op's location starts with its place in `name`; block arguments keep the
// locations that the program gave them, which may hold their names. The module does not refer to `bytes`.
absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> ReadProgram(std::string_view bytes, std::string_view name,
                                                              mlir::MLIRContext& context,
                                                              const ReadOptions& options = {});

// Renames all of the module's symbols, and the references to them.
void PrefixSymbols(mlir::ModuleOp module, const std::string& prefix);

// Whether `bytes` are meant as VHLO or a serialized jax.export, rather than as text or plain MLIR bytecode.
bool IsPortableArtifact(std::string_view bytes);

}  // namespace ferry

#endif  // FERRY_MLIR_IO_READ_H_
