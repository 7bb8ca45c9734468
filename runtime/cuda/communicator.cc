#include "runtime/cuda/communicator.h"

#include <thread>

namespace ferry::cuda {
namespace {

// A wait that has lasted this long gives up its core between polls.
constexpr std::chrono::milliseconds kSpinTime(5);
constexpr std::chrono::microseconds kNap(100);

absl::Status AbortedError() { return absl::UnavailableError("an exchange with another process has failed"); }

}  // namespace

Communicator::~Communicator() {
  Abort();
  const ScopedContext scope(context_);
  stream_.reset();
}

absl::Status Communicator::Join(const ncclUniqueId& id, int ranks, int rank) {
  const ScopedContext scope(context_);
  const std::lock_guard lock(mutex_);
  FERRY_ASSIGN_OR_RETURN(stream_, CreateCudaStream());
  ncclConfig_t config{.blocking = 0};
  return nccl_.ncclCommInitRankConfig(&handle_, ranks, id, rank, &config);
}

absl::Status Communicator::Enqueue(absl::FunctionRef<absl::Status(ncclComm_t, CUstream)> calls) {
  const ScopedContext scope(context_);
  const std::lock_guard lock(mutex_);
  FERRY_RETURN_IF_ERROR(closed_.status());
  if (handle_ == nullptr) return AbortedError();
  FERRY_RETURN_IF_ERROR(nccl_.ncclGroupStart());
  absl::Status status = calls(handle_, stream_.get());
  status.Update(nccl_.ncclGroupEnd());
  return status;
}

absl::Status Communicator::Await() {
  const ScopedContext scope(context_);
  for (const auto start = std::chrono::steady_clock::now();;) {
    absl::StatusOr<bool> is_done = IsDone();
    const auto waited = std::chrono::steady_clock::now() - start;
    if (is_done.value_or(false)) return absl::OkStatus();
    if (is_done.ok() && waited > timeout_)
      is_done = absl::DeadlineExceededError("another process did not take part in time (FERRY_COLLECTIVE_TIMEOUT)");
    if (!is_done.ok()) {
      Abort();
      return is_done.status();
    }
    waited < kSpinTime ? std::this_thread::yield() : std::this_thread::sleep_for(kNap);
  }
}

// While a call is in progress, its kernels may not be on the stream yet.
absl::StatusOr<bool> Communicator::IsDone() {
  const std::lock_guard lock(mutex_);
  FERRY_RETURN_IF_ERROR(closed_.status());
  if (handle_ == nullptr) return AbortedError();
  ncclResult_t state = ncclSuccess;
  FERRY_RETURN_IF_ERROR(nccl_.ncclCommGetAsyncError(handle_, &state));
  if (state == ncclInProgress) return false;
  if (state != ncclSuccess) return ErrorOf(state);
  const CUresult progress = Cu().cuStreamQuery.pointer(stream_.get());
  if (progress != CUDA_SUCCESS && progress != CUDA_ERROR_NOT_READY) return ErrorOf(progress);
  return progress == CUDA_SUCCESS;
}

void Communicator::Abort() {
  const ScopedContext scope(context_);
  const std::lock_guard lock(mutex_);
  if (handle_ == nullptr) return;
  nccl_.ncclCommAbort(std::exchange(handle_, nullptr)).IgnoreError();
  Cu().cuStreamSynchronize(stream_.get()).IgnoreError();
}

}  // namespace ferry::cuda
