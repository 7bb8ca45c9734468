// How the members of a launch that are in one process lend each other their memory, and learn of each other's ends.

#ifndef FERRY_RUNTIME_DISTRIBUTED_LOCAL_LINKS_H_
#define FERRY_RUNTIME_DISTRIBUTED_LOCAL_LINKS_H_

#include <atomic>
#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include <absl/functional/function_ref.h>

#include "runtime/async/cancellation.h"
#include "runtime/core/allocator.h"
#include "runtime/os/notifier.h"

namespace ferry {

// Members are numbered from 0. Each calls from one thread at a time; Fail and failure are for any thread.
class LocalLinks {
 public:
  // Memory that one member lends to another, for one collective.
  struct Offer {
    int peer;
    int64_t collective;
    char* input;
    char* result;
  };

  LocalLinks(int members, std::chrono::nanoseconds timeout);

  // Makes `offers`, calls `use` with the offers of `lenders` for the same collective, and returns when its own have
  // been used or withdrawn.
  absl::Status Meet(int self, int64_t collective, std::span<const Offer> offers, std::span<const int> lenders,
                    absl::FunctionRef<absl::Status(std::span<const Offer* const>)> use);

  // For sends, which do not wait: first in, first out, for each channel and pair.
  void Post(int from, int to, int64_t channel, std::vector<Buffer> message);
  absl::StatusOr<std::vector<Buffer>> Collect(int from, int to, int64_t channel);

  // The member will come to no more collectives.
  void Leave(int self);
  // Ends all waits, now and later.
  void Fail(const absl::Status& cause);
  absl::Status failure() const { return failed_.status(); }

 private:
  struct alignas(kFalseSharingBytes) Member {
    Notifier changed;
    std::atomic<bool> has_left = false;
  };
  // Null, an offer that waits, or kInUse.
  using Slot = std::atomic<const Offer*>;

  Slot& SlotOf(int from, int to) { return slots_[to * members_.size() + from]; }
  // Fails if `peer` leaves first, the launch fails, or the time is up.
  absl::Status Await(int self, int peer, absl::FunctionRef<bool()> ready);
  absl::Status Take(int self, int lender, int64_t collective, const Offer*& offer);
  void Withdraw(int self, const Offer& offer);

  const std::chrono::nanoseconds timeout_;
  std::vector<Member> members_;
  std::vector<Slot> slots_;
  CancellationManager failed_;

  std::mutex mutex_;
  std::map<std::tuple<int, int, int64_t>, std::deque<std::vector<Buffer>>> messages_;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_DISTRIBUTED_LOCAL_LINKS_H_
