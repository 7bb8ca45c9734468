#include "compiler/cuda/libraries/attention.h"

#include "compiler/cuda/libraries/product.h"
#include "compiler/cuda/target/tuning.h"
#include "mlir/attention/attention.h"

namespace ferry::cuda {
namespace {

using attention::Attention;
using attention::Scores;

// cuDNN's limits on every GPU and in every version that Ferry supports.
constexpr int64_t kDepthMultiple = 8, kMaxDepth = 128, kMaxBatchOrHeads = 65535;

bool SuitsCudnn(llvm::ArrayRef<int64_t> shape) {
  return shape[3] % kDepthMultiple == 0 && shape[3] <= kMaxDepth && std::max(shape[0], shape[2]) <= kMaxBatchOrHeads &&
         llvm::isInt<32>(shape[0] * shape[1] * shape[2] * kMaxDepth);
}

bool RewriteForCudnn(const Scores& scores) {
  const mlir::Type type = SourceTypeOf(scores.dot->getOperand(0));
  if (!type.isBF16() && !type.isF16()) return false;
  std::optional<Attention> found = Attention::Of(scores, attention::SoftmaxReader::Masks::kVanishing);
  const auto has_type = [&](const attention::Placed& array) {
    return !array.value || hlo::ElementTypeOf(array.value) == type || SourceTypeOf(array.value) == type;
  };
  // cuDNN's results have the type of its operands, so the program must want no more than that.
  return found && llvm::all_of(found->inputs(), has_type) && SuitsCudnn(found->ShapeOf(Attention::kQueries)) &&
         SuitsCudnn(found->ShapeOf(Attention::kValues)) && found->Narrow(type) &&
         found->Rewrite(type, /*statistics=*/1);
}

}  // namespace

bool RewriteAttention(hlo::DotOp dot) {
  return llvm::any_of(llvm::seq(2U), [&](unsigned of_queries) {
    const std::optional<Scores> scores = Scores::Of(dot, of_queries, kMinAttentionLength);
    return scores && (scores->layout[scores->query] ? RewriteForCudnn(*scores) : RewriteInChunks(*scores));
  });
}

}  // namespace ferry::cuda
