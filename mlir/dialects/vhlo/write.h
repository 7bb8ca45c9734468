// Writes a program as a VHLO artifact of any version.

#ifndef FERRY_MLIR_DIALECTS_VHLO_WRITE_H_
#define FERRY_MLIR_DIALECTS_VHLO_WRITE_H_

#include <llvm/Support/raw_ostream.h>
#include <mlir/IR/BuiltinOps.h>

#include "mlir/dialects/vhlo/version.h"

namespace ferry::vhlo {

// `module` is verified, and `version` lies between kOldestVersion and kNewestVersion. If that version cannot hold the
// program, the diagnostic names the op that needs the newest version, and that version. Without one, the first from
// kUsualVersion on that can is written.
mlir::LogicalResult Write(mlir::ModuleOp module, std::optional<Version> version, bool strip_debug_info,
                          llvm::raw_ostream& out);

}  // namespace ferry::vhlo

#endif  // FERRY_MLIR_DIALECTS_VHLO_WRITE_H_
