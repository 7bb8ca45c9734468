// What a launch needs of an engine that moves bytes between processes.

#ifndef FERRY_RUNTIME_DISTRIBUTED_TRANSPORT_H_
#define FERRY_RUNTIME_DISTRIBUTED_TRANSPORT_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace ferry {

// Devices are named by their numbers among those of all processes. Thread-safe.
class Transport {
 public:
  struct Block {
    int peer;
    void* data;
    int64_t bytes;
    // A send meets a receive of the same two devices, tag and size. Those that are alike keep their order.
    uint64_t tag;
    // Of a program's send and recv. Its two sides may come far apart, and nothing else may wait behind it.
    bool is_message = false;
  };

  class Pending {
   public:
    // After this, the blocks' memory is not touched any more.
    virtual ~Pending() = default;
    // Fails when a peer is gone, the time-out has passed or the transport is closed.
    virtual absl::Status Await() = 0;
  };

  virtual ~Transport() = default;

  // The memory is on the device `self`, of this process.
  virtual absl::StatusOr<std::unique_ptr<Pending>> Start(int self, std::span<const Block> sends,
                                                         std::span<const Block> receives) = 0;
  // Gives each of `devices` all their `bytes`, in that order, and waits for it. Nothing if the engine has no better way
  // than sends and receives.
  virtual std::optional<absl::Status> AllGather(int /*self*/, std::span<const int> /*devices*/, const void* /*own*/,
                                                void* /*all*/, int64_t /*bytes*/) {
    return std::nullopt;
  }
  // Makes all that waits fail, here and at the peers, and all that is started later.
  virtual void Close(const absl::Status& cause) = 0;
};

// The processes of a job, and the key-value store through which they find each other.
struct Cluster {
  int process = 0, process_count = 1;
  std::vector<int> process_of_device;
  std::function<absl::Status(const std::string& key, const std::string& value)> put;
  // Waits for the key, until the time-out.
  std::function<absl::StatusOr<std::string>(const std::string& key)> get;
  std::chrono::milliseconds timeout{};
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_DISTRIBUTED_TRANSPORT_H_
