// Gives every value of a scheduled function its place in memory.

#ifndef FERRY_COMPILER_BUFFER_ASSIGNMENT_H_
#define FERRY_COMPILER_BUFFER_ASSIGNMENT_H_

#include <vector>

#include <llvm/ADT/DenseMap.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "compiler/liveness.h"

namespace ferry {

struct Slot {
  enum class Kind : uint8_t {
    kParameter,
    kResult,
    kConstant,
    kArena,
    kLocal,  // small enough for registers or the stack
  };

  Kind kind;
  int64_t bytes;
  int64_t position = 0;          // the number of a parameter or result, or the offset in the arena
  mlir::DenseElementsAttr data;  // of a constant
};

struct BufferAssignment {
  // Two values that share a slot are meant to; arena slots may also overlap, at different times.
  std::vector<Slot> slots;
  llvm::DenseMap<mlir::Value, int> slot_of_source;
  int64_t arena_bytes = 0;

  int SlotOf(mlir::Value value) const { return slot_of_source.at(SourceOf(value)); }
};

// Adds hlo.copy wherever a value must be in a particular buffer: loop state, branch results, scatter targets and the
// function's results. Most of these get one slot on both sides, and then cost nothing.
// On failure it has emitted a diagnostic.
mlir::FailureOr<BufferAssignment> AssignBuffers(mlir::func::FuncOp function);

}  // namespace ferry

#endif  // FERRY_COMPILER_BUFFER_ASSIGNMENT_H_
