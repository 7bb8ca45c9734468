#include "runtime/cpu/cpu_stream.h"

#include <atomic>
#include <cstring>
#include <list>
#include <mutex>
#include <utility>

#include "runtime/os/notifier.h"

namespace ferry::cpu {
namespace {

absl::Status CopyAfter(const EventRef& after, const Buffer& from, const Buffer& to) {
  if (after) FERRY_RETURN_IF_ERROR(after->Await());
  if (from.size() > 0) std::memcpy(to.data(), from.data(), from.size());
  return absl::OkStatus();
}

}  // namespace

struct CpuStream::Queue {
  struct Item {
    std::function<absl::Status()> work;
    EventRef done;
  };

  void Serve() {
    while (true) {
      changed.Await([&] { return unfinished > 0 || closed; });
      std::unique_lock lock(mutex);
      if (items.empty()) return;
      Item item = std::move(items.front());
      items.pop_front();
      lock.unlock();

      const absl::Status status = std::exchange(item.work, nullptr)();
      --unfinished;
      item.done->Resolve(status);
    }
  }

  std::mutex mutex;
  std::list<Item> items;
  std::atomic<int64_t> unfinished = 0;  // Counts the item that is running too
  std::atomic<bool> closed = false;
  Notifier changed;
};

CpuStream::CpuStream(Device& device, int64_t inline_bytes)
    : Stream(device), inline_bytes_(inline_bytes), queue_(std::make_shared<Queue>()) {}

CpuStream::~CpuStream() {
  if (!thread_.joinable()) return;
  queue_->closed = true;
  queue_->changed.Notify();
  if (thread_.get_id() == std::this_thread::get_id()) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

EventRef CpuStream::Copy(CopyKind, Buffer from, Buffer to, EventRef after) {
  if (from.size() <= inline_bytes_ && queue_->unfinished == 0 && (!after || after->IsReady())) {
    return ResolvedEvent(CopyAfter(after, from, to));
  }
  return Call(
      [from = std::move(from), to = std::move(to), after = std::move(after)] { return CopyAfter(after, from, to); });
}

EventRef CpuStream::Call(std::function<absl::Status()> work) {
  auto done = std::make_shared<Event>();
  {
    const std::lock_guard lock(queue_->mutex);
    queue_->items.push_back({std::move(work), done});
    ++queue_->unfinished;
    if (!thread_.joinable()) thread_ = std::thread(&Queue::Serve, queue_);
  }
  queue_->changed.Notify();
  return done;
}

}  // namespace ferry::cpu
