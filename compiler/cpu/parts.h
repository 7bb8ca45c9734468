// Cuts a program into parts that the driver makes functions of. Threads compile those at the same time, and LLVM's time
// grows faster than a function does.

#ifndef FERRY_COMPILER_CPU_PARTS_H_
#define FERRY_COMPILER_CPU_PARTS_H_

#include "compiler/buffers/buffer_assignment.h"

namespace ferry::cpu {

struct Parts {
  // From the first op of each part to the op after its last, in the same block.
  llvm::DenseMap<mlir::Operation*, mlir::Operation*> ends;
  // The local slots that several functions use go to the start of the arena, before its buffers.
  llvm::DenseMap<int, int64_t> arena_positions;
  int64_t arena_bytes = 0;  // that they take
  bool is_long = false;     // so that not only its loops are parts
};

// With those in its regions.
int64_t CountSteps(mlir::Operation& op);

// An overlapping loop is a function by itself, so it is in no part, and shares locals as one.
Parts CutIntoParts(mlir::func::FuncOp function, const BufferAssignment& buffers);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_PARTS_H_
