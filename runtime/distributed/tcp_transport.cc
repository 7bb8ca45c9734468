// A receiver asks for each block, and only then is it sent. Bytes thus go straight from the sender's memory to the
// receiver's, nothing piles up in between, and no block holds up another that is wanted sooner.

#include "runtime/distributed/tcp_transport.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "runtime/distributed/tcp_mesh.h"
#include "runtime/os/status.h"

namespace ferry {
namespace {

// What a send and its receive agree on.
struct Key {
  int32_t from, to;
  uint64_t tag;
  int64_t bytes;

  auto operator<=>(const Key&) const = default;
};

// As it crosses the network.
struct Header {
  enum Kind : uint64_t { kRequest, kBlock };

  int64_t message_bytes() const { return sizeof(Header) + (kind == kBlock ? key.bytes : 0); }

  Kind kind;
  Key key;
};
static_assert(std::has_unique_object_representations_v<Header> && std::endian::native == std::endian::little);

// Of the blocks of one call of Start.
struct Progress {
  size_t unfinished = 0;
  absl::Status failure;
  std::condition_variable has_ended;
};

struct Memory {
  char* data = nullptr;
  Progress* progress = nullptr;

  void Finish() const {
    if (progress && --progress->unfinished == 0) progress->has_ended.notify_one();
  }
  void Fail(const absl::Status& cause) const {
    if (!progress) return;
    progress->failure.Update(cause);
    progress->has_ended.notify_one();
  }
};

absl::Status Lost(const std::string& how) {
  return absl::UnavailableError("another process has failed, or does not answer: " + how);
}

// The connection to one process. No call blocks.
class Link {
 public:
  Link(int process, Descriptor socket) : process_(process), socket_(std::move(socket)) {}

  const absl::Status& failure() const { return failure_; }
  bool has_output() const { return !outbox_.empty(); }
  pollfd Watch() const {
    return {failure_.ok() ? socket_.get() : -1, static_cast<short>(POLLIN | (has_output() ? POLLOUT : 0))};
  }

  void Receive(const Key& key, Memory memory) {
    receives_.emplace(key, memory);
    outbox_.push_back({{Header::kRequest, key}});
  }

  void Send(const Key& key, Memory memory) {
    if (const auto request = requests_.find(key); request != requests_.end()) {
      requests_.erase(request);
      outbox_.push_back({{Header::kBlock, key}, memory});
    } else {
      sends_.emplace(key, memory);
    }
  }

  void Write() {
    while (has_output()) {
      iovec pieces[kMaxPieces];
      msghdr message = {.msg_iov = pieces};
      for (auto next = outbox_.begin(); next != outbox_.end() && message.msg_iovlen + 2 <= kMaxPieces; ++next) {
        const int64_t of_header = std::min<int64_t>(next->done, sizeof(Header));
        pieces[message.msg_iovlen++] = {reinterpret_cast<char*>(&next->header) + of_header, sizeof(Header) - of_header};
        if (next->header.kind == Header::kBlock) pieces[message.msg_iovlen++] = next->RestOfBlock();
      }
      int64_t count = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
      if (!HasMoved(count)) return;
      while (count > 0) {
        Message& first = outbox_.front();
        count -= first.Advance(count);
        if (!first.is_whole()) return;
        first.memory.Finish();
        outbox_.pop_front();
      }
    }
  }

  void Read() {
    while (failure_.ok()) {
      const bool in_header = incoming_.done < int64_t{sizeof(Header)};
      const iovec piece = in_header ? iovec{reinterpret_cast<char*>(&incoming_.header) + incoming_.done,
                                            sizeof(Header) - incoming_.done}
                                    : incoming_.RestOfBlock();
      const int64_t count = recv(socket_.get(), piece.iov_base, piece.iov_len, 0);
      if (!HasMoved(count)) return;
      incoming_.done += count;
      if (std::cmp_less(count, piece.iov_len)) return;
      if (in_header) TakeHeader();
      if (failure_.ok() && incoming_.is_whole()) std::exchange(incoming_, {}).memory.Finish();
    }
  }

