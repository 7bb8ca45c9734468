// A stream of a GPU. A host thread keeps its order and resolves its events, so no callback ever runs on a thread of the
// driver. Its copies go through a CUDA stream of their own, and so overlap with kernels and with other streams' copies.

#ifndef FERRY_RUNTIME_CUDA_DRIVER_CUDA_STREAM_H_
#define FERRY_RUNTIME_CUDA_DRIVER_CUDA_STREAM_H_

#include <functional>
#include <memory>

#include "runtime/core/stream.h"
#include "runtime/cpu/cpu_stream.h"
#include "runtime/cuda/driver/driver.h"

namespace ferry::cuda {

class CudaStream final : public Stream {
 public:
  // Pageable memory passes through staging buffers from `pinned`.
  CudaStream(Device& device, CUcontext context, Allocator& pinned);

  EventRef Copy(CopyKind kind, Buffer from, Buffer to, EventRef after) override;
  EventRef Call(std::function<absl::Status()> work) override { return thread_.Call(std::move(work)); }

  // Copies on the caller's thread. The stream must be idle.
  absl::Status CopyNow(CopyKind kind, const Buffer& from, const Buffer& to);

 private:
  class Copier;

  // Shared with the queued copies, because an event's callback may destroy the stream.
  const std::shared_ptr<Copier> copier_;
  cpu::CpuStream thread_;
};

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_DRIVER_CUDA_STREAM_H_
