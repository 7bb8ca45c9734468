// Device memory and pinned host memory. Both allocators keep freed blocks and give the lowest out first, so that a
// repeated run calls no driver function for memory, and meets the addresses that its CUDA graphs were recorded with.

#ifndef FERRY_RUNTIME_CUDA_DRIVER_MEMORY_H_
#define FERRY_RUNTIME_CUDA_DRIVER_MEMORY_H_

#include <cstdint>
#include <memory>

#include "runtime/core/allocator.h"
#include "runtime/cuda/driver/driver.h"

namespace ferry::cuda {

// Of device memory.
inline constexpr int64_t kAlignment = 256;

constexpr int64_t Aligned(int64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

// On a stream-ordered pool of its own, if the GPU has pools. A block is ready for every stream, and must be idle when
// it is freed.
absl::StatusOr<std::unique_ptr<Allocator>> CreateDeviceAllocator(CUcontext context, int ordinal, int64_t total_bytes);

// The GPU can read and write it directly.
std::unique_ptr<Allocator> CreatePinnedAllocator(CUcontext context);

// Pins only what is large enough to gain from it.
std::unique_ptr<Allocator> CreateHostAllocator(Allocator& pinned, Allocator& pageable);

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_DRIVER_MEMORY_H_
