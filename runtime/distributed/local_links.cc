#include "runtime/distributed/local_links.h"

#include <absl/container/inlined_vector.h>

#include "runtime/os/process_limits.h"
#include "runtime/os/status.h"

namespace ferry {
namespace {

const LocalLinks::Offer kInUse = {};

// Devices that do equal work arrive close together, unless they have to take turns on the cores.
std::chrono::nanoseconds SpinTime(size_t members) {
  static const int cpus = UsableCpuCount();
  return std::chrono::microseconds(std::cmp_less_equal(members, cpus) ? 1000 : 5);
}

}  // namespace

LocalLinks::LocalLinks(int members, std::chrono::nanoseconds timeout)
    : timeout_(timeout), members_(members), slots_(members_.size() * members_.size()) {}

absl::Status LocalLinks::Await(int self, int peer, absl::FunctionRef<bool()> ready) {
  const auto is_over = [&] { return ready() || failed_.IsCancelled() || members_[peer].has_left; };
  if (!members_[self].changed.AwaitFor(is_over, timeout_, SpinTime(members_.size()))) {
    return absl::DeadlineExceededError(absl::StrCat("another device did not take part within ",
                                                    std::chrono::duration<double>(timeout_).count(),
                                                    " s (FERRY_COLLECTIVE_TIMEOUT)"));
  }
  if (ready()) return absl::OkStatus();
  FERRY_RETURN_IF_ERROR(failure());
  return absl::FailedPreconditionError("another device has ended without taking part");
}

absl::Status LocalLinks::Take(int self, int lender, int64_t collective, const Offer*& offer) {
  Slot& slot = SlotOf(lender, self);
  const Offer* seen = nullptr;
  FERRY_RETURN_IF_ERROR(Await(self, lender, [&] { return (seen = slot.load()) != nullptr; }));
  if (!slot.compare_exchange_strong(seen, &kInUse)) return absl::AbortedError("another device has given up");
  offer = seen;
  if (offer->collective == collective) return absl::OkStatus();
  return absl::FailedPreconditionError("another device is at a different collective");
}

// A peer that is reading the memory does nothing else until it is done.
void LocalLinks::Withdraw(int self, const Offer& offer) {
  Slot& slot = SlotOf(self, offer.peer);
  const Offer* waiting = &offer;
  if (!slot.compare_exchange_strong(waiting, nullptr)) members_[self].changed.Await([&] { return slot == nullptr; });
}

absl::Status LocalLinks::Meet(int self, int64_t collective, std::span<const Offer> offers, std::span<const int> lenders,
                              absl::FunctionRef<absl::Status(std::span<const Offer* const>)> use) {
  for (const Offer& offer : offers) {
    SlotOf(self, offer.peer) = &offer;
    members_[offer.peer].changed.Notify();
  }
  absl::InlinedVector<const Offer*, 8> taken(lenders.size());
  absl::Status status;
  for (size_t i = 0; i < lenders.size() && status.ok(); ++i) status = Take(self, lenders[i], collective, taken[i]);
  if (status.ok()) status = use(taken);
  // The failure comes first, so that no lender goes on with a result that was never written.
  if (!status.ok()) Fail(status);
  for (size_t i = 0; i < lenders.size() && taken[i] != nullptr; ++i) {
    SlotOf(lenders[i], self) = nullptr;
    members_[lenders[i]].changed.Notify();
  }
  for (const Offer& offer : offers) {
    if (status.ok()) status = Await(self, offer.peer, [&] { return SlotOf(self, offer.peer) == nullptr; });
    if (status.ok()) continue;
    Fail(status);
    Withdraw(self, offer);
  }
  return failure();
}

void LocalLinks::Post(int from, int to, int64_t channel, std::vector<Buffer> message) {
  {
    const std::lock_guard lock(mutex_);
    messages_[{from, to, channel}].push_back(std::move(message));
  }
  members_[to].changed.Notify();
}

absl::StatusOr<std::vector<Buffer>> LocalLinks::Collect(int from, int to, int64_t channel) {
  FERRY_RETURN_IF_ERROR(Await(to, from, [&] {
    const std::lock_guard lock(mutex_);
    return !messages_[{from, to, channel}].empty();
  }));
  const std::lock_guard lock(mutex_);
  std::deque<std::vector<Buffer>>& queue = messages_[{from, to, channel}];
  std::vector<Buffer> message = std::move(queue.front());
  queue.pop_front();
  return message;
}

void LocalLinks::Leave(int self) {
  members_[self].has_left = true;
  for (Member& member : members_) member.changed.Notify();
}

void LocalLinks::Fail(const absl::Status& cause) {
  failed_.StartCancel(cause);
  for (Member& member : members_) member.changed.Notify();
}

}  // namespace ferry
