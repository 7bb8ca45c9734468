// The outcome of work that may not have ended yet.

#ifndef FERRY_RUNTIME_ASYNC_EVENT_H_
#define FERRY_RUNTIME_ASYNC_EVENT_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include <absl/status/status.h>

#include "runtime/os/notifier.h"
#include "runtime/os/status.h"

namespace ferry {

// Thread-safe, and held by shared_ptr: whoever resolves it keeps it alive meanwhile. A device whose streams can wait
// for each other without the host derives from it to add its own handle.
class Event {
 public:
  virtual ~Event() = default;

  // The first call decides, and runs the callbacks. Later calls do nothing.
  void Resolve(const absl::Status& status);

  bool IsReady() const { return ready_.load(std::memory_order_acquire); }
  const absl::Status& Await();

  // Calls `callback` exactly once: now if the event is ready, else on the thread that resolves it.
  void AndThen(StatusCallback callback);

 private:
  std::mutex mutex_;
  std::vector<StatusCallback> callbacks_;
  absl::Status status_;  // Constant once ready_
  std::atomic<bool> ready_ = false;
  Notifier notifier_;
};

using EventRef = std::shared_ptr<Event>;

EventRef ResolvedEvent(const absl::Status& status);

}  // namespace ferry

#endif  // FERRY_RUNTIME_ASYNC_EVENT_H_
