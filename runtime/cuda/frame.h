// One run on a GPU: its addresses, its stream, and its traffic with the host.

#ifndef FERRY_RUNTIME_CUDA_FRAME_H_
#define FERRY_RUNTIME_CUDA_FRAME_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include <absl/functional/function_ref.h>

#include "runtime/async/cancellation.h"
#include "runtime/cuda/driver/kernels.h"
#include "runtime/cuda/gpu.h"

namespace ferry::cuda {

// A range of memory in any run of one executable.
struct Place {
  // Frame::bases() starts with these, and goes on with the parameters and the results.
  enum Base { kArena, kWorkspace, kConstants, kStopFlag, kFirstParameter };

  Place operator+(int64_t bytes) const { return {base, offset + bytes, this->bytes - bytes}; }

  int base = kArena;
  int64_t offset = 0, bytes = 0;
};

// For the run's thread, with the GPU's context current.
class Frame {
 public:
  // Does Executable.transfers[index].
  using Exchanger = absl::FunctionRef<absl::Status(int64_t index, Stream& stream, void* const* buffers)>;

  Frame(Gpu& gpu, Lane& lane, std::span<const CUdeviceptr> bases, CancellationManager& cancellation,
        Exchanger exchange);
  // Stops what a failed run left on the stream, and waits for it.
  ~Frame();

  Gpu& gpu() const { return gpu_; }
  Lane& lane() const { return lane_; }
  std::span<const CUdeviceptr> bases() const { return bases_; }
  CUdeviceptr operator[](const Place& place) const { return bases_[place.base] + place.offset; }

  // Where commands go: the lane's stream, or the one that is recording.
  CUstream stream() const { return stream_; }
  // A new graph of what `enqueue` enqueues.
  absl::StatusOr<Owned<CUgraph>> Record(absl::FunctionRef<absl::Status()> enqueue);

  // Launches the kernel of kernels.h that takes these arguments, with about `threads` threads.
  template <typename Arguments>
  absl::Status Launch(Arguments arguments, int64_t threads = 1) {
    return Launch(Arguments::kName, &arguments, threads);
  }
  // Copies an array of any strides. The dimensions may be in any order.
  absl::Status CopyStrided(CUdeviceptr from, CUdeviceptr to, int element_bytes,
                           std::vector<kernels::StridedCopy::Dimension> dims, double scale = 1);

  // The rest cannot be recorded.

  // Waits for all that is enqueued. Fails if the run is cancelled.
  absl::Status Wait();
  // Waits, and reads an unsigned number of up to 4 bytes.
  absl::StatusOr<uint32_t> Read(const Place& place);

  // Values cross through copies of their own, so that the GPU runs the commands after a send, and those before a recv,
  // while the host takes its turn. A send is finished by the next Wait, Send or Receive.
  absl::Status Send(int64_t transfer, std::span<const Place> values);
  absl::Status Receive(int64_t transfer, std::span<const Place> values);
  // Waits, and does a collective or a custom call on the run's own memory. `index` is as in abi::Context::transfer.
  absl::Status ExchangeInPlace(int64_t index, std::span<const Place> values);

 private:
  absl::Status Launch(const char* kernel, void* arguments, int64_t threads);
  absl::Status FinishSend();
  absl::Status AllocateCopies(std::span<const Place> values);
  absl::Status Exchange(int64_t transfer);

  Gpu& gpu_;
  Lane& lane_;
  CUstream stream_;
  const std::span<const CUdeviceptr> bases_;
  CancellationManager& cancellation_;
  const CancellationManager::Token cancellation_token_;
  const Exchanger exchange_;

  std::optional<int64_t> unfinished_send_;
  std::vector<void*> copies_;   // Of the latest transfer's values
  std::vector<Buffer> in_use_;  // Until the next Wait
};

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_FRAME_H_
