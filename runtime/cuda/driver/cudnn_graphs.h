// NVIDIA's header-only front end to cuDNN's graphs, which is the supported way to ask for fused attention. It expects
// to be linked with cuDNN and CUDA's runtime. Ferry links neither, so the objects here hide those functions from it.
// They work once Load<Cudnn>() has succeeded, in the GPU's context.

#ifndef FERRY_RUNTIME_CUDA_DRIVER_CUDNN_GRAPHS_H_
#define FERRY_RUNTIME_CUDA_DRIVER_CUDNN_GRAPHS_H_

#include <algorithm>

#include "runtime/cuda/driver/driver.h"
#include "runtime/cuda/driver/libraries.h"

// NOLINTBEGIN(readability-identifier-naming)
namespace cudnn_frontend::detail {

#define FERRY_FORWARD_TO_CUDNN(name)                                                                                \
  inline constexpr auto name =                                                                                      \
      [](auto... arguments) { /* NOLINT(bugprone-macro-parentheses) */                                              \
                              return ferry::cuda::OpenOnce<ferry::cuda::Cudnn>().second.name.pointer(arguments...); \
      };
FERRY_CUDNN_GRAPH_FUNCTIONS(FERRY_FORWARD_TO_CUDNN)

inline cudaError_t AsRuntimeError(const absl::Status& status) { return status.ok() ? cudaSuccess : cudaErrorUnknown; }

inline constexpr auto cudaGetErrorString = [](cudaError_t) { return "the driver failed"; };
inline constexpr auto cudaGetDevice = [](int* device) {
  return AsRuntimeError(ferry::cuda::Cu().cuCtxGetDevice(device));
};
// The front end reads no other property.
inline constexpr auto cudaGetDeviceProperties = [](cudaDeviceProp* properties, int device) {
  return AsRuntimeError(
      ferry::cuda::Cu().cuDeviceGetAttribute(&properties->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
};
inline constexpr auto cudaMemsetAsync = [](void* to, int byte, size_t bytes, cudaStream_t stream) {
  return AsRuntimeError(ferry::cuda::Cu().cuMemsetD8Async(std::bit_cast<CUdeviceptr>(to), byte, bytes, stream));
};
// It copies one length for each of a batch, from memory that is gone before a recorded graph runs. A fill needs none.
inline constexpr auto cudaMemcpyAsync = [](void* to, const void* from, size_t bytes, cudaMemcpyKind,
                                           cudaStream_t stream) {
  const std::span words(static_cast<const float*>(from), bytes / sizeof(float));
  const auto word = std::bit_cast<uint32_t>(words.front());
  if (std::ranges::count(words, word, std::bit_cast<uint32_t, float>) != std::ssize(words))
    return cudaErrorNotSupported;
  return AsRuntimeError(ferry::cuda::Cu().cuMemsetD32Async(std::bit_cast<CUdeviceptr>(to), word, words.size(), stream));
};
// These serve to choose a plan by timing, which Ferry does not ask for.
inline constexpr auto cudaEventCreate = [](auto...) { return cudaErrorNotSupported; };
inline constexpr auto cudaDeviceSynchronize = cudaEventCreate, cudaEventDestroy = cudaEventCreate,
                      cudaEventRecord = cudaEventCreate, cudaEventSynchronize = cudaEventCreate,
                      cudaEventElapsedTime = cudaEventCreate;

}  // namespace cudnn_frontend::detail
// NOLINTEND(readability-identifier-naming)

#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cudnn_frontend.h>

#endif  // FERRY_RUNTIME_CUDA_DRIVER_CUDNN_GRAPHS_H_
