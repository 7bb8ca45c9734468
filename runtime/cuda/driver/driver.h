// The part of CUDA's driver API that Ferry uses. All of it is in CUDA 12.4.

#ifndef FERRY_RUNTIME_CUDA_DRIVER_DRIVER_H_
#define FERRY_RUNTIME_CUDA_DRIVER_DRIVER_H_

#include <cuda.h>

#include <array>
#include <bit>

#include "runtime/core/allocator.h"
#include "runtime/cuda/driver/shared_library.h"

// clang-format off
#define FERRY_DRIVER_FUNCTIONS(X)                                                                                   \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString)                                             \
  X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuDeviceTotalMem)                 \
  X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuCtxPushCurrent) X(cuCtxPopCurrent)                   \
  X(cuMemPoolCreate) X(cuMemPoolDestroy) X(cuMemPoolSetAttribute) X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync)      \
  X(cuMemPoolTrimTo) X(cuMemPoolGetAccess) X(cuMemPoolSetAccess) X(cuDeviceCanAccessPeer)                           \
  X(cuMemAlloc) X(cuMemFree) X(cuMemGetInfo) X(cuCtxGetDevice)                                                      \
  X(cuMemHostAlloc) X(cuMemFreeHost) X(cuMemHostGetDevicePointer) X(cuPointerGetAttributes)                         \
  X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) X(cuMemcpyPeerAsync)                               \
  X(cuMemsetD8Async) X(cuMemsetD16Async) X(cuMemsetD32Async)                                                        \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamQuery)                                      \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize)                                         \
  X(cuModuleLoadDataEx) X(cuModuleUnload) X(cuModuleGetFunction) X(cuFuncGetAttribute) X(cuFuncSetAttribute)        \
  X(cuLaunchKernel) X(cuLaunchCooperativeKernel) X(cuOccupancyMaxActiveBlocksPerMultiprocessor)                     \
  X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphCreate) X(cuGraphConditionalHandleCreate)                  \
  X(cuGraphAddNode) X(cuGraphDestroy) X(cuGraphInstantiateWithFlags) X(cuGraphExecDestroy) X(cuGraphLaunch)
// clang-format on

namespace ferry::cuda {

template <>
absl::Status ErrorOf(CUresult code);

struct Driver {
  static SharedLibrary Open() { return {"the NVIDIA driver", std::array{"libcuda.so.1"}}; }
  FERRY_FUNCTION_TABLE(FERRY_DRIVER_FUNCTIONS)
};

// For code that runs only once Load<Driver>() has succeeded.
const Driver& Cu();

// Makes a context the thread's current one, and restores the caller's own afterwards. A failure shows in the next call.
class ScopedContext {
 public:
  explicit ScopedContext(CUcontext context) : pushed_(Cu().cuCtxPushCurrent(context).ok()) {}
  ~ScopedContext() {
    CUcontext popped;
    if (pushed_) Cu().cuCtxPopCurrent(&popped).IgnoreError();
  }
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;

 private:
  const bool pushed_;
};

// The context that NVIDIA's libraries and other frameworks in the process use too.
absl::StatusOr<Owned<CUcontext>> RetainPrimaryContext(int ordinal);
// The newest CUDA that the driver serves, as in 13 for 13.2.
int DriverMajorVersion();

// It does not synchronize with the default stream, which others in the process may use.
absl::StatusOr<Owned<CUstream>> CreateCudaStream();
absl::StatusOr<Owned<CUevent>> CreateCudaEvent();

inline CUdeviceptr AddressOf(const Buffer& buffer) { return std::bit_cast<CUdeviceptr>(buffer.data()); }

// Libraries take device addresses as pointers.
template <typename T = void>
T* AsPointer(CUdeviceptr address) {
  return std::bit_cast<T*>(address);
}

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_DRIVER_DRIVER_H_
