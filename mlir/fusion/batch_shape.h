// Finds the batch of small arrays in a loop that hlo-batch-last should make their last dimension.

#ifndef FERRY_MLIR_FUSION_BATCH_SHAPE_H_
#define FERRY_MLIR_FUSION_BATCH_SHAPE_H_

#include <algorithm>
#include <optional>

#include "mlir/hlo/ir/ops.h"

namespace ferry::hlo {

// The transposition that takes one dimension to the end, or none.
struct Move {
  int64_t dim = -1;

  bool operator==(const Move&) const = default;
  int64_t PlaceOf(int64_t old, int64_t rank) const {
    return dim < 0 || old < dim ? old : old == dim ? rank - 1 : old - 1;
  }
  Dims Apply(llvm::ArrayRef<int64_t> list) const {
    Dims moved(list);
    if (dim >= 0) std::rotate(moved.begin() + dim, moved.begin() + dim + 1, moved.end());
    return moved;
  }
  Dims PlacesOf(llvm::ArrayRef<int64_t> dims, int64_t rank) const {
    return llvm::map_to_vector<6>(dims, [&](int64_t old) { return old < rank ? PlaceOf(old, rank) : old; });
  }
};

struct BatchShape {
  int64_t count, lanes;

  // The batch is the first dimension, or follows that of a scan's trips.
  Move MoveOf(mlir::Value value) const;
  bool Moves(mlir::Value value) const { return MoveOf(value).dim >= 0; }
  int64_t MovedSize(mlir::ValueRange values) const;
};

// The size of the batch that gains most, if any repays transposing the loop's arrays before and after it.
std::optional<BatchShape> FindBatch(WhileOp loop, int64_t lanes);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_FUSION_BATCH_SHAPE_H_
