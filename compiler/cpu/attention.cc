#include "compiler/cpu/attention.h"

#include <cmath>

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "compiler/cpu/target/tuning.h"
#include "mlir/attention/attention.h"
#include "mlir/hlo/build/arrange.h"
#include "mlir/lowering/core/entry.h"

namespace ferry::cpu {
namespace {

using attention::Attention;
using attention::Scores;
using hlo::ShapeOf;

// The routine would not overflow where f16 does, and would round what is f64.
bool NeedsOwnType(mlir::Value value) {
  const mlir::Type type = hlo::ElementTypeOf(value);
  return !type.isF32() && !type.isBF16() && !type.isInteger(1);
}

bool Gains(const Scores& scores, const attention::Logits& logits) {
  if (hlo::SizeOf(scores.dot->getResult(0)) > kMaxStoredScores || (logits.mask && logits.mask->is_causal()))
    return true;
  const attention::Placed hider = logits.mask ? logits.mask->array : logits.bias.value_or(attention::Placed());
  const bool may_hide_tiles = hider.value && hider.layout[scores.query] && hider.layout[scores.key()];
  return scores.layout[scores.query].size * scores.layout[scores.key()].size >=
         (may_hide_tiles ? kMinMaskedScores : kMinUnmaskedScores);
}

// A bias that is a product of arrays, as ALiBi's is, has become part of a multiply-add. This makes it an array again,
// and returns the sums that it has changed. Storing it repays itself only if gradients would else store the scores.
llvm::SmallVector<hlo::MapOp> SeparateBiases(const Scores& scores) {
  llvm::SmallVector<hlo::MapOp> sums;
  if (scores.readers.size() == 1) return sums;
  const auto is_array = [&](mlir::Value factor) {
    return !scores.dependents.contains(factor) && !attention::SplatIn(factor);
  };
  for (const mlir::Value value : scores.dependents.keys()) {
    auto sum = value.getDefiningOp<hlo::MapOp>();
    if (!sum || sum.getKind() != hlo::Kind::mul_add || !llvm::all_of(sum.getInputs().take_front(2), is_array)) continue;
    mlir::OpBuilder ops(sum);
    const mlir::Value bias = hlo::Builder(ops, sum.getLoc()).Map(hlo::Kind::mul, sum.getInputs().take_front(2));
    sum->setOperands({bias, sum.getInputs()[2]});
    sum.setKind(hlo::Kind::add);
    sums.push_back(sum);
  }
  return sums;
}

void Contract(hlo::MapOp sum) {
  mlir::Operation* product = sum.getInputs()[0].getDefiningOp();
  sum->setOperands({product->getOperand(0), product->getOperand(1), sum.getInputs()[1]});
  sum.setKind(hlo::Kind::mul_add);
  product->erase();
}

bool Rewrite(const Scores& scores) {
  if (!scores.layout[scores.query] || llvm::any_of(scores.dependents.keys(), NeedsOwnType)) return false;
  std::optional<Attention> found = Attention::Of(scores, attention::SoftmaxReader::Masks::kAny);
  return found && std::isnormal(static_cast<float>(found->logits().scale)) && Gains(scores, found->logits()) &&
         found->Rewrite(mlir::Float32Type::get(scores.dot->getContext()), library::kAttentionStatistics);
}

library::ScoreStrides StridesOf(mlir::Value array) {
  if (!array) return {};
  hlo::Dims strides = hlo::DenseStrides(ShapeOf(array));
  for (auto [stride, size] : llvm::zip(strides, ShapeOf(array))) stride = size == 1 ? 0 : stride;
  return {true, strides[0], strides[1], strides[2], strides[3]};
}

}  // namespace

bool RewriteAttention(hlo::DotOp dot) {
  // Generated loops stop at sizes that a run decides, and the routine's would not.
  if (dot->getParentOfType<mlir::func::FuncOp>()->hasAttr(lowering::kSizesAttribute)) return false;
  return llvm::any_of(llvm::seq(2U), [&](unsigned of_queries) {
    const std::optional<Scores> scores = Scores::Of(dot, of_queries, kMinAttentionLength);
    if (!scores) return false;
    const llvm::SmallVector<hlo::MapOp> sums = SeparateBiases(*scores);
    if (Rewrite(*scores)) return true;
    llvm::for_each(sums, Contract);
    return false;
  });
}

library::Call PlanAttention(hlo::AttentionOp op) {
  const llvm::ArrayRef<int64_t> queries = ShapeOf(op.getInputs()[0]), values = ShapeOf(op.getInputs()[2]);
  return library::PlanAttention({.batch = queries[0],
                                 .queries = queries[1],
                                 .keys = values[1],
                                 .heads = values[2],
                                 .group = queries[2] / values[2],
                                 .depth = queries[3],
                                 .width = values[3],
                                 .mask = StridesOf(op.getMask()),
                                 .bias = StridesOf(op.getBias()),
                                 .is_causal = op.getCausal(),
                                 .adds_fill = op.getAddsFill(),
                                 .is_safe = op.getSafe(),
                                 .scale = static_cast<float>(op.getScale().convertToDouble()),
                                 .fill = static_cast<float>(op.getFill().convertToDouble()),
                                 .wanted = static_cast<library::AttentionResults>(op.getNumResults())});
}

}  // namespace ferry::cpu
