// A value that arrives later, or an error in its place.

#ifndef FERRY_RUNTIME_ASYNC_ASYNC_VALUE_H_
#define FERRY_RUNTIME_ASYNC_ASYNC_VALUE_H_

#include <atomic>
#include <memory>
#include <utility>

#include <absl/status/statusor.h>

#include "runtime/async/event.h"

namespace ferry {

// It starts unavailable and becomes concrete or an error, once. Copies share that state. Thread-safe.
template <typename T>
class AsyncValue {
 public:
  // The first call decides. Later calls do nothing.
  void Set(absl::StatusOr<T> value) const {
    const std::shared_ptr<State> state = state_;  // A waiter or a callback may destroy *this.
    if (state->claimed.exchange(true)) return;
    state->value = std::move(value);
    state->available.Resolve(absl::OkStatus());
  }

  bool IsAvailable() const { return state_->available.IsReady(); }
  bool IsConcrete() const { return IsAvailable() && state_->value.ok(); }
  bool IsError() const { return IsAvailable() && !state_->value.ok(); }

  const absl::StatusOr<T>& Await() const {
    state_->available.Await().IgnoreError();
    return state_->value;
  }

  // Calls `callback(const absl::StatusOr<T>&)` exactly once: now if available, else on the thread that sets the value.
  template <typename Callback>
  void AndThen(Callback callback) const {
    state_->available.AndThen(
        [state = state_.get(), callback = std::move(callback)](const absl::Status&) { callback(state->value); });
  }

 private:
  struct State {
    std::atomic<bool> claimed = false;
    absl::StatusOr<T> value;
    Event available;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_ASYNC_ASYNC_VALUE_H_
