// The algebra of sparse updates. A scatter costs only its updates, and so should a sum with one, a choice between an
// array and its update, or a transpose, pad, slice or gather of one. Each rule moves such an op into the scatter.

#ifndef FERRY_MLIR_OPTIMIZE_UPDATES_H_
#define FERRY_MLIR_OPTIMIZE_UPDATES_H_

#include "mlir/optimize/core/rewrite.h"
#include "mlir/optimize/core/view_map.h"

namespace ferry::hlo {

// The rules. Each gives null unless an operand is a few updates of a large array.

// add_updates.cc
mlir::Value FoldSumIntoUpdates(MapOp sum, Builder& builder);
// move_updates.cc
mlir::Value FoldSelectIntoUpdates(MapOp select, Builder& builder);
mlir::Value FoldViewIntoUpdates(const ViewMap& map, ViewOp op, Builder& builder);
mlir::Value FoldPadIntoUpdates(PadOp op, Builder& builder);
mlir::Value FoldConcatenateIntoUpdates(ConcatenateOp op, Builder& builder);
mlir::Value FoldGatherIntoUpdates(GatherOp op, Builder& builder);

// In a loop, cuts a few updates of a complex array into one scatter for each part, as the rules need.
Replacement SeparateUpdates(ScatterOp op, Builder& builder);

// What the rules share.

using Updates = llvm::SmallVector<ScatterOp>;

// Bounds the searches for an array under its updates, and for the signs of its zeros.
inline constexpr int kMaxUpdateSearch = 64;

// The scatters that make `value` of an array that `is_base` accepts, first to last, if they change little and stand in
// `user`'s block. Else none. They serve `user` alone, unless it `may_share` them.
Updates UpdatesIn(mlir::Value value, mlir::Operation* user, llvm::function_ref<bool(mlir::Value)> is_base,
                  bool may_share = false);
mlir::Value WithoutReshapes(mlir::Value value);
// How many updated elements still count as few.
int64_t MaxUpdatesOf(mlir::Value array);
// Whether `array` is a loop's state, perhaps after updates, and so lies in memory.
bool IsUpdatedState(mlir::Value array);
bool IsZeros(mlir::Value value);
bool Adds(ScatterOp op);
bool Sets(ScatterOp op);

// Applies only the updates at whose places `flags` is `wanted`.
mlir::Value UpdateWhere(ScatterOp op, mlir::Value array, mlir::Value flags, bool wanted, Builder& builder);
// For a scatter or a reduction of one array. `combine` builds with `builder`.
void BuildCombiner(mlir::Operation* op, Builder& builder,
                   llvm::function_ref<mlir::Value(mlir::Value old, mlir::Value given)> combine);
ScatterOp CloneOnto(ScatterOp scatter, mlir::Value array, Builder& builder);
// Replaces `loop` by one that also carries `init`, and returns that state in its body. `next` builds at the body's end.
mlir::Value AddState(WhileOp& loop, mlir::Value init, llvm::function_ref<mlir::Value(Builder&)> next);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_OPTIMIZE_UPDATES_H_
