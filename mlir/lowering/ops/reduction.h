// Reductions, with what is known of their combiners put to use.

#ifndef FERRY_MLIR_LOWERING_OPS_REDUCTION_H_
#define FERRY_MLIR_LOWERING_OPS_REDUCTION_H_

#include "mlir/lowering/core/scalar_function.h"
#include "mlir/lowering/core/window.h"

namespace ferry::lowering {

Values ReduceWindow(Emitter& b, ValueRange inputs, ValueRange inits, ArrayRef<int64_t> sizes,
                    const WindowAttributes& attributes, const ScalarFunction& combiner);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_OPS_REDUCTION_H_
