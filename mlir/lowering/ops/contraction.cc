#include "mlir/lowering/ops/contraction.h"

#include <algorithm>

#include <mlir/IR/TypeUtilities.h>

#include "mlir/dialects/chlo/ops.h"
#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/hlo/ir/precision.h"
#include "mlir/lowering/core/quantization.h"
#include "mlir/lowering/ops/decompress.h"
#include "mlir/lowering/ops/elementwise.h"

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

bool AllowsTf32(Operation* op, stablehlo::DotAlgorithmAttr algorithm) {
  if (algorithm) {
    return algorithm.getNumPrimitiveOperations() == 1 && algorithm.getLhsPrecisionType().getIntOrFloatBitWidth() < 32 &&
           algorithm.getRhsPrecisionType().getIntOrFloatBitWidth() < 32;
  }
  auto precisions = op->getAttrOfType<mlir::ArrayAttr>("precision_config");
  const mlir::Attribute highest =
      mlir::isa<chlo::RaggedDotOp>(op)
          ? mlir::Attribute(chlo::PrecisionAttr::get(op->getContext(), stablehlo::Precision::HIGHEST))
          : stablehlo::PrecisionAttr::get(op->getContext(), stablehlo::Precision::HIGHEST);
  return !precisions || !llvm::is_contained(precisions, highest);
}

// Applies a function of real numbers to each part of a complex one.
Term OnParts(const Term& x, llvm::function_ref<Term(const Term&)> function) {
  if (!IsComplex(x.element())) return function(x);
  return Apply(Kind::complex, {function(Apply(Kind::real, {x})), function(Apply(Kind::imag, {x}))});
}

// The nearest value of `precision`, in the type of `x`.
Term RoundTo(Type precision, const Term& x) {
  constexpr int kTf32ExponentBits = 8, kTf32MantissaBits = 10;
  return OnParts(x, [&](const Term& real) {
    return precision.isTF32() ? ReducePrecision(real, kTf32ExponentBits, kTf32MantissaBits)
                              : real.To(precision).To(real.element());
  });
}

// What `x` has beyond its value in `precision`, itself in that precision. Zero if that value is not finite.
Term RestOf(Type precision, const Term& x) {
  return OnParts(x, [&](const Term& real) {
    const Term high = RoundTo(precision, real);
    return Select(IsFinite(high), RoundTo(precision, real - high), 0);
  });
}

}  // namespace

Contraction::Contraction(Legalizer& b, Operation* op)
    : b_(b),
      lhs_element_(mlir::getElementTypeOrSelf(op->getOperand(0))),
      rhs_element_(mlir::getElementTypeOrSelf(op->getOperand(1))),
      result_element_(mlir::getElementTypeOrSelf(op->getResult(0))),
      algorithm_(op->getAttrOfType<stablehlo::DotAlgorithmAttr>("algorithm")),
      in_integers_(IsQuantized(lhs_element_) && IsQuantized(rhs_element_) && QuantizedAxis(lhs_element_) < 0 &&
                   !algorithm_),
      allows_tf32_(AllowsTf32(op, algorithm_)) {
  const Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  if (in_integers_) {
    const unsigned product_bits =
        StorageType(lhs_element_).getIntOrFloatBitWidth() + StorageType(rhs_element_).getIntOrFloatBitWidth();
    const Type integer = b.Int(product_bits <= 16 ? 32 : 64);
    lhs_ = Centered(b, b.Get(lhs), lhs_element_, integer);
    rhs_ = Centered(b, b.Get(rhs), rhs_element_, integer);
    return;
  }
  llvm::SmallVector<Type> elements = {ExpressedType(lhs_element_), ExpressedType(rhs_element_)};
  auto dot = mlir::dyn_cast<stablehlo::DotGeneralOp>(op);
  if (dot) llvm::append_range(elements, ElementsOfScales(dot));
  if (algorithm_) elements.push_back(algorithm_.getAccumulationType());
  elements.push_back(ExpressedType(result_element_));
  const Type accumulator = AccumulatorType(b, elements);
  lhs_ = b.GetAs(lhs, accumulator);
  rhs_ = b.GetAs(rhs, accumulator);
  if (!dot) return;
  lhs_ = Decompress(b, dot, 0, lhs_);
  rhs_ = Decompress(b, dot, 1, rhs_);
}

Value Contraction::Dot(Value lhs, Value rhs, const DotLabels& labels) const {
  if (!algorithm_) return PlainDot(lhs, rhs, labels);
  const Type left = algorithm_.getLhsPrecisionType(), right = algorithm_.getRhsPrecisionType();
  const Type sum = algorithm_.getAccumulationType(), part = sum.isF64() ? sum : b_.F32();
  const auto dot = [&](const Term& x, const Term& y) {
    const Type element = IsComplex(x.element()) ? mlir::ComplexType::get(part) : part;
    return Term(b_, PlainDot(x.To(element), y.To(element), labels));
  };
  const Term x(b_, lhs), y(b_, rhs);
  if (algorithm_.getNumPrimitiveOperations() == 1) return RoundTo(sum, dot(RoundTo(left, x), RoundTo(right, y)));
  // From six products on, the pieces hold all of an f32, and the products that are left out are below its last place.
  if (algorithm_.getNumPrimitiveOperations() > 3) return RoundTo(sum, dot(x, y));
  // Three are those of two pieces each, without that of the two small ones.
  const Term x_rest = RestOf(left, x), y_rest = RestOf(right, y);
  return RoundTo(sum, dot(RoundTo(left, x) + x_rest, RoundTo(right, y) + y_rest) - dot(x_rest, y_rest));
}

Value Contraction::PlainDot(Value lhs, Value rhs, const DotLabels& labels) const {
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
