// Loops that apply a function to one element at a time, for the combiners and comparators that are not elementwise:
// those with loops, effects or array ops of their own.

#ifndef FERRY_MLIR_LOWERING_CORE_SERIAL_H_
#define FERRY_MLIR_LOWERING_CORE_SERIAL_H_

#include "mlir/lowering/core/emitter.h"

namespace ferry::lowering {

// `function` gives scalars of `elements`.
Values MapSerially(Emitter& b, ValueRange inputs, mlir::TypeRange elements, Body function);

// These are as Emitter's, on inputs that are not empty. `dims` are ascending.
Values ReduceSerially(Emitter& b, ValueRange inputs, ValueRange inits, ArrayRef<int64_t> dims, Body combiner);
Values ScatterSerially(Emitter& b, ValueRange inputs, ValueRange updates, const Indexing& indexing, Body combiner);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_CORE_SERIAL_H_
