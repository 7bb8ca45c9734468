// Chooses the one address of this machine on which a process meets the others of its job.

#ifndef FERRY_RUNTIME_DISTRIBUTED_ADDRESS_H_
#define FERRY_RUNTIME_DISTRIBUTED_ADDRESS_H_

#include <sys/socket.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "runtime/distributed/transport.h"

namespace ferry {

// Of IPv4 or IPv6, with a port.
struct SocketAddress {
  // `host` is a name or a number. The result is not empty.
  static absl::StatusOr<std::vector<SocketAddress>> Resolve(const std::string& host, const std::string& port = "0");
  // The near end of a socket.
  static SocketAddress Of(int socket);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  // As numbers.
  std::string host() const;
  std::string port() const;
  // Loopback and the wildcard: what means another machine on each machine.
  bool IsRelative() const;

  sockaddr_storage storage = {};
  socklen_t size = sizeof(storage);
};

// Where a process runs, and what it has been told.
struct Site {
  // Reads FERRY_BIND_ADDRESS.
  static Site Here(std::string coordinator);

  // Equal for processes that reach each other over loopback: those of one boot and one network namespace.
  std::string machine;
  std::string bind_address;  // May be empty
  std::string coordinator;   // "host:port", or empty
  // The address from which this machine would send to `peer`, if it has a route.
  std::function<std::optional<std::string>(const SocketAddress& peer)> source_towards;
};

// The first of these that applies: the bind address; loopback, if all processes are on one machine; the address that
// reaches the coordinator; the one that reaches another machine of the job. The last is for the coordinator's own
// machine, which may know it only as a wildcard or as loopback. All processes call it.
absl::StatusOr<std::string> ChooseAddress(const Cluster& cluster, const Site& site);

// The name of the network interface that has `address`.
std::optional<std::string> InterfaceOf(const std::string& address);

}  // namespace ferry

#endif  // FERRY_RUNTIME_DISTRIBUTED_ADDRESS_H_
