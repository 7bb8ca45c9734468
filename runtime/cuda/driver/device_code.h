// For the C++ files that ptx_library of ptx.bzl compiles for a GPU.

#ifndef FERRY_RUNTIME_CUDA_DRIVER_DEVICE_CODE_H_
#define FERRY_RUNTIME_CUDA_DRIVER_DEVICE_CODE_H_

#include <stdint.h>

#define FERRY_KERNEL extern "C" __attribute__((nvptx_kernel)) void

namespace ferry::cuda::kernels {

// An element of an array in global memory.
template <typename T>
auto& At(uint64_t address, uint64_t index = 0) {
  return reinterpret_cast<__attribute__((address_space(1))) T*>(address)[index];
}

// Spreads [0, count) over a one-dimensional grid of any size.
template <typename Body>
void ForEachIndex(uint64_t count, Body body) {
  const uint64_t block = __nvvm_read_ptx_sreg_ntid_x(), threads = block * __nvvm_read_ptx_sreg_nctaid_x();
  for (uint64_t i = block * __nvvm_read_ptx_sreg_ctaid_x() + __nvvm_read_ptx_sreg_tid_x(); i < count; i += threads) {
    body(i);
  }
}

inline uint64_t Nanoseconds() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

}  // namespace ferry::cuda::kernels

#endif  // FERRY_RUNTIME_CUDA_DRIVER_DEVICE_CODE_H_
