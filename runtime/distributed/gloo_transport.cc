// Gloo's TCP transport between CPU devices. Gloo throws, and no exception leaves this file.

#include <gloo/common/error.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/store.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/unbound_buffer.h>

#include <list>
#include <mutex>

#include <absl/strings/str_cat.h>

#include "runtime/distributed/transport.h"

namespace ferry {
namespace {

using gloo::transport::UnboundBuffer;

template <typename Body>
absl::Status Catching(Body body) {
  try {
    body();
    return absl::OkStatus();
  } catch (const std::exception& error) {
    return absl::UnavailableError(absl::StrCat("another process has failed, or does not answer: ", error.what()));
  }
}

class Store final : public gloo::rendezvous::Store {
 public:
  explicit Store(const Cluster& cluster) : cluster_(cluster) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    Check(cluster_.put("gloo/" + key, {data.begin(), data.end()}));
  }
  std::vector<char> get(const std::string& key) override {
    const absl::StatusOr<std::string> value = cluster_.get("gloo/" + key);
    Check(value.status());
    return {value->begin(), value->end()};
  }
  // `get` waits.
  void wait(const std::vector<std::string>&) override {}

 private:
  static void Check(const absl::Status& status) {
    if (!status.ok()) throw gloo::IoException(std::string(status.message()));
  }

  const Cluster& cluster_;
};

class GlooTransport final : public Transport {
 public:
  explicit GlooTransport(const Cluster& cluster)
      : process_of_device_(cluster.process_of_device), context_(cluster.process, cluster.process_count) {
    gloo::transport::tcp::attr address;
    address.hostname = cluster.bind_address;
    std::shared_ptr<gloo::transport::Device> device = gloo::transport::tcp::CreateDevice(address);
    Store store(cluster);
    context_.setTimeout(cluster.timeout);
    context_.connectFullMesh(store, device);
  }

  absl::StatusOr<std::unique_ptr<Pending>> Start(int self, std::span<const Block> sends,
                                                 std::span<const Block> receives) override {
    auto moves = std::make_unique<Moves>(*this);
    const std::lock_guard lock(mutex_);
    if (!closed_.ok()) return closed_;
    absl::Status status = Catching([&] {
      for (const Block& block : receives) {
        moves->receives.push_back(context_.createUnboundBuffer(block.data, block.bytes));
        moves->receives.back()->recv(process_of_device_[block.peer], SlotOf(block, block.peer, self));
      }
      for (const Block& block : sends) {
        moves->sends.push_back(context_.createUnboundBuffer(block.data, block.bytes));
        moves->sends.back()->send(process_of_device_[block.peer], SlotOf(block, self, block.peer));
      }
    });
    if (!status.ok()) return status;
    return moves;
  }

  void Close(const absl::Status& cause) override {
    const std::lock_guard lock(mutex_);
    if (!closed_.ok()) return;
    closed_ = absl::UnavailableError(
        absl::StrCat("the connections to the other processes were closed after: ", cause.message()));
    for (Moves* moves : unfinished_) {
      for (const auto& buffer : moves->receives) buffer->abortWaitRecv();
      for (const auto& buffer : moves->sends) buffer->abortWaitSend();
    }
    Catching([&] { context_.closeConnections(); }).IgnoreError();
  }

 private:
  struct Moves final : Pending {
    explicit Moves(GlooTransport& transport) : transport(transport) {
      const std::lock_guard lock(transport.mutex_);
      place = transport.unfinished_.insert(transport.unfinished_.end(), this);
    }
    ~Moves() override {
      const std::lock_guard lock(transport.mutex_);
      transport.unfinished_.erase(place);
    }

    absl::Status Await() override {
      bool done = true;
      absl::Status status = Catching([&] {
        for (const auto& buffer : receives) done = done && buffer->waitRecv();
        for (const auto& buffer : sends) done = done && buffer->waitSend();
      });
      if (done) return status;
      const std::lock_guard lock(transport.mutex_);
      return transport.closed_;
    }

    GlooTransport& transport;
    std::list<Moves*>::iterator place;
    std::vector<std::unique_ptr<UnboundBuffer>> receives, sends;
  };

  // Gloo aborts on a message that is larger than its receiver expects, so the size is part of what must match.
  static uint64_t SlotOf(const Block& block, int from, int to) {
    constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
    return ((block.tag * kOdd + block.bytes) * kOdd + from) * kOdd + to;
  }

  const std::vector<int> process_of_device_;
  gloo::rendezvous::Context context_;
  std::mutex mutex_;
  std::list<Moves*> unfinished_;
  absl::Status closed_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] ConnectGloo FerryConnectGloo;

void FerryConnectGloo(const Cluster& cluster, absl::StatusOr<std::unique_ptr<Transport>>& transport) {
  const absl::Status status = Catching([&] { transport = std::make_unique<GlooTransport>(cluster); });
  if (!status.ok()) transport = status;
}

}  // namespace ferry
