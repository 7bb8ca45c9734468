#include "runtime/distributed/address.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

#include <absl/cleanup/cleanup.h>

#include "runtime/io/descriptor.h"
#include "runtime/os/status.h"

namespace ferry {
namespace {

// Empty if Linux does not tell.
std::string ThisMachine() {
  std::string boot;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), boot);
  std::error_code error;
  const std::string network = std::filesystem::read_symlink("/proc/self/ns/net", error);
  return boot.empty() || error ? "" : absl::StrCat(boot, " ", network);
}

// Connecting a datagram socket sends nothing. It only looks up the route.
std::optional<std::string> SourceTowards(const SocketAddress& peer) {
  const Descriptor probe(socket(peer.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!probe || connect(probe.get(), peer.get(), peer.size) != 0) return std::nullopt;
  return SocketAddress::Of(probe.get()).host();
}

// The first address of `host` that is this machine's.
absl::StatusOr<std::string> OwnAddressOf(const std::string& host) {
  FERRY_ASSIGN_OR_RETURN(const std::vector<SocketAddress> addresses, SocketAddress::Resolve(host));
  for (const SocketAddress& address : addresses) {
    const Descriptor probe(socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (probe && bind(probe.get(), address.get(), address.size) == 0) return address.host();
  }
  return InvalidArgument("'", host, "' is not an address of this machine");
}

// Of "host:port" or "[host]:port".
std::string HostOf(const std::string& endpoint) {
  if (endpoint.starts_with('[')) return endpoint.substr(1, endpoint.find(']') - 1);
  return endpoint.substr(0, endpoint.rfind(':'));
}

// Empty if `host` tells nothing about the way to other machines.
std::string AddressThatReaches(const std::string& host, const Site& site) {
  constexpr char kAnyPort[] = "9";
  if (host.empty()) return "";
  for (const SocketAddress& peer : SocketAddress::Resolve(host, kAnyPort).value_or(std::vector<SocketAddress>())) {
    if (peer.IsRelative()) continue;
    if (const std::optional<std::string> source = site.source_towards(peer)) return *source;
  }
  return "";
}

// The value of each process, once all have given theirs.
absl::StatusOr<std::vector<std::string>> Gather(const Cluster& cluster, const char* key, const std::string& own) {
  FERRY_RETURN_IF_ERROR(cluster.put(absl::StrCat(key, "/", cluster.process), own));
  std::vector<std::string> values(cluster.process_count);
  for (int process = 0; process < cluster.process_count; ++process) {
    FERRY_ASSIGN_OR_RETURN(values[process], cluster.get(absl::StrCat(key, "/", process)));
  }
  return values;
}

}  // namespace

absl::StatusOr<std::vector<SocketAddress>> SocketAddress::Resolve(const std::string& host, const std::string& port) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &found)) {
    return InvalidArgument("cannot resolve '", host, "': ", gai_strerror(error));
  }
  std::vector<SocketAddress> addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    SocketAddress& address = addresses.emplace_back();
    address.size = each->ai_addrlen;
    std::memcpy(&address.storage, each->ai_addr, address.size);
  }
  freeaddrinfo(found);
  return addresses;
}

SocketAddress SocketAddress::Of(int socket) {
  SocketAddress address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address.storage), &address.size);
  return address;
}

std::string SocketAddress::host() const {
  char text[NI_MAXHOST] = {};
  getnameinfo(get(), size, text, sizeof(text), nullptr, 0, NI_NUMERICHOST);
  return text;
}

std::string SocketAddress::port() const {
  char text[NI_MAXSERV] = {};
  getnameinfo(get(), size, nullptr, 0, text, sizeof(text), NI_NUMERICSERV);
  return text;
}

bool SocketAddress::IsRelative() const {
  std::string text = host();
  if (constexpr std::string_view kMapped = "::ffff:"; text.starts_with(kMapped)) text.erase(0, kMapped.size());
  return text.starts_with("127.") || text == "0.0.0.0" || text == "::1" || text == "::";
}

Site Site::Here(std::string coordinator) {
  const char* bind_address = std::getenv("FERRY_BIND_ADDRESS");
  return {ThisMachine(), bind_address ? bind_address : "", std::move(coordinator), SourceTowards};
}

absl::StatusOr<std::string> ChooseAddress(const Cluster& cluster, const Site& site) {
  FERRY_ASSIGN_OR_RETURN(const std::vector<std::string> machines, Gather(cluster, "machine", site.machine));
  const auto is_here = [&](const std::string& machine) { return !machine.empty() && machine == site.machine; };
  const bool is_one_machine = std::ranges::all_of(machines, is_here);

  absl::StatusOr<std::string> own;
  if (!site.bind_address.empty()) {
    own = OwnAddressOf(site.bind_address);
    if (!own.ok()) own = ErrorAt("FERRY_BIND_ADDRESS", own.status());
  } else if (is_one_machine) {
    own = OwnAddressOf("127.0.0.1");
    if (!own.ok()) own = OwnAddressOf("::1");
  } else {
    own = AddressThatReaches(HostOf(site.coordinator), site);
  }
  if (is_one_machine) return own;

  FERRY_ASSIGN_OR_RETURN(const std::vector<std::string> addresses, Gather(cluster, "address", own.value_or("")));
  for (int other = 0; other < cluster.process_count && own.ok() && own->empty(); ++other) {
    if (!is_here(machines[other])) own = AddressThatReaches(addresses[other], site);
  }
  if (!own.ok() || !own->empty()) return own;
  return absl::FailedPreconditionError(
      absl::StrCat("the job is on several machines, and the coordinator's address '", site.coordinator,
                   "' does not tell which network they share; set FERRY_BIND_ADDRESS to this machine's address on it"));
}

std::optional<std::string> InterfaceOf(const std::string& address) {
  ifaddrs* interfaces;
  if (getifaddrs(&interfaces) != 0) return std::nullopt;
  const absl::Cleanup release = [interfaces] { freeifaddrs(interfaces); };
  for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
    const int family = each->ifa_addr ? each->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    SocketAddress own;
    own.size = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    std::memcpy(&own.storage, each->ifa_addr, own.size);
    if (own.host() == address) return each->ifa_name;
  }
  return std::nullopt;
}

}  // namespace ferry
