#include "runtime/async/cancellation.h"

#include <utility>

namespace ferry {

CancellationManager::CancellationManager(CancellationManager* parent, std::optional<Deadline> deadline)
    : parent_(parent) {
  if (parent_ != nullptr) {
    token_in_parent_ = parent_->RegisterCallback([this](const absl::Status& cause) { StartCancel(cause); });
  }
  if (!deadline) return;
  if (*deadline <= std::chrono::steady_clock::now()) {
    CancelAt(*deadline);
  } else {
    timer_ = std::thread(&CancellationManager::CancelAt, this, *deadline);
  }
}

CancellationManager::~CancellationManager() {
  if (parent_ != nullptr) parent_->DeregisterCallback(token_in_parent_);
  if (!timer_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    destroying_ = true;
  }
  changed_.notify_all();
  timer_.join();
}

void CancellationManager::CancelAt(Deadline deadline) {
  std::unique_lock lock(mutex_);
  if (changed_.wait_until(lock, deadline, [&] { return destroying_; })) return;
  lock.unlock();
  StartCancel(absl::DeadlineExceededError("the run passed its deadline"));
}

void CancellationManager::StartCancel(const absl::Status& cause) {
  std::unique_lock lock(mutex_);
  if (IsCancelled()) return;
  cause_ = cause.ok() ? absl::CancelledError("the run was cancelled") : cause;
  stop_.store(1, std::memory_order_release);
  cancelling_thread_ = std::this_thread::get_id();
  while (!callbacks_.empty()) {
    {
      const auto next = callbacks_.extract(callbacks_.begin());
      running_ = next.key();
      lock.unlock();
      next.mapped()(cause_);
    }
    lock.lock();
    running_ = kNoToken;
    changed_.notify_all();
  }
}

CancellationManager::Token CancellationManager::RegisterCallback(StatusCallback callback) {
  std::unique_lock lock(mutex_);
  const Token token = ++last_token_;
  if (IsCancelled()) {
    lock.unlock();
    callback(cause_);
  } else {
    callbacks_.emplace(token, std::move(callback));
  }
  return token;
}

void CancellationManager::DeregisterCallback(Token token) {
  std::unique_lock lock(mutex_);
  if (callbacks_.erase(token) != 0 || cancelling_thread_ == std::this_thread::get_id()) return;
  changed_.wait(lock, [&] { return running_ != token; });
}

absl::Status CancellationManager::Await(Event& event) {
  if (event.IsReady()) return event.Await();
  const auto first = std::make_shared<Event>();
  const auto resolve = [first](const absl::Status& status) { first->Resolve(status); };
  event.AndThen(resolve);
  const Token token = RegisterCallback(resolve);
  absl::Status status = first->Await();
  DeregisterCallback(token);
  return status;
}

}  // namespace ferry
