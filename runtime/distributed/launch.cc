#include "runtime/distributed/launch.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <list>
#include <thread>

#include <absl/container/inlined_vector.h>
#include <absl/strings/numbers.h>

#include "runtime/distributed/local_links.h"
#include "runtime/distributed/sum.h"
#include "runtime/executable/device.h"
#include "runtime/os/abi.h"

namespace ferry {
namespace {

using Kind = Collective::Kind;
using Offer = LocalLinks::Offer;
template <typename T>
using Few = absl::InlinedVector<T, 8>;

// Up to here, a sum across processes sends whole arrays, which takes one exchange instead of two.
constexpr int64_t kMaxGatheredBytes = 128 << 10;
// Beyond it, each member sums this much at a time, which stays in its cache.
constexpr int64_t kSegmentBytes = 1 << 20;

// Bytes that go to or come from a member.
struct Move {
  int member;
  char* data;
  int64_t bytes;
};

absl::Status Copy(Stream& stream, CopyKind kind, const void* from, void* to, int64_t bytes) {
  if (bytes == 0) return absl::OkStatus();
  if (!stream.device().shares_host_memory())
    return stream.Copy(kind, Buffer(const_cast<void*>(from), bytes), Buffer(to, bytes), nullptr)->Await();
  std::memcpy(to, from, bytes);
  return absl::OkStatus();
}

absl::Status Clear(Stream& stream, const std::vector<TensorSpec>& specs, void* const* buffers) {
  for (const TensorSpec& spec : specs) {
    const std::string zeros(spec.shape.byte_size(), '\0');
    FERRY_RETURN_IF_ERROR(Copy(stream, CopyKind::kHostToDevice, zeros.data(), *buffers++, std::ssize(zeros)));
  }
  return absl::OkStatus();
}

// Where the share of member `position` starts, of `bytes` that `members` sum together.
int64_t ShareStart(int64_t bytes, int64_t position, int64_t members) {
  const int64_t lines = (bytes + abi::kAlignment - 1) / abi::kAlignment;
  return std::min(lines * position / members * abi::kAlignment, bytes);
}

}  // namespace

class Launch::Participant final : public Peers {
 public:
  Participant(Launch& launch, int self) : launch_(launch), links_(*launch.links_), self_(self) {}

  int device_number() const override { return self_; }

  absl::Status Exchange(int64_t index, Stream& stream, void* const* buffers, CancellationManager& run) override {
    Watch(run);
    FERRY_RETURN_IF_ERROR(links_.failure());
    const Collective& collective = launch_.signature_.collectives[index];
    if (collective.kind == Kind::kDeviceId)
      return Copy(stream, CopyKind::kHostToDevice, &self_, buffers[0], sizeof(self_));
    if (collective.kind == Kind::kSend) return Send(collective, stream, buffers);
    if (collective.kind == Kind::kRecv) return Receive(collective, stream, buffers);

    char *input = static_cast<char*>(buffers[0]), *result = static_cast<char*>(buffers[1]);
    const int64_t bytes = collective.inputs[0].shape.byte_size();
    Few<Move> sends, receives;
    for (const std::vector<int>& group : collective.groups) {
      if (collective.kind == Kind::kPermute) {
        if (group[0] == self_) sends.push_back({group[1], input, bytes});
        if (group[1] == self_) receives.push_back({group[0], result, bytes});
      } else if (std::ranges::find(group, self_) != group.end()) {
        if (collective.kind == Kind::kSum) return Sum(index, group, stream, input, result);
        if (collective.kind == Kind::kAllGather) {
          if (const auto status = GatherByTransport(group, input, result, bytes)) return *status;
        }
        const int64_t piece = collective.kind == Kind::kAllToAll ? bytes / std::ssize(group) : bytes;
        for (int64_t position = 0; const int member : group) {
          sends.push_back({member, input + (collective.kind == Kind::kAllToAll ? position * piece : 0), piece});
          receives.push_back({member, result + position++ * piece, piece});
        }
      }
    }
    if (receives.empty()) FERRY_RETURN_IF_ERROR(Clear(stream, collective.results, buffers + 1));
    return Swap(index, stream, sends, receives);
  }

