// Along which of its dimensions an op can be done piece by piece.

#ifndef FERRY_MLIR_PARTITION_FACTORS_H_
#define FERRY_MLIR_PARTITION_FACTORS_H_

#include <vector>

#include "mlir/lowering/core/emitter.h"

namespace ferry::partition {

using namespace lowering;  // NOLINT(google-build-using-namespace): this is one more lowering

// As in einsum, dimensions that are cut together have one label. A label that no result has is reduced.
struct Factors {
  static constexpr int64_t kWhole = -1;

  bool IsReduced(int64_t label) const { return !results.empty() && !llvm::is_contained(results[0], label); }

  std::vector<Dims> operands, results;
  int64_t count = 0;  // Labels are below it
  // Whether the pieces of a reduced label give the terms of a sum. Otherwise the op's combiner joins them.
  bool sums = false;
  // The operands in which the op is linear, all at once: done on their terms, it gives the terms of its result.
  Dims linear_in;
};

// An op without a rule has no labels.
Factors FactorsOf(Operation* op);

}  // namespace ferry::partition

#endif  // FERRY_MLIR_PARTITION_FACTORS_H_