  // Lets go of all memory. The socket stays open, since the transport's thread may be watching it.
  void Fail(const absl::Status& cause) {
    if (!failure_.ok()) return;
    failure_ = cause;
    shutdown(socket_.get(), SHUT_RDWR);
    for (const auto& [key, memory] : std::exchange(sends_, {})) memory.Fail(cause);
    for (const auto& [key, memory] : std::exchange(receives_, {})) memory.Fail(cause);
    for (const Message& message : std::exchange(outbox_, {})) message.memory.Fail(cause);
    std::exchange(incoming_, {}).memory.Fail(cause);
  }

 private:
  static constexpr size_t kMaxPieces = 32;

  struct Message {
    Header header = {};
    Memory memory;     // Of a block
    int64_t done = 0;  // Bytes, the header's included

    bool is_whole() const { return done == header.message_bytes(); }
    iovec RestOfBlock() const {
      const int64_t offset = std::max<int64_t>(done - int64_t{sizeof(Header)}, 0);
      return {memory.data + offset, static_cast<size_t>(header.key.bytes - offset)};
    }
    // Returns how many of `bytes` were its own.
    int64_t Advance(int64_t bytes) {
      bytes = std::min(bytes, header.message_bytes() - done);
      done += bytes;
      return bytes;
    }
  };

  // For the result of a send or a recv.
  bool HasMoved(int64_t count) {
    if (count > 0) return true;
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    Fail(Lost(absl::StrCat("the connection to process ", process_, " has ended",
                           count < 0 ? absl::StrCat(" (", std::strerror(errno), ")") : "")));
    return false;
  }

  // Those that are alike keep their order.
  static std::optional<Memory> TakeFirst(std::multimap<Key, Memory>& waiting, const Key& key) {
    const auto first = waiting.lower_bound(key);
    if (first == waiting.end() || first->first != key) return std::nullopt;
    return waiting.extract(first).mapped();
  }

  void TakeHeader() {
    const auto [kind, key] = incoming_.header;
    if (kind == Header::kRequest) {
      requests_.insert(key);
      if (const std::optional<Memory> send = TakeFirst(sends_, key)) Send(key, *send);
    } else if (const auto receive = kind == Header::kBlock ? TakeFirst(receives_, key) : std::nullopt) {
      incoming_.memory = *receive;
    } else {
      Fail(Lost(absl::StrCat("process ", process_, " has sent what nobody asked for")));
    }
  }

  const int process_;
  const Descriptor socket_;
  absl::Status failure_;
  std::multimap<Key, Memory> receives_;  // Asked for, and not begun
  std::multimap<Key, Memory> sends_;     // Not asked for yet
  std::multiset<Key> requests_;          // For sends that have not been started yet
  std::deque<Message> outbox_;
  Message incoming_;
};

// A device's thread writes what it can at once. A thread of the transport does the rest, so a send makes progress while
// its device computes.
class TcpTransport final : public Transport {
 public:
  TcpTransport(const Cluster& cluster, std::vector<Descriptor> sockets, Descriptor doorbell)
      : process_of_device_(cluster.process_of_device), timeout_(cluster.timeout), doorbell_(std::move(doorbell)) {
    for (int process = 0; Descriptor& socket : sockets) links_.emplace_back(process++, std::move(socket));
    thread_ = std::thread(&TcpTransport::Serve, this);
  }

  ~TcpTransport() override {
    Close(absl::CancelledError("the end of the job"));
    thread_.join();
  }

