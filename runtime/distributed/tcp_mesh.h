// Connects each process of a job with each other one, and with nothing else.

#ifndef FERRY_RUNTIME_DISTRIBUTED_TCP_MESH_H_
#define FERRY_RUNTIME_DISTRIBUTED_TCP_MESH_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "runtime/distributed/transport.h"
#include "runtime/io/descriptor.h"

namespace ferry {

// A non-blocking socket for each process, and none for this one. All processes call it. It listens on `address`, only
// until it returns, and the two ends of a connection show each other secrets that they have from the key-value store.
absl::StatusOr<std::vector<Descriptor>> ConnectMesh(const Cluster& cluster, const std::string& address);

}  // namespace ferry

#endif  // FERRY_RUNTIME_DISTRIBUTED_TCP_MESH_H_
