#ifndef FERRY_MLIR_IO_DIALECTS_H_
#define FERRY_MLIR_IO_DIALECTS_H_

#include <mlir/IR/DialectRegistry.h>

namespace ferry {

// Adds every dialect that Ferry reads or makes.
void RegisterDialects(mlir::DialectRegistry& registry);

}  // namespace ferry

#endif  // FERRY_MLIR_IO_DIALECTS_H_
