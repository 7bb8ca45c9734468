#include "runtime/cuda/nccl_transport.h"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>

#include <absl/cleanup/cleanup.h>

#include "runtime/async/cancellation.h"
#include "runtime/cuda/driver/nccl.h"
#include "runtime/cuda/gpu.h"
#include "runtime/distributed/address.h"

namespace ferry::cuda {

template <>
absl::Status ErrorOf(ncclResult_t code) {
  return absl::UnavailableError(absl::StrCat(code == ncclRemoteError ? "another process has failed" : "failed",
                                             " (NCCL status ", static_cast<int>(code), "; NCCL_DEBUG=WARN says more)"));
}

namespace {

// clang-format off
#define FERRY_NCCL_FUNCTIONS(X)                                                        \
  X(ncclGetUniqueId) X(ncclCommInitRank) X(ncclCommAbort) X(ncclCommGetAsyncError)     \
  X(ncclGroupStart) X(ncclGroupEnd) X(ncclSend) X(ncclRecv)
// clang-format on

struct Nccl {
  static SharedLibrary Open() { return {"NCCL", {"libnccl.so.2"}}; }
  FERRY_FUNCTION_TABLE(FERRY_NCCL_FUNCTIONS)
};

// NCCL has no tags: it matches sends and receives in their order.
class NcclTransport final : public Transport {
 public:
  NcclTransport(const Nccl& nccl, std::chrono::milliseconds timeout) : nccl_(nccl), timeout_(timeout) {}
  ~NcclTransport() override {
    for (Rank& rank : ranks_) {
      const ScopedContext scope(rank.context);
      Abort(rank);
      rank.stream.reset();
    }
  }

  absl::Status Connect(const Cluster& cluster, std::span<Device* const> gpus) {
    const std::vector<int>& processes = cluster.process_of_device;
    first_ = static_cast<int>(std::ranges::find(processes, cluster.process) - processes.begin());
    ncclUniqueId id{};
    if (first_ == 0) {
      FERRY_RETURN_IF_ERROR(nccl_.ncclGetUniqueId(&id));
      FERRY_RETURN_IF_ERROR(cluster.put("nccl", {id.internal, sizeof(id)}));
    }
    FERRY_ASSIGN_OR_RETURN(const std::string bytes, cluster.get("nccl"));
    bytes.copy(id.internal, sizeof(id));

    FERRY_RETURN_IF_ERROR(nccl_.ncclGroupStart());
    absl::Status status;
    for (int number = first_; Device* gpu : gpus) {
      Rank& rank = ranks_.emplace_back();
      const ScopedContext scope(rank.context = static_cast<Gpu*>(gpu)->context());
      absl::StatusOr<Owned<CUstream>> stream = CreateCudaStream();
      status.Update(stream.status());
      rank.stream = std::move(stream).value_or(nullptr);
      status.Update(nccl_.ncclCommInitRank(&rank.communicator, static_cast<int>(processes.size()), id, number++));
    }
    status.Update(nccl_.ncclGroupEnd());
    return status;
  }

  absl::StatusOr<std::unique_ptr<Pending>> Start(int self, std::span<const Block> sends,
                                                 std::span<const Block> receives) override {
    Rank& rank = ranks_[self - first_];
    auto moves = std::make_unique<Moves>(*this, rank);
    const ScopedContext scope(rank.context);
    const std::lock_guard lock(rank.mutex);
    FERRY_RETURN_IF_ERROR(closed_.status());
    FERRY_RETURN_IF_ERROR(nccl_.ncclGroupStart());
    absl::Status status;
    for (const Block& block : sends)
      status.Update(
          nccl_.ncclSend(block.data, block.bytes, ncclInt8, block.peer, rank.communicator, rank.stream.get()));
    for (const Block& block : receives)
      status.Update(
          nccl_.ncclRecv(block.data, block.bytes, ncclInt8, block.peer, rank.communicator, rank.stream.get()));
    status.Update(nccl_.ncclGroupEnd());
    FERRY_RETURN_IF_ERROR(status);
    return moves;
  }

