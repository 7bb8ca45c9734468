#include "runtime/async/event.h"

#include <utility>

namespace ferry {

void Event::Resolve(const absl::Status& status) {
  std::vector<StatusCallback> callbacks;
  {
    const std::lock_guard lock(mutex_);
    if (IsReady()) return;
    status_ = status;
    callbacks.swap(callbacks_);
    ready_.store(true, std::memory_order_release);
  }
  notifier_.Notify();
  for (const StatusCallback& callback : callbacks) callback(status_);
}

const absl::Status& Event::Await() {
  notifier_.Await([&] { return IsReady(); });
  return status_;
}

void Event::AndThen(StatusCallback callback) {
  if (!IsReady()) {
    const std::lock_guard lock(mutex_);
    if (!IsReady()) return callbacks_.push_back(std::move(callback));
  }
  callback(status_);
}

EventRef ResolvedEvent(const absl::Status& status) {
  auto event = std::make_shared<Event>();
  event->Resolve(status);
  return event;
}

}  // namespace ferry
