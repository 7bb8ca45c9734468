// One run of a program on several devices, which may be in several processes.

#ifndef FERRY_RUNTIME_DISTRIBUTED_LAUNCH_H_
#define FERRY_RUNTIME_DISTRIBUTED_LAUNCH_H_

#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "runtime/distributed/transport.h"
#include "runtime/executable/executable.h"

namespace ferry {

class LocalLinks;

// How long a device waits for the others: FERRY_COLLECTIVE_TIMEOUT in seconds, else 300.
absl::StatusOr<std::chrono::milliseconds> CollectiveTimeout();

// When the run of one member fails or is cancelled, those of the others fail at their next collective, if not sooner.
class Launch {
 public:
  struct Member {
    int device;  // Its number for the transport
    bool is_local;
  };

  // A member for each of the signature's devices. `signature` and `transport` outlive the launch; the latter may be
  // null if all members are local.
  Launch(const Signature& signature, std::vector<Member> members, Transport* transport,
         std::chrono::milliseconds timeout);
  ~Launch();

  // For RunOptions::peers. The launch must live until the run has ended.
  Peers& PeersOf(int member);
  // For when the run of a local member cannot even be started.
  void Fail(const absl::Status& cause);

 private:
  class Participant;

  const Signature& signature_;
  const std::vector<Member> members_;
  Transport* const transport_;  // Null unless there are collectives with other processes
  std::unique_ptr<LocalLinks> links_;
  std::vector<int> links_of_member_;  // Its number in links_, or -1
  std::vector<std::unique_ptr<Participant>> participants_;
};

struct DeviceRun {
  const LoadedExecutable* executable;
  std::span<const Tensor> arguments;
  RunOptions options;
  std::vector<Tensor> results;  // Set by RunSideBySide
};

// Runs the first on this thread, and each other on one of its own. Returns the failure that came first.
absl::Status RunSideBySide(std::span<DeviceRun> runs);

// Launches a program that has all its devices in this process. The runs are in the order of the devices.
absl::Status RunOnDevices(std::span<DeviceRun> runs);

}  // namespace ferry

#endif  // FERRY_RUNTIME_DISTRIBUTED_LAUNCH_H_
