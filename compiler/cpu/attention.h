// Attention on the CPU, which runtime/library/attention runs without storing its scores.

#ifndef FERRY_COMPILER_CPU_ATTENTION_H_
#define FERRY_COMPILER_CPU_ATTENTION_H_

#include "mlir/hlo/ir/ops.h"
#include "runtime/library/plan.h"

namespace ferry::cpu {

// As hlo::Target::call_attention.
bool RewriteAttention(hlo::DotOp dot);

library::Call PlanAttention(hlo::AttentionOp op);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_ATTENTION_H_
