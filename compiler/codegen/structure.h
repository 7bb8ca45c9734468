// Tells which ops can run the same code, such as the fusions of a model's layers.

#ifndef FERRY_COMPILER_CODEGEN_STRUCTURE_H_
#define FERRY_COMPILER_CODEGEN_STRUCTURE_H_

#include <cstdint>
#include <vector>

#include <mlir/IR/Operation.h>

namespace ferry {

// Comparable within one MLIR context.
using Structure = std::vector<uintptr_t>;

// `arguments` numbers the buffer of each operand and then each result, from zero up in order of first appearance.
Structure StructureOf(mlir::Operation* op, llvm::ArrayRef<int> arguments);

}  // namespace ferry

#endif  // FERRY_COMPILER_CODEGEN_STRUCTURE_H_
