// A process calls those with lower numbers, and then answers those with higher ones. It publishes its address and two
// secrets: the password, which a caller sends with its number, and the reply that it gets for that.

#include "runtime/distributed/tcp_mesh.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/random.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <thread>

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include "runtime/distributed/address.h"
#include "runtime/os/status.h"

namespace ferry {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kSecretDigits = 32, kProcessDigits = 10;
constexpr int kSocketType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
// Beyond this many callers that have not said who they are, the oldest is dropped. If it was of the job, it calls
// again.
constexpr size_t kMaxUnknownCallers = 64;
constexpr auto kPauseBeforeCallingAgain = std::chrono::milliseconds(10);

absl::Status SystemError(const std::string& what, int error = errno) {
  return absl::UnavailableError(absl::StrCat(what, ": ", std::strerror(error)));
}

absl::StatusOr<std::string> NewSecret() {
  std::string bytes(kSecretDigits / 2, '\0');
  if (getrandom(bytes.data(), bytes.size(), 0) != std::ssize(bytes)) return SystemError("cannot make a secret");
  return absl::BytesToHexString(bytes);
}

// Takes as long wherever they differ.
bool StartsWithSecret(std::string_view text, std::string_view secret) {
  int difference = 0;
  for (size_t i = 0; i < secret.size(); ++i) difference |= text[i] ^ secret[i];
  return difference == 0;
}

struct Invitation {
  std::string host, port, password, reply;
};

// Returns false once the deadline has passed.
bool Await(std::span<pollfd> sockets, Clock::time_point deadline) {
  for (Clock::time_point now; (now = Clock::now()) < deadline;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now);
    if (poll(sockets.data(), sockets.size(), static_cast<int>(left.count())) > 0) return true;
  }
  return false;
}

bool Await(const Descriptor& socket, short event, Clock::time_point deadline) {
  pollfd watched = {socket.get(), event};
  return Await({&watched, 1}, deadline);
}

// A new connection has room for these few bytes.
bool Say(const Descriptor& socket, std::string_view text) {
  return send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL) == std::ssize(text);
}

