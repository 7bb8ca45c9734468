#include "mlir/lowering/contraction.h"

#include <algorithm>

#include <mlir/IR/TypeUtilities.h>

#include "mlir/hlo/precision.h"
#include "mlir/lowering/quantization.h"
#include "mlir/stablehlo/ops.h"

namespace ferry::lowering {
namespace {

// Holds every one of `elements`, and has at least 32 bits. Narrower integers wrap alike when the sum is truncated.
Type AccumulatorType(Emitter& b, ArrayRef<Type> elements) {
  const bool integer = llvm::all_of(elements, [](Type element) { return element.isInteger(); });
  unsigned width = 32;
  for (Type element : elements) {
    if (integer || !element.isInteger()) width = std::max(width, PartType(element).getIntOrFloatBitWidth());
  }
  if (integer) return elements.back().getIntOrFloatBitWidth() == width ? elements.back() : b.Int(width);
  const Type part = width == 32 ? b.F32() : b.F64();
  return llvm::any_of(elements, IsComplex) ? mlir::ComplexType::get(part) : part;
}

bool AllowsTf32(Operation* op) {
  if (auto algorithm = op->getAttrOfType<stablehlo::DotAlgorithmAttr>("algorithm")) {
    return algorithm.getNumPrimitiveOperations() == 1 && algorithm.getLhsPrecisionType().getIntOrFloatBitWidth() < 32 &&
           algorithm.getRhsPrecisionType().getIntOrFloatBitWidth() < 32;
  }
  auto precisions = op->getAttrOfType<mlir::ArrayAttr>("precision_config");
  return !precisions || !llvm::is_contained(
                            precisions, stablehlo::PrecisionAttr::get(op->getContext(), stablehlo::Precision::HIGHEST));
}

}  // namespace

Contraction::Contraction(Legalizer& b, Operation* op)
    : b_(b),
      lhs_element_(mlir::getElementTypeOrSelf(op->getOperand(0))),
      rhs_element_(mlir::getElementTypeOrSelf(op->getOperand(1))),
      result_element_(mlir::getElementTypeOrSelf(op->getResult(0))),
      in_integers_(IsQuantized(lhs_element_) && IsQuantized(rhs_element_) && QuantizedAxis(lhs_element_) < 0),
      allows_tf32_(AllowsTf32(op)) {
  const Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  if (in_integers_) {
    const unsigned product_bits =
        StorageType(lhs_element_).getIntOrFloatBitWidth() + StorageType(rhs_element_).getIntOrFloatBitWidth();
    const Type integer = b.Int(product_bits <= 16 ? 32 : 64);
    lhs_ = Centered(b, b.Get(lhs), lhs_element_, integer);
    rhs_ = Centered(b, b.Get(rhs), rhs_element_, integer);
  } else {
    const Type accumulator =
        AccumulatorType(b, {ExpressedType(lhs_element_), ExpressedType(rhs_element_), ExpressedType(result_element_)});
    lhs_ = b.GetAs(lhs, accumulator);
    rhs_ = b.GetAs(rhs, accumulator);
  }
}

Value Contraction::Dot(Value lhs, Value rhs, const DotLabels& labels) const {
  const Value sums = b_.Dot(lhs, rhs, labels.lhs, labels.rhs, labels.rank);
  if (auto dot = sums.getDefiningOp<hlo::DotOp>(); dot && allows_tf32_ && PartType(ElementTypeOf(dot)).isF32()) {
    dot->setDiscardableAttr(hlo::kAllowsTf32, mlir::UnitAttr::get(dot.getContext()));
  }
  return sums;
}

Value Contraction::Finish(Value sums, ArrayRef<int64_t> rhs_places) const {
  if (!in_integers_) return Quantize(b_, b_.Convert(sums, ExpressedType(result_element_)), result_element_);
  const int64_t axis = QuantizedAxis(rhs_element_);
  return Rescale(b_, sums, lhs_element_, rhs_element_, axis < 0 ? axis : rhs_places[axis], result_element_);
}

DotLabels LabelDot(int64_t lhs_rank, int64_t rhs_rank, ArrayRef<int64_t> lhs_batch, ArrayRef<int64_t> rhs_batch,
                   ArrayRef<int64_t> lhs_summed, ArrayRef<int64_t> rhs_summed) {
  DotLabels labels{Dims(lhs_rank), Dims(rhs_rank)};
  int64_t next = 0;
  for (auto [left, right] : llvm::zip(lhs_batch, rhs_batch)) labels.lhs[left] = labels.rhs[right] = next++;
  for (int64_t dim : OtherDims(lhs_rank, lhs_batch, lhs_summed)) labels.lhs[dim] = next++;
  for (int64_t dim : OtherDims(rhs_rank, rhs_batch, rhs_summed)) labels.rhs[dim] = next++;
  labels.rank = next;
  for (auto [left, right] : llvm::zip(lhs_summed, rhs_summed)) labels.lhs[left] = labels.rhs[right] = next++;
  return labels;
}

}  // namespace ferry::lowering
