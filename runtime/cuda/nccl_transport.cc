#include "runtime/cuda/nccl_transport.h"

#include <algorithm>
#include <cstdlib>
#include <future>
#include <map>
#include <mutex>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_join.h>

#include "runtime/cuda/communicator.h"
#include "runtime/cuda/gpu.h"
#include "runtime/distributed/address.h"

namespace ferry::cuda {
namespace {

// NCCL has no tags, and runs what it is given for one communicator in order. So each channel between two GPUs has its
// own, and so has each group that gathers. The rest share that of all the GPUs.
class NcclTransport final : public Transport {
 public:
  NcclTransport(const Nccl& nccl, Cluster cluster, std::span<Device* const> gpus)
      : nccl_(nccl), cluster_(std::move(cluster)), gpus_(gpus.begin(), gpus.end()) {
    const std::vector<int>& processes = cluster_.process_of_device;
    first_ = static_cast<int>(std::ranges::find(processes, cluster_.process) - processes.begin());
  }

  absl::Status Connect() {
    FERRY_ASSIGN_OR_RETURN(const ncclUniqueId id, ShareId(kAll, first_ == 0));
    const int ranks = static_cast<int>(cluster_.process_of_device.size()), end = first_ + std::ssize(gpus_);
    FERRY_RETURN_IF_ERROR(nccl_.ncclGroupStart());
    absl::Status status;
    for (int self = first_; self < end; ++self) status.Update(LinkOf(self, kAll).communicator.Join(id, ranks, self));
    status.Update(nccl_.ncclGroupEnd());
    for (int self = first_; self < end && status.ok(); ++self) status = LinkOf(self, kAll).communicator.Await();
    return status;
  }

  absl::StatusOr<std::unique_ptr<Pending>> Start(int self, std::span<const Block> sends,
                                                 std::span<const Block> receives) override {
    if (!sends.empty() && sends[0].is_message) return StartMessage(self, sends, /*is_send=*/true);
    if (!receives.empty() && receives[0].is_message) return StartMessage(self, receives, /*is_send=*/false);
    Communicator& all = LinkOf(self, kAll).communicator;
    auto moves = std::make_unique<Moves>(all, std::async(std::launch::deferred, [&all] { return all.Await(); }));
    FERRY_RETURN_IF_ERROR(Move(all, sends, receives));
    return moves;
  }

  std::optional<absl::Status> AllGather(int self, std::span<const int> devices, const void* own, void* all,
                                        int64_t bytes) override {
    const std::string name = "gather/" + absl::StrJoin(devices, ",");
    Link& link = LinkOf(self, name);
    FERRY_RETURN_IF_ERROR(JoinOnce(link, name, self, devices));
    FERRY_RETURN_IF_ERROR(link.communicator.Enqueue([&](ncclComm_t communicator, CUstream stream) {
      return nccl_.ncclAllGather(own, all, bytes, ncclInt8, communicator, stream);
    }));
    return link.communicator.Await();
  }

  void Close(const absl::Status& cause) override {
    closed_.StartCancel(absl::UnavailableError(
        absl::StrCat("the connections to the other processes were closed after: ", cause.message())));
    const std::lock_guard lock(mutex_);
    for (auto& [key, link] : links_) link->communicator.Abort();
  }

 private:
  static constexpr char kAll[] = "all";

  struct Link {
    Communicator communicator;
    bool has_joined = false;
    int64_t messages = 0;
    std::shared_future<absl::Status> last_message;
  };

  struct Moves final : Pending {
    Moves(Communicator& communicator, std::shared_future<absl::Status> done)
        : communicator(communicator), done(std::move(done)) {}
    ~Moves() override {
      if (!is_awaited) communicator.Abort();
      done.wait();
    }
    absl::Status Await() override { return is_awaited = true, done.get(); }

    Communicator& communicator;
    const std::shared_future<absl::Status> done;
    bool is_awaited = false;
  };

  Link& LinkOf(int self, const std::string& name) {
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Link>& link = links_[{self, name}];
    const CUcontext context = static_cast<Gpu*>(gpus_[self - first_])->context();
    if (!link) link.reset(new Link{{nccl_, context, cluster_.timeout, closed_}});
    return *link;
  }