// Adds what has arrived, up to `size` in all. Returns false if the connection has ended.
bool Hear(const Descriptor& socket, size_t size, std::string& heard) {
  std::string more(size - heard.size(), '\0');
  const ssize_t count = recv(socket.get(), more.data(), more.size(), 0);
  if (count > 0) heard.append(more, 0, count);
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

// No descriptor if the other end hung up.
absl::StatusOr<Descriptor> CallOnce(const SocketAddress& address, const Invitation& invitation, int self,
                                    Clock::time_point deadline) {
  absl::Status late = absl::DeadlineExceededError("it does not answer (FERRY_COLLECTIVE_TIMEOUT)");
  Descriptor line(socket(address.storage.ss_family, kSocketType, 0));
  if (!line) return SystemError("cannot open a socket");
  if (connect(line.get(), address.get(), address.size) != 0 && errno != EINPROGRESS)
    return SystemError("cannot connect");
  if (!Await(line, POLLOUT, deadline)) return late;
  int error = 0;
  socklen_t error_size = sizeof(error);
  getsockopt(line.get(), SOL_SOCKET, SO_ERROR, &error, &error_size);
  if (error != 0 && error != ECONNRESET) return SystemError("cannot connect", error);

  if (!Say(line, absl::StrFormat("%s%0*d", invitation.password, kProcessDigits, self))) return Descriptor();
  std::string reply;
  while (reply.size() < kSecretDigits) {
    if (!Await(line, POLLIN, deadline)) return late;
    if (!Hear(line, kSecretDigits, reply)) return Descriptor();
  }
  if (reply != invitation.reply) return absl::UnavailableError("what answers there is not of this job");
  return line;
}

absl::StatusOr<Descriptor> Call(const Cluster& cluster, int other, Clock::time_point deadline) {
  FERRY_ASSIGN_OR_RETURN(const std::string text, cluster.get(absl::StrCat("invitation/", other)));
  const std::vector<std::string> words = absl::StrSplit(text, ' ');
  if (words.size() != 4) return InvalidArgument("process ", other, " runs another version of Ferry");
  const Invitation invitation{words[0], words[1], words[2], words[3]};
  FERRY_ASSIGN_OR_RETURN(const auto addresses, SocketAddress::Resolve(invitation.host, invitation.port));
  for (;; std::this_thread::sleep_for(kPauseBeforeCallingAgain)) {
    absl::StatusOr<Descriptor> line = CallOnce(addresses[0], invitation, cluster.process, deadline);
    if (!line.ok()) {
      return ErrorAt(absl::StrCat("process ", other, " at ", invitation.host, ", port ", invitation.port),
                     line.status());
    }
    if (*line) return line;
  }
}

class Listener {
 public:
  absl::Status Open(const Cluster& cluster, const std::string& host) {
    FERRY_ASSIGN_OR_RETURN(password_, NewSecret());
    FERRY_ASSIGN_OR_RETURN(reply_, NewSecret());
    FERRY_ASSIGN_OR_RETURN(const auto addresses, SocketAddress::Resolve(host));
    socket_ = Descriptor(socket(addresses[0].storage.ss_family, kSocketType, 0));
    if (!socket_ || bind(socket_.get(), addresses[0].get(), addresses[0].size) != 0 ||
        listen(socket_.get(), SOMAXCONN) != 0) {
      return SystemError("cannot listen on " + host);
    }
    return cluster.put(absl::StrCat("invitation/", cluster.process),
                       absl::StrCat(host, " ", SocketAddress::Of(socket_.get()).port(), " ", password_, " ", reply_));
  }

  // Fills `lines` from `first` on. No caller is waited for, so one that stays silent holds up nobody.
  absl::Status Answer(std::vector<Descriptor>& lines, int first, Clock::time_point deadline) {
    for (int missing = first; missing < std::ssize(lines);) {
      if (lines[missing]) {
        ++missing;
        continue;
      }
      std::vector<pollfd> watched;
      watched.reserve(callers_.size() + 1);
      for (const Caller& caller : callers_) watched.push_back({caller.line.get(), POLLIN});
      watched.push_back({socket_.get(), POLLIN});
      if (!Await(watched, deadline)) {
        return absl::DeadlineExceededError(absl::StrCat("process ", missing, " has not connected to ",
                                                        SocketAddress::Of(socket_.get()).host(),
                                                        " in time (FERRY_COLLECTIVE_TIMEOUT)"));
      }
      for (size_t i = 0; i < callers_.size(); ++i) {
        if (watched[i].revents != 0) Identify(callers_[i], lines, first);
      }
      std::erase_if(callers_, [](const Caller& caller) { return !caller.line; });
      if (watched.back().revents != 0) FERRY_RETURN_IF_ERROR(Accept());
    }
    return absl::OkStatus();
  }

 private:
  struct Caller {
    Descriptor line;
    std::string greeting;
  };

  absl::Status Accept() {
    Descriptor line(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    const bool lacks_descriptors = !line && (errno == EMFILE || errno == ENFILE);
    if (lacks_descriptors && callers_.empty()) return SystemError("cannot accept a connection");
    if (line) callers_.push_back({std::move(line)});
    if (lacks_descriptors || callers_.size() > kMaxUnknownCallers) callers_.pop_front();
    return absl::OkStatus();
  }

  // Once the greeting is whole, the caller's line is either taken or closed.
  void Identify(Caller& caller, std::vector<Descriptor>& lines, int first) const {
    constexpr size_t kGreetingBytes = kSecretDigits + kProcessDigits;
    const bool is_open = Hear(caller.line, kGreetingBytes, caller.greeting);
    if (is_open && caller.greeting.size() < kGreetingBytes) return;
    Descriptor line = std::move(caller.line);
    int process;
    const bool is_expected = is_open && StartsWithSecret(caller.greeting, password_) &&
                             absl::SimpleAtoi(caller.greeting.substr(kSecretDigits), &process) && process >= first &&
                             process < std::ssize(lines) && !lines[process];
    if (is_expected && Say(line, reply_)) lines[process] = std::move(line);
  }

  Descriptor socket_;
  std::string password_, reply_;
  std::deque<Caller> callers_;
};

}  // namespace

absl::StatusOr<std::vector<Descriptor>> ConnectMesh(const Cluster& cluster, const std::string& address) {
  const Clock::time_point deadline = Clock::now() + cluster.timeout;
  Listener listener;
  if (cluster.process + 1 < cluster.process_count) FERRY_RETURN_IF_ERROR(listener.Open(cluster, address));
  std::vector<Descriptor> lines(cluster.process_count);
  for (int other = 0; other < cluster.process; ++other) {
    FERRY_ASSIGN_OR_RETURN(lines[other], Call(cluster, other, deadline));
  }
  FERRY_RETURN_IF_ERROR(listener.Answer(lines, cluster.process + 1, deadline));
  for (const Descriptor& line : lines) {
    constexpr int kOn = 1;
    if (line) setsockopt(line.get(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof(kOn));
  }
  return lines;
}

}  // namespace ferry
