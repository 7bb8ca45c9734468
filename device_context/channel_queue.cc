#include "device_context/channel_queue.h"

#include <algorithm>
#include <utility>

namespace ferry {

ChannelQueue::ChannelQueue(int capacity) : ring_(std::max(capacity, 1)) {}

absl::Status ChannelQueue::Push(Message message) {
  const auto has_room = [&] { return back_.count < front_.count + ring_.size(); };
  while (true) {
    front_.advanced.Await([&] { return has_room() || closed_; });
    const std::lock_guard lock(back_.mutex);
    if (closed_) return cause_;
    if (!has_room()) continue;
    const uint64_t pushed = back_.count;
    ring_[pushed % ring_.size()] = std::move(message);
    back_.count.store(pushed + 1, std::memory_order_release);
    break;
  }
  back_.advanced.Notify();
  return absl::OkStatus();
}

absl::StatusOr<Message> ChannelQueue::Pop() {
  const auto has_message = [&] { return front_.count < back_.count; };
  Message message;
  while (true) {
    back_.advanced.Await([&] { return has_message() || closed_; });
    const std::lock_guard lock(front_.mutex);
    // In this order: nothing is pushed after the close, so a queue that is then empty stays empty.
    if (closed_ && !has_message()) return cause_;
    if (!has_message()) continue;
    const uint64_t popped = front_.count;
    message.swap(ring_[popped % ring_.size()]);
    front_.count.store(popped + 1, std::memory_order_release);
    break;
  }
  front_.advanced.Notify();
  return message;
}

void ChannelQueue::Close(const absl::Status& cause) {
  {
    const std::lock_guard lock(back_.mutex);
    if (closed_) return;
    cause_ = cause.ok() ? absl::OutOfRangeError("the channel is closed") : cause;
    closed_ = true;
  }
  back_.advanced.Notify();
  front_.advanced.Notify();
}

}  // namespace ferry
