// One GPU's end of an NCCL communicator. None of NCCL's calls blocks, so every wait can time out or be called off.

#ifndef FERRY_RUNTIME_CUDA_COMMUNICATOR_H_
#define FERRY_RUNTIME_CUDA_COMMUNICATOR_H_

#include <chrono>
#include <mutex>

#include <absl/functional/function_ref.h>

#include "runtime/async/cancellation.h"
#include "runtime/cuda/driver/driver.h"
#include "runtime/cuda/driver/libraries.h"

namespace ferry::cuda {

// One thread uses it at a time, but any may abort it.
class Communicator {
 public:
  // Waits end when `closed` is cancelled.
  Communicator(const Nccl& nccl, CUcontext context, std::chrono::milliseconds timeout, CancellationManager& closed)
      : nccl_(nccl), context_(context), timeout_(timeout), closed_(closed) {}
  ~Communicator();

  // These two only start their work. Each must be awaited before the next.
  absl::Status Join(const ncclUniqueId& id, int ranks, int rank);
  absl::Status Enqueue(absl::FunctionRef<absl::Status(ncclComm_t, CUstream)> calls);

  // After a failure the communicator is aborted.
  absl::Status Await();
  // Afterwards its kernels have ended, and touch no memory.
  void Abort();

 private:
  absl::StatusOr<bool> IsDone();

  const Nccl& nccl_;
  const CUcontext context_;
  const std::chrono::milliseconds timeout_;
  CancellationManager& closed_;

  std::mutex mutex_;
  Owned<CUstream> stream_;
  ncclComm_t handle_ = nullptr;
};

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_COMMUNICATOR_H_
