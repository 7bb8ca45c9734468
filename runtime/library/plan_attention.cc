#include <algorithm>
#include <cstring>

#include "runtime/library/plan.h"

namespace ferry::library {
namespace {

// Each share of a head has its own sums of the keys' gradients. More cost memory, and fewer leave threads idle.
constexpr int64_t kEnoughShares = 128, kMaxShares = 16, kMinStripsOfShare = 4;
constexpr int64_t kMaxCachedHead = 2 << 20;       // bytes; a larger one leaves a core's cache anyway
constexpr int64_t kMostThreads = 32;              // more would reserve a workspace for many heads, which few pools use
constexpr double kMinParallelProducts = 1 << 20;  // fewer do not repay two forks

}  // namespace

Call PlanAttention(const AttentionProblem& problem) {
  constexpr int64_t kLanes = kMaxVectorBytes / sizeof(float);
  const bool of_gradients = problem.wanted == AttentionResults::kGradients;
  const int64_t heads = problem.batch * problem.heads,
                strips = problem.group * CeilDiv(problem.queries, kAttentionTile);
  const int64_t shares =
      std::clamp<int64_t>(std::min(CeilDiv(kEnoughShares, heads), strips / kMinStripsOfShare), 1, kMaxShares);
  const double products =
      static_cast<double>(heads * problem.group) * problem.queries * problem.keys * (problem.depth + problem.width);
  AttentionPlan plan = {problem,
                        RoundUp(problem.keys, kLanes),
                        RoundUp(problem.depth, kLanes),
                        RoundUp(problem.width, kLanes),
                        CeilDiv(std::max(problem.keys, problem.queries), kAttentionPiece),
                        of_gradients ? shares : 0,
                        products >= kMinParallelProducts};
  const int64_t both = plan.padded_depth + plan.padded_width;
  const int64_t lines = of_gradients ? 2 * kAttentionTile + 2 * both + plan.padded_depth : kAttentionTile + both;
  const int64_t head_bytes = (1 + plan.shares) * plan.rows * both * sizeof(float) + plan.pieces * sizeof(Magnitudes);
  const bool may_be_alone = head_bytes <= kMaxCachedHead && heads >= kAttentionHeadsPerThread;
  plan.strip_bytes = lines * kAttentionTile * sizeof(float);
  plan.most_threads = may_be_alone ? kMostThreads : 0;

  Call call = {of_gradients ? "ferry_attention_gradients_f32" : "ferry_attention_f32",
               std::vector<int64_t>(sizeof(plan) / sizeof(int64_t))};
  std::memcpy(call.parameters.data(), &plan, sizeof(plan));
  call.workspace_bytes = may_be_alone && heads >= kAttentionHeadsPerThread * kMostThreads ? 0 : heads * head_bytes;
  call.worker_scratch_bytes = plan.strip_bytes + (may_be_alone ? RoundUp(head_bytes, kMaxVectorBytes) : 0);
  return call;
}

}  // namespace ferry::library
