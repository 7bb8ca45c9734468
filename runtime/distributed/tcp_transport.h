// TCP between the CPU devices of several processes.

#ifndef FERRY_RUNTIME_DISTRIBUTED_TCP_TRANSPORT_H_
#define FERRY_RUNTIME_DISTRIBUTED_TCP_TRANSPORT_H_

#include <memory>
#include <string>

#include "runtime/distributed/transport.h"

namespace ferry {

// `address` is this process's, from ChooseAddress. Returns once all processes have called it, with no port left open.
absl::StatusOr<std::unique_ptr<Transport>> ConnectTcp(const Cluster& cluster, const std::string& address);

}  // namespace ferry

#endif  // FERRY_RUNTIME_DISTRIBUTED_TCP_TRANSPORT_H_
