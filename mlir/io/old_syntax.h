// Rewrites text of 2022 and 2023 in today's syntax.

#ifndef FERRY_MLIR_IO_OLD_SYNTAX_H_
#define FERRY_MLIR_IO_OLD_SYNTAX_H_

#include <optional>
#include <string>

#include <llvm/ADT/StringRef.h>
#include <mlir/IR/MLIRContext.h>

namespace ferry {

// Turns lists of dimensions that are written as tensors into arrays, and MHLO's names into StableHLO's. Every line
// stays where it is. Nothing if `text` has neither. This goes by words alone, so it is for text that does not parse.
std::optional<std::string> UpgradeSyntax(llvm::StringRef text, mlir::MLIRContext& context);

}  // namespace ferry

#endif  // FERRY_MLIR_IO_OLD_SYNTAX_H_
