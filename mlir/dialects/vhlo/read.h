// Reads a VHLO artifact of any version, and upgrades it on the way.
//
// MLIR's own bytecode reader trusts the counts in a file, and aborts on damaged ones. This one checks them all. It also
// builds stablehlo ops directly, where that one would need a pass over vhlo ops afterwards.

#ifndef FERRY_MLIR_DIALECTS_VHLO_READ_H_
#define FERRY_MLIR_DIALECTS_VHLO_READ_H_

#include <llvm/ADT/StringRef.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

namespace ferry::vhlo {

inline constexpr llvm::StringLiteral kNoUnsignedF8 = "the type f8E5M3FNU is not supported";

inline constexpr llvm::StringLiteral kMagic = "ML\xEFR";

// `bytes` start with kMagic. The module is not verified, and may hold sdy ops, without their shardings. On failure it
// has emitted a diagnostic at `file`.
mlir::OwningOpRef<mlir::ModuleOp> Read(llvm::StringRef bytes, mlir::Location file, int max_region_depth);

// Tells an artifact from plain MLIR bytecode, and from other files.
bool IsPortable(llvm::StringRef bytes);

}  // namespace ferry::vhlo

#endif  // FERRY_MLIR_DIALECTS_VHLO_READ_H_