  absl::Status End(const absl::Status& outcome, CancellationManager& run) override {
    absl::Status status = outcome;
    for (; status.ok() && !unfinished_sends_.empty(); unfinished_sends_.pop_front())
      status = unfinished_sends_.front().pending->Await();
    if (!status.ok()) launch_.Fail(status);
    unfinished_sends_.clear();
    if (token_) run.DeregisterCallback(*token_);
    links_.Leave(LinkOf(self_));
    return status;
  }

 private:
  struct UnfinishedSend {
    std::vector<Buffer> message;
    std::unique_ptr<Transport::Pending> pending;
  };

  int LinkOf(int member) const { return launch_.links_of_member_[member]; }
  bool IsLocal(int member) const { return LinkOf(member) >= 0; }

  void Watch(CancellationManager& run) {
    if (!token_) token_ = run.RegisterCallback([this](const absl::Status& cause) { launch_.Fail(cause); });
  }

  std::optional<absl::Status> GatherByTransport(const std::vector<int>& group, char* input, char* result,
                                                int64_t bytes) {
    if (bytes == 0 || std::ranges::all_of(group, [&](int member) { return IsLocal(member); })) return std::nullopt;
    Few<int> devices;
    for (const int member : group) devices.push_back(launch_.members_[member].device);
    return launch_.transport_->AllGather(launch_.members_[self_].device, devices, input, result, bytes);
  }

  // Null if no move is with another process.
  absl::StatusOr<std::unique_ptr<Transport::Pending>> StartRemote(uint64_t tag, std::span<const Move> sends,
                                                                  std::span<const Move> receives) const {
    const bool is_message = tag % 8 == static_cast<int>(Kind::kSend);
    const auto blocks = [&](std::span<const Move> moves) {
      Few<Transport::Block> remote;
      for (const Move& move : moves) {
        if (!IsLocal(move.member) && move.bytes > 0)
          remote.push_back({launch_.members_[move.member].device, move.data, move.bytes, tag, is_message});
      }
      return remote;
    };
    const Few<Transport::Block> out = blocks(sends), in = blocks(receives);
    if (out.empty() && in.empty()) return nullptr;
    return launch_.transport_->Start(launch_.members_[self_].device, out, in);
  }

  // There is at most one send to each member, and one receive from each.
  absl::Status Swap(int64_t index, Stream& stream, std::span<const Move> sends, std::span<const Move> receives) {
    const uint64_t tag = index << 3 | static_cast<int>(launch_.signature_.collectives[index].kind);
    FERRY_ASSIGN_OR_RETURN(const auto remote, StartRemote(tag, sends, receives));
    Few<Offer> offers;
    Few<int> lenders;
    const char* own = nullptr;
    for (const Move& send : sends) {
      if (send.member == self_) own = send.data;
      if (send.member != self_ && IsLocal(send.member)) offers.push_back({LinkOf(send.member), index, send.data});
    }
    for (const Move& receive : receives) {
      if (receive.member != self_ && IsLocal(receive.member)) lenders.push_back(LinkOf(receive.member));
    }
    absl::Status status = links_.Meet(LinkOf(self_), index, offers, lenders, [&](std::span<const Offer* const> lent) {
      for (auto next = lent.begin(); const Move& receive : receives) {
        if (!IsLocal(receive.member)) continue;
        const char* from = receive.member == self_ ? own : (*next++)->input;
        FERRY_RETURN_IF_ERROR(Copy(stream, CopyKind::kDeviceToDevice, from, receive.data, receive.bytes));
      }
      return absl::OkStatus();
    });
    if (status.ok() && remote) status = remote->Await();
    if (!status.ok()) launch_.Fail(status);  // While the transport still has somewhere to put what is under way
    return status;
  }

