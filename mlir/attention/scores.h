// A dot that may make the scores of attention, and the ops that read it.

#ifndef FERRY_MLIR_ATTENTION_SCORES_H_
#define FERRY_MLIR_ATTENTION_SCORES_H_

#include <llvm/ADT/MapVector.h>

#include "mlir/attention/axes.h"

namespace ferry::attention {

inline constexpr int64_t kMaxAttentionOps = 400;  // between scores and results; bounds the search and its recursion

// Its axes are numbered: batches..., query, key, heads..., groups of queries that share a key..., depth.
struct Scores {
  // A dot of what comes of the scores with another array.
  struct Reader {
    hlo::DotOp dot;
    Placed weights, other, result;
  };

  // Operand `of_queries` of the dot holds the queries. If they are fewer than `min_length`, they are all groups, and
  // there is no query axis. Nothing unless the keys are that many, all that depends on the dot ends in other dots, and
  // all allow a lower precision.
  static std::optional<Scores> Of(hlo::DotOp dot, unsigned of_queries, int64_t min_length);

  size_t key() const { return query + 1; }
  size_t depth() const { return layout.size() - 1; }
  // Whether it has just the axes of keys and values, or else just those of queries.
  bool HasAxes(const Layout& other, bool of_keys) const;

  hlo::DotOp dot;
  Layout layout;
  size_t query = 0, first_group = 0;
  Placed queries, keys;
  // The values between the dot and its readers, in order; with a layout if they have one element for each score.
  llvm::MapVector<mlir::Value, std::optional<Layout>> dependents;
  llvm::SmallVector<Reader, 4> readers;
};

}  // namespace ferry::attention

#endif  // FERRY_MLIR_ATTENTION_SCORES_H_
