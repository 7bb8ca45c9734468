#include "mlir/dialects/stablehlo/compressed_factors.h"

#include "mlir/dialects/stablehlo/type_kinds.h"

namespace ferry::stablehlo {
namespace {

// Keeps the products of sizes below from overflowing.
constexpr int64_t kMaxBlockSize = 1 << 30;

bool IsBlockSize(int64_t size) { return size > 0 && size <= kMaxBlockSize; }

// Null after a failure.
mlir::Value ExtraOperand(Checker& check, DotGeneralOp op, llvm::StringRef name, int64_t number, mlir::Value factor) {
  check.That(number >= 2 && number < op->getNumOperands(), "", "has no extra operand {} for its {}", {number, name});
  if (check.failed()) return nullptr;
  check.That(RankOf(op->getOperand(number)) == RankOf(factor), "", "needs {} of rank {}", {name, RankOf(factor)});
  return check.failed() ? nullptr : op->getOperand(number);
}

void CheckScaling(Checker& check, DotGeneralOp op, TensorBlockScalingAttr scaling, mlir::Value factor) {
  const mlir::Value scales = ExtraOperand(check, op, "scales", scaling.getScaleIdx(), factor);
  if (const std::optional<int64_t> number = scaling.getZeroIdx()) {
    if (const mlir::Value zeros = ExtraOperand(check, op, "zero points", *number, factor))
      check.SameShapes("", {scales, zeros});
  }
  for (const mlir::DenseI64ArrayAttr list : {scaling.getStrides(), scaling.getSteps(), scaling.getBlockSizes()}) {
    if (list && !list.empty()) check.Length("", "the lists of its block scaling", list, RankOf(factor));
  }
  if (check.failed()) return;
  for (auto [dim, elements, count] : llvm::enumerate(ShapeOf(factor), ShapeOf(scales))) {
    if (elements == kDynamic || count == kDynamic || elements == 0) continue;
    const auto [size, step, stride] = DotGeneralOp::getBlocks(scaling, static_cast<int64_t>(dim), elements, count);
    const bool is_regular =
        IsBlockSize(size) && IsBlockSize(step) && IsBlockSize(stride) && size % step == 0 && stride % step == 0;
    const bool is_given = scaling.getBlockSizes() && !scaling.getBlockSizes().empty();
    check.That(is_regular && (is_given || elements % count == 0) && llvm::divideCeilSigned(elements, size) <= count &&
                   (step == stride || elements % (size / step * stride) == 0),
               "", "cannot share {} scales among the {} elements of dimension {} in such blocks",
               {count, elements, dim});
  }
}

void CheckSparsity(Checker& check, DotGeneralOp op, TensorSparsityAttr sparsity, mlir::Value factor,
                   DimList contracted) {
  if (const mlir::Value slots = ExtraOperand(check, op, "sparsity indices", sparsity.getIdx(), factor)) {
    check.SameShapes("", {factor, slots});
    check.That(IsOfKind(slots.getType(), kInteger), "", "needs integers as sparsity indices");
  }
  check.That(sparsity.getNumNonZero() == 1 && IsBlockSize(sparsity.getBlockSize()) && IsBlockSize(sparsity.getStride()),
             "", "needs a sparsity of 1 in N, and a stride above 0");
  check.Dimensions("", "its sparse dimension", sparsity.getDimension(), RankOf(factor));
  check.That(llvm::is_contained(contracted, sparsity.getDimension()), "", "must contract its sparse dimension");
  if (check.failed()) return;
  const int64_t stored = ShapeOf(factor)[sparsity.getDimension()];
  check.That(stored == kDynamic || (stored % sparsity.getStride() == 0 && stored <= INT64_MAX / kMaxBlockSize), "",
             "cannot cut {} sparse elements into groups with a stride of {}", {stored, sparsity.getStride()});
}

}  // namespace

TensorBlockScalingAttr DotGeneralOp::getScalingOf(unsigned factor) {
  const BlockScalingAttr both = getBlockScalingConfigAttr();
  return !both ? nullptr : factor == 0 ? both.getLhs() : both.getRhs();
}

TensorSparsityAttr DotGeneralOp::getSparsityOf(unsigned factor) {
  const SparsityAttr both = getSparsityConfigAttr();
  return !both ? nullptr : factor == 0 ? both.getLhs() : both.getRhs();
}

// A zero in a list leaves that dimension as it would be without the list.
DotGeneralOp::Blocks DotGeneralOp::getBlocks(TensorBlockScalingAttr scaling, int64_t dim, int64_t elements,
                                             int64_t scales) {
  const auto entry = [&](mlir::DenseI64ArrayAttr list, int64_t otherwise) {
    return list && !list.empty() && list[dim] != 0 ? list[dim] : otherwise;
  };
  const int64_t size = entry(scaling.getBlockSizes(), scales == 0 ? 0 : elements / scales);
  const int64_t step = entry(scaling.getSteps(), size);
  return {size, step, entry(scaling.getStrides(), step)};
}

Shape CheckCompressedFactor(Checker& check, DotGeneralOp op, unsigned factor) {
  const mlir::Value stored = op->getOperand(factor);
  const TensorBlockScalingAttr scaling = op.getScalingOf(factor);
  const TensorSparsityAttr sparsity = op.getSparsityOf(factor);
  check.That(op.getExtOperands().empty() || op.getBlockScalingConfigAttr() || op.getSparsityConfigAttr(), "",
             "has extra operands, but neither block scaling nor sparsity");
  check.That((!scaling && !sparsity) || IsOfKind(stored.getType(), kPlain), "", "cannot compress a quantized factor");
  if (scaling) CheckScaling(check, op, scaling, stored);
  Shape shape(ShapeOf(stored));
  if (!sparsity) return shape;
  const DotDimensionNumbersAttr dims = op.getDotDimensionNumbers();
  CheckSparsity(check, op, sparsity, stored,
                factor == 0 ? dims.getLhsContractingDimensions() : dims.getRhsContractingDimensions());
  if (!check.failed() && shape[sparsity.getDimension()] != kDynamic)
    shape[sparsity.getDimension()] *= sparsity.getBlockSize();
  return shape;
}

}  // namespace ferry::stablehlo
