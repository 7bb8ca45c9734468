#include "integrations/pjrt/interrupts.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <thread>
#include <utility>

namespace ferry::pjrt {
namespace {

constexpr std::chrono::milliseconds kTick(20), kGrace(200);

std::atomic<int> interrupts = 0;
struct sigaction replaced;

void OnInterrupt(int signal, siginfo_t* info, void* context) {
  ++interrupts;
  if (replaced.sa_flags & SA_SIGINFO) return replaced.sa_sigaction(signal, info, context);
  replaced.sa_handler(signal);
}

// Held while the host is asked. The watcher's own lock is not, since the host may need one that its callers hold.
std::mutex policy_mutex;
bool (*policy)() = nullptr;

bool StopsHost() {
  const std::lock_guard lock(policy_mutex);
  return policy && policy();
}

// The host may set a handler of its own at any time, as Jupyter does for every cell, so this is repeated. Doing so
// removes this one, so the host's answer holds for as long as it stands.
void Listen(bool listen) {
  struct sigaction current;
  sigaction(SIGINT, nullptr, &current);
  if (current.sa_sigaction == OnInterrupt) {
    if (!listen) sigaction(SIGINT, &replaced, nullptr);
    return;
  }
  if (!listen || !StopsHost()) return;
  sigaction(SIGINT, nullptr, &current);
  if (current.sa_handler == SIG_DFL || current.sa_handler == SIG_IGN) return;
  replaced = current;
  current.sa_sigaction = OnInterrupt;
  current.sa_flags |= SA_SIGINFO;
  sigaction(SIGINT, &current, nullptr);
}

}  // namespace

class InterruptibleRun::Watcher {
 public:
  // Never destroyed, because runs may outlast `main`.
  static Watcher& Get() {
    static auto& watcher = *new Watcher;
    return watcher;
  }

  void Add(InterruptibleRun& run) {
    const std::lock_guard lock(mutex_);
    run.place_ = runs_.insert(runs_.end(), &run);
    if (std::exchange(asleep_, false)) woken_.notify_one();
  }

  void Remove(InterruptibleRun& run) {
    const std::lock_guard lock(mutex_);
    runs_.erase(run.place_);
  }

 private:
  Watcher() { std::thread(&Watcher::Watch, this).detach(); }

  void Watch() {
    std::unique_lock lock(mutex_);
    for (bool listening = false;;) {
      asleep_ = runs_.empty();
      woken_.wait(lock, [&] { return !asleep_; });
      woken_.wait_for(lock, kTick);
      const bool any_is_long = !runs_.empty() && runs_.front()->seen_;
      lock.unlock();
      if (any_is_long || listening) Listen(any_is_long);
      lock.lock();
      listening = any_is_long;
      CancelOverdue();
    }
  }

  void CancelOverdue() {
    const Deadline now = Clock::now();
    Deadline deadline = now + kGrace;
    const bool would_lose = std::ranges::any_of(runs_, &InterruptibleRun::holds_donations_);
    for (InterruptibleRun* run : runs_) {
      run->seen_ = true;
      const int count = interrupts - run->interrupts_before_;
      if (count == 0) continue;
      deadline += 2 * run->usual_;  // It may be queued behind the others.
      if (!run->deadline_) run->deadline_ = deadline;
      if (count > 1 || (now >= *run->deadline_ && !would_lose)) {
        run->cancellation_.StartCancel(absl::CancelledError("the computation was interrupted by Ctrl-C"));
      } else if (now >= *run->deadline_ && std::exchange(explained_, interrupts) != interrupts) {
        std::fputs("Ferry: a call that holds donated arrays is still running. Ctrl-C again ends it, and loses them.\n",
                   stderr);
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable woken_;
  bool asleep_ = false;
  int explained_ = 0;                  // The last interrupt for which the user was told why nothing happens
  std::list<InterruptibleRun*> runs_;  // The oldest first
};

InterruptibleRun::InterruptibleRun(CancellationManager& parent, Clock::duration usual, bool holds_donations)
    : cancellation_(&parent), usual_(usual), holds_donations_(holds_donations), interrupts_before_(interrupts) {
  Watcher::Get().Add(*this);
}

InterruptibleRun::~InterruptibleRun() { Watcher::Get().Remove(*this); }

bool InterruptibleRun::SawInterrupt() const { return interrupts != interrupts_before_; }

}  // namespace ferry::pjrt

extern "C" [[gnu::visibility("default")]] void FerrySetInterruptPolicy(bool (*stops_host)()) {
  const std::lock_guard lock(ferry::pjrt::policy_mutex);
  ferry::pjrt::policy = stops_host;
}
