// Stops runs from outside, on request or at a deadline.

#ifndef FERRY_RUNTIME_ASYNC_CANCELLATION_H_
#define FERRY_RUNTIME_ASYNC_CANCELLATION_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include <absl/status/status.h>

#include "runtime/async/event.h"
#include "runtime/os/status.h"

namespace ferry {

using Deadline = std::chrono::steady_clock::time_point;

// Thread-safe. It must outlive its children and the calls made on it, so its own callbacks do not destroy it.
class CancellationManager {
 public:
  using Token = int64_t;

  // It is cancelled with `parent`, if there is one, and with kDeadlineExceeded at `deadline`. Cancelling a child leaves
  // the parent alone.
  explicit CancellationManager(CancellationManager* parent = nullptr, std::optional<Deadline> deadline = std::nullopt);
  ~CancellationManager();

  // The first call decides the cause, and runs the callbacks in the order in which they were registered.
  void StartCancel(const absl::Status& cause = absl::CancelledError("the run was cancelled"));

  bool IsCancelled() const { return stop_.load(std::memory_order_acquire) != 0; }
  // OK until it is cancelled.
  absl::Status status() const { return IsCancelled() ? cause_ : absl::OkStatus(); }
  // For abi::Context::stop.
  const int32_t* stop_flag() const { return reinterpret_cast<const int32_t*>(&stop_); }

  // `callback` gets the cause: at once, if there is one already.
  Token RegisterCallback(StatusCallback callback);
  // When this returns, the callback is not running on another thread and will never start.
  void DeregisterCallback(Token token);

  // The event's status, or the cause if the cancellation comes first.
  absl::Status Await(Event& event);

 private:
  static constexpr Token kNoToken = 0;

  void CancelAt(Deadline deadline);

  std::atomic<int32_t> stop_ = 0;
  absl::Status cause_;  // Constant once stop_ is set

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Token, StatusCallback> callbacks_;
  Token last_token_ = kNoToken, running_ = kNoToken;
  std::thread::id cancelling_thread_;
  bool destroying_ = false;

  CancellationManager* const parent_;
  Token token_in_parent_ = kNoToken;
  std::thread timer_;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_ASYNC_CANCELLATION_H_
