#include "runtime/os/notifier.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace ferry {
namespace {

constexpr int64_t kTurnsPerClockReading = 64;
// A spinner that shares its core with the thread that it waits for must let that thread run.
constexpr std::chrono::microseconds kYieldInterval(50);

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// The clock's own now() is in libstdc++, which generated libraries do without.
std::chrono::steady_clock::time_point Now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return std::chrono::steady_clock::time_point(std::chrono::seconds(time.tv_sec) +
                                               std::chrono::nanoseconds(time.tv_nsec));
}

}  // namespace

bool Notifier::Spinner::Spin() {
  Pause();
  if (++turns_ % kTurnsPerClockReading != 0) return true;
  const std::chrono::steady_clock::time_point now = Now();
  if (turns_ == kTurnsPerClockReading) start_ = last_yield_ = now;
  if (now - start_ >= limit_) return false;
  if (now - last_yield_ >= kYieldInterval) {
    sched_yield();
    last_yield_ = now;
  }
  return true;
}

std::chrono::nanoseconds Notifier::Sleep(uint32_t word, std::chrono::nanoseconds limit) {
  constexpr int64_t kSecond = 1'000'000'000;
  const timespec time = {limit.count() / kSecond, limit.count() % kSecond};
  const bool is_limited = limit != std::chrono::nanoseconds::max();
  const std::chrono::steady_clock::time_point start = Now();
  syscall(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, word, is_limited ? &time : nullptr, nullptr, 0);
  return is_limited ? Now() - start : std::chrono::nanoseconds::zero();
}

void Notifier::Wake() {
  uint32_t word = word_.load();
  if ((word & kHasSleepers) && word_.compare_exchange_strong(word, word + 1)) {
    syscall(SYS_futex, &word_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
  }
}

}  // namespace ferry
