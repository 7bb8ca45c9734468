// Device code for TestProgram::gpu_commands. Numbers are i64 unless said otherwise.

#include "runtime/cuda/driver/device_code.h"

namespace ferry::cuda::kernels {

FERRY_KERNEL scale(uint64_t count, uint64_t values, uint64_t factor, uint64_t products) {
  ForEachIndex(At<int64_t>(count),
               [&](uint64_t i) { At<int64_t>(products, i) = At<int64_t>(values, i) * At<int64_t>(factor); });
}

FERRY_KERNEL add(uint64_t addend, uint64_t sum) { At<int64_t>(sum) += At<int64_t>(addend); }

FERRY_KERNEL count_down(uint64_t counter, uint64_t flag) { At<uint8_t>(flag) = At<int64_t>(counter)-- > 0; }

// Of f64.
FERRY_KERNEL divide_by_three(uint64_t count, uint64_t dividend, uint64_t quotients) {
  ForEachIndex(At<int64_t>(count), [&](uint64_t i) { At<double>(quotients, i) = At<double>(dividend) / 3; });
}

FERRY_KERNEL wait_for(uint64_t flag) {
  while (At<volatile int32_t>(flag) == 0) continue;
}

}  // namespace ferry::cuda::kernels
