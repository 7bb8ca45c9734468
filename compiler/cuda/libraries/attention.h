// Attention on a GPU: cuDNN's fused kernels, or generated ones for a few queries.

#ifndef FERRY_COMPILER_CUDA_LIBRARIES_ATTENTION_H_
#define FERRY_COMPILER_CUDA_LIBRARIES_ATTENTION_H_

#include "mlir/attention/scores.h"

namespace ferry::cuda {

// As hlo::Target::call_attention.
bool RewriteAttention(hlo::DotOp dot);

// For scores with no query axis. Replaces the reader's result, or declines and returns false.
bool RewriteInChunks(const attention::Scores& scores);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_LIBRARIES_ATTENTION_H_