  // A rank that is busy aborts its own communicator, when it sees this.
  void Close(const absl::Status& cause) override {
    closed_.StartCancel(absl::UnavailableError(
        absl::StrCat("the connections to the other processes were closed after: ", cause.message())));
    for (Rank& rank : ranks_) {
      const ScopedContext scope(rank.context);
      if (const std::unique_lock lock(rank.mutex, std::try_to_lock); lock) Abort(rank);
    }
  }

 private:
  struct Rank {
    CUcontext context = nullptr;
    Owned<CUstream> stream;
    std::mutex mutex;
    ncclComm_t communicator = nullptr;
  };

  struct Moves final : Pending {
    Moves(NcclTransport& transport, Rank& rank) : transport(transport), rank(rank) {}
    ~Moves() override {
      if (is_done) return;
      const ScopedContext scope(rank.context);
      const std::lock_guard lock(rank.mutex);
      transport.closed_.StartCancel(absl::UnavailableError("an exchange with another process has failed"));
      transport.Abort(rank);
      Cu().cuStreamSynchronize(rank.stream.get()).IgnoreError();
    }

    absl::Status Await() override {
      const ScopedContext scope(rank.context);
      for (const Deadline deadline = Deadline::clock::now() + transport.timeout_;; std::this_thread::yield()) {
        const CUresult state = Cu().cuStreamQuery.pointer(rank.stream.get());
        const std::lock_guard lock(rank.mutex);
        FERRY_RETURN_IF_ERROR(transport.closed_.status());
        ncclResult_t error = ncclSuccess;
        FERRY_RETURN_IF_ERROR(transport.nccl_.ncclCommGetAsyncError(rank.communicator, &error));
        if (error != ncclSuccess && error != ncclInProgress) return ErrorOf(error);
        is_done = state == CUDA_SUCCESS;
        if (state != CUDA_ERROR_NOT_READY) return is_done ? absl::OkStatus() : ErrorOf(state);
        if (Deadline::clock::now() > deadline)
          return absl::DeadlineExceededError("another process did not take part in time (FERRY_COLLECTIVE_TIMEOUT)");
      }
    }

    NcclTransport& transport;
    Rank& rank;
    bool is_done = false;
  };

  void Abort(Rank& rank) const {
    if (rank.communicator != nullptr) nccl_.ncclCommAbort(std::exchange(rank.communicator, nullptr)).IgnoreError();
  }

  const Nccl& nccl_;
  const std::chrono::milliseconds timeout_;
  int first_ = 0;  // The number of this process's first GPU
  std::deque<Rank> ranks_;
  CancellationManager closed_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> ConnectNccl(const Cluster& cluster,
                                                       const absl::StatusOr<std::string>& address,
                                                       std::span<Device* const> gpus) {
  // Only the environment tells NCCL where to listen. It reads that while its first communicator is made.
  static constexpr char kInterfaceVariable[] = "NCCL_SOCKET_IFNAME";
  std::optional<std::string> interface;
  if (std::getenv(kInterfaceVariable) == nullptr) {
    FERRY_RETURN_IF_ERROR(address.status());
    interface = InterfaceOf(*address);
  }
  if (interface) setenv(kInterfaceVariable, ("=" + *interface).c_str(), /*replace=*/1);  // "=" asks for the exact name
  const absl::Cleanup restore = [&] {
    if (interface) unsetenv(kInterfaceVariable);
  };

  FERRY_ASSIGN_OR_RETURN(const Nccl* nccl, Load<Nccl>());
  auto transport = std::make_unique<NcclTransport>(*nccl, cluster.timeout);
  FERRY_RETURN_IF_ERROR(transport->Connect(cluster, gpus));
  return transport;
}

}  // namespace ferry::cuda