  absl::StatusOr<std::unique_ptr<Pending>> Start(int self, std::span<const Block> sends,
                                                 std::span<const Block> receives) override {
    auto moves = std::make_unique<Moves>(*this);
    const std::lock_guard lock(mutex_);
    FERRY_RETURN_IF_ERROR(closed_);
    for (const std::span<const Block> blocks : {sends, receives}) {
      for (const Block& block : blocks) FERRY_RETURN_IF_ERROR(LinkTo(block.peer).failure());
    }
    moves->progress.unfinished = sends.size() + receives.size();
    const auto memory = [&](const Block& block) { return Memory{static_cast<char*>(block.data), &moves->progress}; };
    for (const Block& block : receives)
      LinkTo(block.peer).Receive({block.peer, self, block.tag, block.bytes}, memory(block));
    for (const Block& block : sends) LinkTo(block.peer).Send({self, block.peer, block.tag, block.bytes}, memory(block));
    bool has_output = false;
    for (const std::span<const Block> blocks : {sends, receives}) {
      for (const Block& block : blocks) {
        LinkTo(block.peer).Write();
        has_output |= LinkTo(block.peer).has_output();
      }
    }
    if (has_output) eventfd_write(doorbell_.get(), 1);
    return moves;
  }

  void Close(const absl::Status& cause) override {
    const std::lock_guard lock(mutex_);
    CloseLocked(cause);
  }

 private:
  struct Moves final : Pending {
    explicit Moves(TcpTransport& transport) : transport(transport) {}
    // A block cannot be withdrawn from the middle of a stream.
    ~Moves() override {
      const std::lock_guard lock(transport.mutex_);
      if (progress.unfinished == 0) return;
      transport.CloseLocked(progress.failure.ok() ? absl::AbortedError("an unfinished exchange") : progress.failure);
    }

    absl::Status Await() override {
      std::unique_lock lock(transport.mutex_);
      const auto has_ended = [this] { return progress.unfinished == 0 || !progress.failure.ok(); };
      if (!progress.has_ended.wait_for(lock, transport.timeout_, has_ended)) {
        progress.failure = Lost("it did not take part in time (FERRY_COLLECTIVE_TIMEOUT)");
      }
      return progress.failure;
    }

    TcpTransport& transport;
    Progress progress;
  };

  Link& LinkTo(int device) { return links_[process_of_device_[device]]; }

  void CloseLocked(const absl::Status& cause) {
    if (!closed_.ok()) return;
    closed_ = absl::UnavailableError(
        absl::StrCat("the connections to the other processes were closed after: ", cause.message()));
    for (Link& link : links_) link.Fail(closed_);
    eventfd_write(doorbell_.get(), 1);
  }

  void Serve() {
    std::vector<pollfd> watched(links_.size() + 1, {doorbell_.get(), POLLIN});
    for (std::unique_lock lock(mutex_); closed_.ok();) {
      std::ranges::transform(links_, watched.begin(), &Link::Watch);
      lock.unlock();
      const int ready = poll(watched.data(), watched.size(), -1);
      if (eventfd_t rings; ready > 0 && watched.back().revents != 0) eventfd_read(doorbell_.get(), &rings);
      lock.lock();
      for (size_t i = 0; i < links_.size() && ready > 0; ++i) {
        if (watched[i].revents == 0) continue;
        links_[i].Read();
        links_[i].Write();
      }
    }
  }

  const std::vector<int> process_of_device_;
  const std::chrono::milliseconds timeout_;
  const Descriptor doorbell_;  // Makes the thread look at the links again

  std::mutex mutex_;  // For the links, and each Progress that they point to
  std::deque<Link> links_;
  absl::Status closed_;

  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> ConnectTcp(const Cluster& cluster, const std::string& address) {
  Descriptor doorbell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!doorbell) return absl::UnavailableError(absl::StrCat("cannot make an eventfd: ", std::strerror(errno)));
  FERRY_ASSIGN_OR_RETURN(std::vector<Descriptor> sockets, ConnectMesh(cluster, address));
  return std::make_unique<TcpTransport>(cluster, std::move(sockets), std::move(doorbell));
}

}  // namespace ferry
