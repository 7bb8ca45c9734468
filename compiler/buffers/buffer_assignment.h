// Gives every value of a scheduled function its place in memory.

#ifndef FERRY_COMPILER_BUFFERS_BUFFER_ASSIGNMENT_H_
#define FERRY_COMPILER_BUFFERS_BUFFER_ASSIGNMENT_H_

#include <span>
#include <vector>

#include <llvm/ADT/DenseMap.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "compiler/buffers/arena.h"
#include "compiler/buffers/liveness.h"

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
  int64_t position = 0;          // the number of a parameter or result, or the offset in the arena or the constants
  mlir::DenseElementsAttr data;  // of a constant, unless it was prepared
};

// A result that begins as a copy of a donated parameter, which nothing else then reads. A run may give both the same
// memory, and that copy must then do nothing.
struct Alias {
  int64_t parameter;
  int64_t result;
};

struct BufferAssignment {
  // Two values that share a slot are meant to; those in the arena or in one result may also overlap, at different
  // times.
  std::vector<Slot> slots;
  llvm::DenseMap<mlir::Value, int> slot_of_source;
  int64_t arena_bytes = 0;
  llvm::DenseMap<mlir::Operation*, FreeRoom> free_room;  // while an op runs; all of it, for one that is absent
  std::vector<Alias> aliases;
  // The function of an hlo.for_each has parameters, results and an arena of its own. Its slots follow the caller's.
  size_t own_slot_count = 0;
  llvm::DenseMap<mlir::Operation*, int64_t> arena_bytes_of_callee;

  std::span<Slot> own_slots() { return std::span(slots).first(own_slot_count); }

  int SlotOf(mlir::Value value) const { return slot_of_source.at(SourceOf(value)); }
  // Whether an hlo.copy has anything to do.
  bool Moves(mlir::Operation* copy) const {
    const int slot = SlotOf(copy->getResult(0));
    return slot != SlotOf(copy->getOperand(0)) && slots[slot].bytes > 0;
  }
  // Whether the op needs no code: a constant, a reshape, a terminator, or a copy that has nothing to do.
  bool IsIdle(mlir::Operation* op) const;
  // Whether it is the copy of an Alias, whose two sides may be the same memory.
  bool MayBeOneBuffer(mlir::Operation* op) const;
};

// Adds hlo.copy wherever a value must be in a particular buffer: loop state, branch results, scatter targets and the
// function's results. Most of these get one slot on both sides, and then cost nothing.
// `donated` lists the arguments whose memory a result may take over. With `lodges_in_results`, temporaries may lie in
// results that are written later. On failure it has emitted a diagnostic.
mlir::FailureOr<BufferAssignment> AssignBuffers(mlir::func::FuncOp function, int64_t alignment,
                                                llvm::ArrayRef<int64_t> donated = {}, bool lodges_in_results = false);

}  // namespace ferry

#endif  // FERRY_COMPILER_BUFFERS_BUFFER_ASSIGNMENT_H_
