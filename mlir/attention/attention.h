// Finds softmax(q k) v and its gradients, and says them with hlo.attention. Either all that reads the scores is
// replaced, so that they are never stored, or nothing is.

#ifndef FERRY_MLIR_ATTENTION_ATTENTION_H_
#define FERRY_MLIR_ATTENTION_ATTENTION_H_

#include <array>

#include "mlir/attention/softmax_reader.h"

namespace ferry::attention {

class Attention {
 public:
  enum Input : uint8_t { kQueries, kKeys, kValues, kResultGradients };
  enum Output : uint8_t { kResult, kQueryGradients, kKeyGradients, kValueGradients };

  // `scores` must have a query axis, and outlive the result.
  static std::optional<Attention> Of(const Scores& scores, SoftmaxReader::Masks masks);

  // The value of kResultGradients is null unless has_gradients().
  llvm::ArrayRef<Placed> inputs() const { return inputs_; }
  // [batch, length, heads, depth]
  hlo::Dims ShapeOf(Input which) const;
  const Logits& logits() const { return logits_; }
  bool has_gradients() const { return First(kQueryGradients) != nullptr; }

  // Takes as outputs the conversions to `type` that are the only uses of the dots. False if there are none.
  bool Narrow(mlir::Type type);
  // The operands are converted to `type`, which the outputs must have. The gradients get `statistics` numbers for each
  // query. False if an input is made too late, and then nothing has changed.
  bool Rewrite(mlir::Type type, int64_t statistics);

 private:
  explicit Attention(const Scores& scores) : scores_(scores) {}

  bool Match(SoftmaxReader::Masks masks);
  bool Take(Input which, const Placed& array);
  bool TakeGradient(hlo::DotOp dot, const Layout& space);
  // The earliest op that gives one of the outputs from `least` on; perhaps null.
  mlir::Operation* First(Output least) const;
  mlir::Value ForEachScore(hlo::Builder& builder, const Placed& array) const;

  const Scores& scores_;
  std::array<Placed, 4> inputs_;
  llvm::SmallVector<std::pair<Output, Placed>, 4> outputs_;
  Logits logits_;
  bool is_safe_ = false;  // as Role::kSafeProbabilities
};

}  // namespace ferry::attention

#endif  // FERRY_MLIR_ATTENTION_ATTENTION_H_
