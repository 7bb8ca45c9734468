// Sorting by a comparator, and top-k.

#ifndef FERRY_MLIR_LOWERING_OPS_SORT_H_
#define FERRY_MLIR_LOWERING_OPS_SORT_H_

#include "mlir/lowering/core/legalizer.h"

namespace ferry::lowering {

// Sorts stably along `dim`, by a region of the old function.
Lowered Sort(Legalizer& b, ValueRange inputs, int64_t dim, mlir::Region& comparator);

// The `count` largest elements along the last dimension, and their positions in the type of the second result.
Lowered TopK(Legalizer& b, Value input, int64_t count);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_OPS_SORT_H_
