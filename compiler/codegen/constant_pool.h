// Collects Executable.constants.

#ifndef FERRY_COMPILER_CODEGEN_CONSTANT_POOL_H_
#define FERRY_COMPILER_CODEGEN_CONSTANT_POOL_H_

#include <string>
#include <string_view>

#include "compiler/buffers/buffer_assignment.h"

namespace ferry {

class ConstantPool {
 public:
  // Appends to `bytes`, which outlives it.
  ConstantPool(std::string& bytes, int64_t alignment) : bytes_(bytes), alignment_(alignment) {}

  // Gives a position to each constant slot that has elements of at least `min_bytes`. Equal ones share theirs.
  void Place(BufferAssignment& buffers, int64_t min_bytes);
  // Returns the position.
  int64_t Add(std::string_view bytes);

 private:
  std::string& bytes_;
  const int64_t alignment_;
  llvm::DenseMap<mlir::Attribute, int64_t> positions_;
};

}  // namespace ferry

#endif  // FERRY_COMPILER_CODEGEN_CONSTANT_POOL_H_
