// Integer arrays whose elements are a linear function of their position, as `arange(n)[:, None] * hop + arange(w)` is.

#ifndef FERRY_MLIR_OPTIMIZE_CORE_PROGRESSION_H_
#define FERRY_MLIR_OPTIMIZE_CORE_PROGRESSION_H_

#include <optional>
#include <utility>

#include "mlir/hlo/build/builder.h"

namespace ferry::hlo {

// The element at i is `first + sum(steps[d] * i[d])`. A dimension of size 1 has step 0.
struct Progression {
  // The least and the greatest element.
  std::pair<int64_t, int64_t> RangeIn(llvm::ArrayRef<int64_t> shape) const;

  int64_t first = 0;
  Dims steps;
};

// For a constant, or a short formula of iotas and constants in which nothing wraps around.
std::optional<Progression> ProgressionOf(mlir::Value value);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_OPTIMIZE_CORE_PROGRESSION_H_