  absl::StatusOr<ncclUniqueId> ShareId(const std::string& name, bool makes_it) const {
    ncclUniqueId id{};
    if (makes_it) {
      FERRY_RETURN_IF_ERROR(nccl_.ncclGetUniqueId(&id));
      FERRY_RETURN_IF_ERROR(cluster_.put("nccl/" + name, {id.internal, sizeof(id)}));
    } else {
      FERRY_ASSIGN_OR_RETURN(const std::string bytes, cluster_.get("nccl/" + name));
      bytes.copy(id.internal, sizeof(id));
    }
    return id;
  }

  absl::Status JoinOnce(Link& link, const std::string& name, int self, std::span<const int> devices) const {
    if (std::exchange(link.has_joined, true)) return absl::OkStatus();
    FERRY_ASSIGN_OR_RETURN(const ncclUniqueId id, ShareId(name, self == devices[0]));
    const auto rank = static_cast<int>(std::ranges::find(devices, self) - devices.begin());
    FERRY_RETURN_IF_ERROR(link.communicator.Join(id, static_cast<int>(devices.size()), rank));
    return link.communicator.Await();
  }

  absl::Status Move(Communicator& communicator, std::span<const Block> sends, std::span<const Block> receives) const {
    return communicator.Enqueue([&](ncclComm_t handle, CUstream stream) {
      for (const Block& block : sends)
        FERRY_RETURN_IF_ERROR(nccl_.ncclSend(block.data, block.bytes, ncclInt8, block.peer, handle, stream));
      for (const Block& block : receives)
        FERRY_RETURN_IF_ERROR(nccl_.ncclRecv(block.data, block.bytes, ncclInt8, block.peer, handle, stream));
      return absl::OkStatus();
    });
  }

  // On a thread of its own, because a send waits for its recv. It does that on the host: a kernel that waited would
  // keep a cooperative launch from starting, and block whatever synchronizes the GPU.
  std::unique_ptr<Pending> StartMessage(int self, std::span<const Block> given, bool is_send) {
    const int peer = given[0].peer;
    const std::array<int, 2> devices = {is_send ? self : peer, is_send ? peer : self};
    const std::string name = absl::StrCat("channel/", given[0].tag, "/", absl::StrJoin(devices, ","));
    std::vector<Block> blocks(given.begin(), given.end());
    for (Block& block : blocks) block.peer = is_send ? 1 : 0;
    Link& link = LinkOf(self, name);
    const std::string awaited = absl::StrCat("nccl/", name, "/", link.messages++);
    link.last_message = std::async(std::launch::async, [=, this, &link, before = link.last_message]() mutable {
      if (before.valid()) FERRY_RETURN_IF_ERROR(absl::Status(std::exchange(before, {}).get()));
      FERRY_RETURN_IF_ERROR(JoinOnce(link, name, self, devices));
      FERRY_RETURN_IF_ERROR(is_send ? cluster_.get(awaited).status() : cluster_.put(awaited, "awaited"));
      FERRY_RETURN_IF_ERROR(is_send ? Move(link.communicator, blocks, {}) : Move(link.communicator, {}, blocks));
      return link.communicator.Await();
    });
    return std::make_unique<Moves>(link.communicator, link.last_message);
  }

  const Nccl& nccl_;
  const Cluster cluster_;
  const std::vector<Device*> gpus_;
  int first_ = 0;  // The number of this process's first GPU
  CancellationManager closed_;
  std::mutex mutex_;
  std::map<std::pair<int, std::string>, std::unique_ptr<Link>> links_;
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
  // Before this one, a call that does not block keeps its state in the storage of the calling thread, which may end.
  constexpr int kOldestVersion = 2'27'00;
  int version = 0;
  FERRY_RETURN_IF_ERROR(nccl->ncclGetVersion(&version));
  if (version < kOldestVersion)
    return absl::FailedPreconditionError(
        absl::StrCat("NCCL's version is ", version, ", and Ferry needs 2.27 or later"));
  auto transport = std::make_unique<NcclTransport>(*nccl, cluster, gpus);
  FERRY_RETURN_IF_ERROR(transport->Connect());
  return transport;
}

}  // namespace ferry::cuda
