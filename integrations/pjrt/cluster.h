// Finds the devices of a job's other processes through the framework's key-value store, and connects to them.

#ifndef FERRY_INTEGRATIONS_PJRT_CLUSTER_H_
#define FERRY_INTEGRATIONS_PJRT_CLUSTER_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "integrations/pjrt/entry.h"
#include "runtime/distributed/transport.h"
#include "runtime/executable/device.h"

namespace ferry::pjrt {

struct Job {
  std::vector<int> process_of_device;
  std::vector<std::string> kind_of_device;
  std::unique_ptr<Transport> transport;
};

// Returns once all `process_count` processes have called it. Devices are numbered in the order of their processes.
// `coordinator` is the "host:port" of the key-value store, or empty.
absl::StatusOr<Job> JoinJob(const PJRT_Client_Create_Args& args, const std::string& platform, int process,
                            int process_count, const std::string& coordinator, std::span<Device* const> devices);

}  // namespace ferry::pjrt

#endif  // FERRY_INTEGRATIONS_PJRT_CLUSTER_H_