  absl::Status Sum(int64_t index, const std::vector<int>& group, Stream& stream, char* input, char* result) {
    const Shape& shape = launch_.signature_.collectives[index].inputs[0].shape;
    const int64_t position = std::ranges::find(group, self_) - group.begin(), members = std::ssize(group);
    if (members == 1) return Copy(stream, CopyKind::kDeviceToDevice, input, result, shape.byte_size());
    if (!std::ranges::all_of(group, [&](int member) { return IsLocal(member); }))
      return SumAcrossProcesses(index, group, position, stream, input, result);

    // Each sums its share straight from all inputs into all results.
    Few<Offer> offers;
    Few<int> lenders;
    for (const int member : group) {
      if (member == self_) continue;
      offers.push_back({LinkOf(member), index, input, result});
      lenders.push_back(LinkOf(member));
    }
    return links_.Meet(LinkOf(self_), index, offers, lenders, [&](std::span<const Offer* const> lent) {
      Few<const char*> terms;
      Few<char*> totals = {result};
      for (const Offer* offer : lent) {
        terms.push_back(offer->input);
        totals.push_back(offer->result);
      }
      terms.insert(terms.begin() + position, input);
      AddArrays(shape.type(), terms, totals, ShareStart(shape.byte_size(), position, members),
                ShareStart(shape.byte_size(), position + 1, members));
      return absl::OkStatus();
    });
  }

  absl::Status SumAcrossProcesses(int64_t index, const std::vector<int>& group, int64_t position, Stream& stream,
                                  char* input, char* result) {
    const Shape& shape = launch_.signature_.collectives[index].inputs[0].shape;
    const int64_t members = std::ssize(group);
    const bool is_small = shape.byte_size() <= kMaxGatheredBytes / (members - 1);
    const int64_t room = is_small ? shape.byte_size() : kSegmentBytes;
    FERRY_ASSIGN_OR_RETURN(const Buffer scratch, Buffer::Allocate(stream.device().allocator(), room * members));
    for (int64_t done = 0; done < shape.byte_size(); done += room * members) {
      const int64_t bytes = std::min(room * members, shape.byte_size() - done);
      const auto share = [&](int64_t other, char* array) {
        const int64_t start = is_small ? 0 : ShareStart(bytes, other, members);
        return Move{group[other], array + done + start,
                    (is_small ? bytes : ShareStart(bytes, other + 1, members)) - start};
      };
      const Move own = share(position, input), total = share(position, result);
      Few<Move> dealt, received, announced, gathered;
      Few<const char*> terms;
      for (int64_t other = 0; other < members; ++other) {
        terms.push_back(other == position ? own.data : scratch.data() + other * room);
        if (other == position) continue;
        dealt.push_back(share(other, input));
        received.push_back({group[other], scratch.data() + other * room, own.bytes});
        announced.push_back({group[other], total.data, total.bytes});
        gathered.push_back(share(other, result));
      }
      FERRY_RETURN_IF_ERROR(Swap(index, stream, dealt, received));
      AddArrays(shape.type(), terms, std::span(&total.data, 1), 0, own.bytes);
      if (!is_small) FERRY_RETURN_IF_ERROR(Swap(index, stream, announced, gathered));
    }
    return absl::OkStatus();
  }

  static uint64_t TagOf(const Collective& transfer) { return transfer.channel << 3 | static_cast<int>(Kind::kSend); }

  absl::Status Send(const Collective& send, Stream& stream, void* const* buffers) {
    for (const std::vector<int>& pair : send.groups) {
      if (pair[0] != self_) continue;
      std::vector<Buffer> message;
      Few<Move> moves;
      for (const TensorSpec& spec : send.inputs) {
        FERRY_ASSIGN_OR_RETURN(const Buffer copy,
                               Buffer::Allocate(stream.device().allocator(), spec.shape.byte_size()));
        FERRY_RETURN_IF_ERROR(
            Copy(stream, CopyKind::kDeviceToDevice, buffers[message.size()], copy.data(), copy.size()));
        message.push_back(copy);
        moves.push_back({pair[1], copy.data(), copy.size()});
      }
      FERRY_ASSIGN_OR_RETURN(auto remote, StartRemote(TagOf(send), moves, {}));
      if (remote) unfinished_sends_.push_back({message, std::move(remote)});
      if (IsLocal(pair[1])) links_.Post(LinkOf(self_), LinkOf(pair[1]), send.channel, std::move(message));
    }
    return absl::OkStatus();
  }

