// Works out what a program makes of the scores of attention, as exact arithmetic would.

#ifndef FERRY_MLIR_ATTENTION_SOFTMAX_READER_H_
#define FERRY_MLIR_ATTENTION_SOFTMAX_READER_H_

#include <functional>

#include "mlir/attention/polynomial.h"
#include "mlir/attention/scores.h"

namespace ferry::attention {

// Tells the keys that a query sees from those that are hidden from it.
struct Mask {
  Placed array;              // of i1. Null for a causal mask, which hides the keys after the query's own place
  bool is_inverted = false;  // whether the array is true for what it hides

  bool is_causal() const { return !array.value; }
  bool operator==(const Mask&) const = default;
};

// What the softmax is taken of: `scale * score + bias_scale * bias`, and for a hidden key `fill`, alone or added.
struct Logits {
  double scale = 0;
  std::optional<Placed> bias;
  double bias_scale = 0;
  std::optional<Mask> mask;
  double fill = 0;
  bool adds_fill = false;
};

class SoftmaxReader {
 public:
  // The safe ones are zero, and not NaN, if all of a query's logits are -inf, as PyTorch's are.
  enum class Role : uint8_t { kOther, kProbabilities, kSafeProbabilities, kScoreGradients };
  enum class Masks : uint8_t {
    kAny,        // and any bias. A hidden key has the weight that its logit gives
    kVanishing,  // only a causal one whose fill is so low that hidden keys count as having no weight
  };

  // `origin` is kScore. `read_gradient` gets each other dot that the arithmetic takes in, with a layout in its SpaceOf,
  // and says whether that is kGradient.
  SoftmaxReader(const Scores& scores, Placed origin, Masks masks,
                std::function<bool(hlo::DotOp, const Layout&)> read_gradient)
      : scores_(scores), origin_(std::move(origin)), masks_(masks), read_gradient_(std::move(read_gradient)) {}

  Role RoleOf(const Placed& array);

  // Holds once a value has had a role.
  const Logits& logits() const { return logits_; }

 private:
  struct Halves {
    Polynomial seen, hidden;
    std::optional<Mask> mask;    // if the two differ
    std::optional<Placed> bias;  // if one has kBias

    // Without the mask or bias that it does not depend on.
    Halves Trimmed() &&;
    bool operator==(const Halves&) const = default;
  };
  using Reading = std::optional<Halves>;

  Reading Read(mlir::Value value, const Layout& layout);
  Reading ReadOp(mlir::Operation* op, const Layout& layout);
  Reading ReadConstant(mlir::DenseElementsAttr elements, const Layout& layout) const;
  Reading ReadIota(hlo::IotaOp iota, const Layout& layout) const;
  Reading ReadDot(hlo::DotOp dot, const Layout& layout) const;
  Reading ReadMap(hlo::MapOp map, const Layout& layout);
  Reading ReadInput(mlir::OpOperand& input, const Layout& layout);
  Reading ReadReduce(hlo::ReduceOp reduce, const Layout& layout);
  Reading ReadExp(const Halves& exponent);
  // `seen` for the keys that a query sees, and zero for the rest.
  Halves OnlySeen(const Polynomial& seen) const {
    return Halves{seen, logits_.mask ? 0 : seen, logits_.mask}.Trimmed();
  }
  // The same, but for every key that has a weight.
  Halves Weighted(const Polynomial& x) const { return masks_ == Masks::kVanishing ? OnlySeen(x) : Halves{x, x}; }

  const Scores& scores_;
  const Placed origin_;
  const Masks masks_;
  const std::function<bool(hlo::DotOp, const Layout&)> read_gradient_;
  std::map<std::pair<mlir::Operation*, Layout>, Reading> readings_;
  Reading peaked_;  // what kPeak is the largest of
  Logits logits_;
};

}  // namespace ferry::attention

#endif  // FERRY_MLIR_ATTENTION_SOFTMAX_READER_H_
