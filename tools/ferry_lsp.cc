// ferry-lsp: MLIR's language server with Ferry's dialects.

#include <mlir/Tools/mlir-lsp-server/MlirLspServerMain.h>

#include "mlir/io/dialects.h"

int main(int argc, char** argv) {
  mlir::DialectRegistry registry;
  ferry::RegisterDialects(registry);
  return mlir::failed(mlir::MlirLspServerMain(argc, argv, registry));
}
