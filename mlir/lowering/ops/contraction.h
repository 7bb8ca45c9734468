// The element types of a sum of products, shared by dots and convolutions.

#ifndef FERRY_MLIR_LOWERING_OPS_CONTRACTION_H_
#define FERRY_MLIR_LOWERING_OPS_CONTRACTION_H_

#include "mlir/dialects/stablehlo/attributes.h"
#include "mlir/lowering/core/legalizer.h"

namespace ferry::lowering {

// The labels of an hlo.dot, and its result's rank.
struct DotLabels {
  Dims lhs;
  Dims rhs;
  int64_t rank = 0;
};

// Takes the first two operands of `op` to the type in which their products are summed, and the sums to the type of
// its result. Two quantized operands are multiplied as integers.
class Contraction {
 public:
  Contraction(Legalizer& b, Operation* op);

  Value lhs() const { return lhs_; }
  Value rhs() const { return rhs_; }
  // The dot of any parts of the operands, with the op's precision or algorithm.
  Value Dot(Value lhs, Value rhs, const DotLabels& labels) const;
  // `rhs_places` gives the dimension of `sums` that each dimension of the right operand became.
  Value Finish(Value sums, ArrayRef<int64_t> rhs_places) const;

 private:
  Value PlainDot(Value lhs, Value rhs, const DotLabels& labels) const;

  Legalizer& b_;
  Type lhs_element_;
  Type rhs_element_;
  Type result_element_;
  stablehlo::DotAlgorithmAttr algorithm_;  // may be null
  bool in_integers_;
  bool allows_tf32_;
  Value lhs_;
  Value rhs_;
};

// As dot_general orders its result: batch dimensions, then the left operand's, then the right one's.
DotLabels LabelDot(int64_t lhs_rank, int64_t rhs_rank, ArrayRef<int64_t> lhs_batch, ArrayRef<int64_t> rhs_batch,
                   ArrayRef<int64_t> lhs_summed, ArrayRef<int64_t> rhs_summed);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_OPS_CONTRACTION_H_