  absl::Status Receive(const Collective& recv, Stream& stream, void* const* buffers) {
    const auto pair = std::ranges::find(recv.groups, self_, [](const std::vector<int>& each) { return each[1]; });
    if (pair == recv.groups.end()) return Clear(stream, recv.results, buffers);
    Few<Move> moves;
    for (const TensorSpec& spec : recv.results)
      moves.push_back({pair->front(), static_cast<char*>(*buffers++), spec.shape.byte_size()});
    FERRY_ASSIGN_OR_RETURN(const auto remote, StartRemote(TagOf(recv), {}, moves));
    if (!IsLocal(pair->front())) return remote ? remote->Await() : absl::OkStatus();
    FERRY_ASSIGN_OR_RETURN(const auto message, links_.Collect(LinkOf(pair->front()), LinkOf(self_), recv.channel));
    if (!std::ranges::equal(message, moves, {}, &Buffer::size, &Move::bytes))
      return InvalidArgument("the send on channel ", recv.channel, " has arrays of other sizes");
    for (size_t i = 0; i < moves.size(); ++i)
      FERRY_RETURN_IF_ERROR(Copy(stream, CopyKind::kDeviceToDevice, message[i].data(), moves[i].data, moves[i].bytes));
    return absl::OkStatus();
  }

  Launch& launch_;
  LocalLinks& links_;
  const int32_t self_;
  std::optional<CancellationManager::Token> token_;
  std::list<UnfinishedSend> unfinished_sends_;
};

absl::StatusOr<std::chrono::milliseconds> CollectiveTimeout() {
  constexpr double kMinSeconds = 1e-3, kMaxSeconds = 1e6;
  double seconds = 300;
  const char* text = std::getenv("FERRY_COLLECTIVE_TIMEOUT");
  if (text && *text && !(absl::SimpleAtod(text, &seconds) && seconds >= kMinSeconds && seconds <= kMaxSeconds))
    return InvalidArgument("FERRY_COLLECTIVE_TIMEOUT is '", text,
                           "', which is not a number of seconds from 0.001 to 1e6");
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

Launch::Launch(const Signature& signature, std::vector<Member> members, Transport* transport,
               std::chrono::milliseconds timeout)
    : signature_(signature),
      members_(std::move(members)),
      transport_(signature.collectives.empty() || std::ranges::all_of(members_, &Member::is_local) ? nullptr
                                                                                                   : transport),
      links_(std::make_unique<LocalLinks>(std::ranges::count(members_, true, &Member::is_local), timeout)) {
  for (const Member& member : members_) {
    const auto number = static_cast<int>(links_of_member_.size());
    links_of_member_.push_back(member.is_local ? static_cast<int>(participants_.size()) : -1);
    if (member.is_local) participants_.push_back(std::make_unique<Participant>(*this, number));
  }
}

Launch::~Launch() = default;

Peers& Launch::PeersOf(int member) { return *participants_[links_of_member_[member]]; }

void Launch::Fail(const absl::Status& cause) {
  links_->Fail(cause);
  if (transport_ != nullptr) transport_->Close(cause);
}

absl::Status RunSideBySide(std::span<DeviceRun> runs) {
  if (runs.size() == 1) {
    FERRY_ASSIGN_OR_RETURN(runs[0].results, runs[0].executable->Run(runs[0].arguments, runs[0].options));
    return absl::OkStatus();
  }
  CancellationManager first_failure;
  const auto run = [&](DeviceRun& each) {
    // A device that does not wait in a collective stops too.
    CancellationManager own(each.options.cancellation);
    const CancellationManager::Token token =
        first_failure.RegisterCallback([&](const absl::Status& cause) { own.StartCancel(cause); });
    RunOptions options = each.options;
    options.cancellation = &own;
    absl::StatusOr<std::vector<Tensor>> results = each.executable->Run(each.arguments, options);
    first_failure.DeregisterCallback(token);
    if (!results.ok()) return first_failure.StartCancel(results.status());
    each.results = *std::move(results);
  };
  {
    std::vector<std::jthread> threads;
    for (DeviceRun& each : runs.subspan(1)) threads.emplace_back(run, std::ref(each));
    run(runs[0]);
  }
  return first_failure.status();
}

absl::Status RunOnDevices(std::span<DeviceRun> runs) {
  if (runs.size() == 1) return RunSideBySide(runs);
  FERRY_ASSIGN_OR_RETURN(const std::chrono::milliseconds timeout, CollectiveTimeout());
  Launch launch(runs[0].executable->signature(), std::vector(runs.size(), Launch::Member{0, true}), nullptr, timeout);
  for (int member = 0; DeviceRun& run : runs) run.options.peers = &launch.PeersOf(member++);
  return RunSideBySide(runs);
}

}  // namespace ferry
