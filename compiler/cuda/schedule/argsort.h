// Sort and top-k: a bitonic network on tiles in shared memory, and merges of the sorted tiles.

#ifndef FERRY_COMPILER_CUDA_SCHEDULE_ARGSORT_H_
#define FERRY_COMPILER_CUDA_SCHEDULE_ARGSORT_H_

#include "compiler/cuda/schedule/writer.h"

namespace ferry::cuda {

// An hlo.argsort with no empty dimension.
struct Argsort {
  int keys, result;   // buffers
  kernel::Type type;  // of the keys
  bool is_unsigned;
  bool descending;
  int64_t rows, length, k;
};

void ScheduleArgsort(const Argsort& sort, kernel::Kernel& kernel);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_SCHEDULE_ARGSORT_H_
