// The runtime's one way to wait for another thread: spin for a while, then sleep on a futex.

#ifndef FERRY_RUNTIME_OS_NOTIFIER_H_
#define FERRY_RUNTIME_OS_NOTIFIER_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace ferry {

// Data that different threads write is kept this far apart. Processors fetch cache lines in pairs.
inline constexpr size_t kFalseSharingBytes = 128;

// Lets threads wait for a condition on atomics that live elsewhere. Thread-safe.
class Notifier {
 public:
  // Returns once `ready()` is true. Whoever makes it true calls Notify afterwards.
  template <typename Predicate>
  void Await(Predicate ready, std::chrono::nanoseconds spin_time = std::chrono::microseconds(50)) {
    AwaitFor(ready, std::chrono::nanoseconds::max(), spin_time);
  }

  // The same, but it gives up after sleeping for `patience`, and returns whether `ready()` is true.
  template <typename Predicate>
  bool AwaitFor(Predicate ready, std::chrono::nanoseconds patience, std::chrono::nanoseconds spin_time) {
    if (SpinFor(ready, spin_time)) return true;
    while (!ready()) {
      const uint32_t word = word_.fetch_or(kHasSleepers) | kHasSleepers;
      std::atomic_thread_fence(std::memory_order_seq_cst);
      if (ready()) break;
      if (patience <= patience.zero()) return false;
      patience -= Sleep(word, patience);
    }
    return true;
  }

  // Never sleeps, so it needs no Notify. Returns whether `ready()` became true in about that time.
  template <typename Predicate>
  static bool SpinFor(Predicate ready, std::chrono::nanoseconds spin_time) {
    for (Spinner spinner(spin_time); !ready();) {
      if (!spinner.Spin()) return false;
    }
    return true;
  }

  // Makes no system call unless a waiter sleeps.
  void Notify() {
    if (HasSleepers()) Wake();
  }

  // If not, every waiter will see what this thread has seen.
  bool HasSleepers() const {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return word_.load(std::memory_order_relaxed) & kHasSleepers;
  }

 private:
  class Spinner {
   public:
    explicit Spinner(std::chrono::nanoseconds limit) : limit_(limit) {}
    // Pauses for a moment. False once the time is up.
    bool Spin();

   private:
    std::chrono::nanoseconds limit_;
    std::chrono::steady_clock::time_point start_, last_yield_;
    int64_t turns_ = 0;
  };

  static constexpr uint32_t kHasSleepers = 1;

  // Returns for how long.
  std::chrono::nanoseconds Sleep(uint32_t word, std::chrono::nanoseconds limit);
  void Wake();

  // Twice the number of wake-ups, plus kHasSleepers.
  std::atomic<uint32_t> word_ = 0;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_OS_NOTIFIER_H_
