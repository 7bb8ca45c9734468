// Works out what a program makes of the scores of attention, as exact arithmetic would.

#ifndef FERRY_COMPILER_CUDA_LIBRARIES_SOFTMAX_READER_H_
#define FERRY_COMPILER_CUDA_LIBRARIES_SOFTMAX_READER_H_

#include <functional>

#include "compiler/cuda/libraries/polynomial.h"
#include "compiler/cuda/libraries/scores.h"

namespace ferry::cuda {

class SoftmaxReader {
 public:
  enum class Role : uint8_t { kOther, kProbabilities, kScoreGradients };

  // `origin` is kScore. `read_gradient` gets each other dot that the arithmetic takes in, with a layout in its SpaceOf,
  // and says whether that is kGradient.
  SoftmaxReader(const Scores& scores, Placed origin, std::function<bool(hlo::DotOp, const Layout&)> read_gradient)
      : scores_(scores), origin_(std::move(origin)), read_gradient_(std::move(read_gradient)) {}

  Role RoleOf(const Placed& array);

  // These hold once a value has had a role.
  double scale() const { return scale_; }
  // Whether a query sees only the keys up to its own place.
  bool is_causal() const { return is_causal_; }

 private:
  // Where the key is not after the query, and where it is.
  struct Halves {
    Polynomial past, future;

    bool operator==(const Halves&) const = default;
  };
  using Reading = std::optional<Halves>;

  Reading Read(mlir::Value value, const Layout& layout);
  Reading ReadOp(mlir::Operation* op, const Layout& layout);
  Reading ReadConstant(mlir::DenseElementsAttr elements, const Layout& layout) const;
  Reading ReadIota(hlo::IotaOp iota, const Layout& layout) const;
  Reading ReadDot(hlo::DotOp dot, const Layout& layout) const;
  Reading ReadMap(hlo::MapOp map, const Layout& layout);
  Reading ReadReduce(hlo::ReduceOp reduce, const Layout& layout);
  Reading ReadExp(const Halves& exponent);
  // `past` for all that a query sees, and zero for the rest.
  Halves Visible(const Polynomial& past) const { return {past, is_causal_ ? 0 : past}; }

  const Scores& scores_;
  const Placed origin_;
  const std::function<bool(hlo::DotOp, const Layout&)> read_gradient_;
  std::map<std::pair<mlir::Operation*, Layout>, Reading> readings_;
  double scale_ = 0;
  bool is_causal_ = false;
};

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_LIBRARIES_SOFTMAX_READER_H_
