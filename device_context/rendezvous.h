// Connects the sends and recvs of one run to the host, by queues or by handlers.

#ifndef FERRY_DEVICE_CONTEXT_RENDEZVOUS_H_
#define FERRY_DEVICE_CONTEXT_RENDEZVOUS_H_

#include <atomic>
#include <concepts>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "device_context/channel_queue.h"
#include "runtime/executable/host_channels.h"

namespace ferry {

// Picks a program's sends or recvs by their channel's number, its name, or both. The key that says most wins: both,
// then the name, then the number.
struct ChannelKey {
  // NOLINTBEGIN(google-explicit-constructor)
  ChannelKey(std::integral auto number) : number(number) {}
  ChannelKey(const char* name) : name(name) {}
  ChannelKey(std::string name) : name(std::move(name)) {}
  ChannelKey(const Transfer& transfer) : number(transfer.channel), name(transfer.channel_name) {}
  // NOLINTEND(google-explicit-constructor)

  auto operator<=>(const ChannelKey&) const = default;

  std::optional<int64_t> number;
  std::optional<std::string> name;
};

// Connect the channels, then pass it as RunOptions::channels. It serves one run and refuses a second, so runs never see
// each other's values. A channel that is not connected is an error when the program reaches it.
//
// When the run ends or is cancelled every queue is closed, so no host thread is left waiting: with kOutOfRange after a
// success, else with the failure. What the program had sent can still be popped.
class Rendezvous final : public HostChannels {
 public:
  static constexpr int kDefaultCapacity = 16;

  // Called on the program's thread with tensors that the host can read and that are lent until it returns. Where the
  // device shares the host's memory they are the program's own buffers. An error ends the run.
  using Handler = std::function<absl::Status(std::span<const Tensor> values)>;

  // `handler` reads what the program sends.
  void OnSend(ChannelKey channel, Handler handler);
  // `handler` fills in what the program receives.
  void OnRecv(ChannelKey channel, Handler handler);

  // `function` stands behind the custom calls of `target`. It reads the operands and fills in the results.
  using Function = std::function<absl::Status(const Transfer& call, std::span<const Tensor> operands,
                                              std::span<const Tensor> results)>;
  void OnCall(std::string target, Function function);

  // The program's sends push to this queue, and wait while it is full. It lives as long as the rendezvous.
  ChannelQueue& ToHostQueue(ChannelKey channel, int capacity = kDefaultCapacity);
  // The program's recvs pop from this queue. A tensor must not change after it is pushed.
  ChannelQueue& FromHostQueue(ChannelKey channel, int capacity = kDefaultCapacity);

  // For handlers only: the run's, to pass on to a nested run or to end a long wait.
  CancellationManager& cancellation() const { return *cancellation_; }

  absl::Status Begin(const Signature& signature, CancellationManager& cancellation) override;
  absl::Status Exchange(int64_t index, Stream& stream, std::span<const Tensor> values) override;
  void End(const absl::Status& outcome) override;

 private:
  using Endpoint = std::variant<Handler, ChannelQueue*>;

  ChannelQueue& AddQueue(Direction direction, ChannelKey channel, int capacity);
  const Endpoint* Find(const Transfer& transfer) const;
  absl::Status Send(const Endpoint& endpoint, Stream& stream, std::span<const Tensor> values);
  absl::Status Recv(const Endpoint& endpoint, Stream& stream, std::span<const Tensor> values);
  absl::Status Call(const Transfer& call, Stream& stream, std::span<const Tensor> values);
  void CloseQueues(const absl::Status& outcome);

  std::map<std::pair<Direction, ChannelKey>, Endpoint> endpoints_;
  std::list<ChannelQueue> queues_;
  std::map<std::string, Function> functions_;

  std::atomic<bool> begun_ = false;
  const Signature* signature_ = nullptr;
  std::vector<const Endpoint*> endpoint_of_transfer_;
  CancellationManager* cancellation_ = nullptr;
  CancellationManager::Token cancellation_token_ = 0;
};

}  // namespace ferry

#endif  // FERRY_DEVICE_CONTEXT_RENDEZVOUS_H_
