// The bounded queue between a running program and a host thread.

#ifndef FERRY_DEVICE_CONTEXT_CHANNEL_QUEUE_H_
#define FERRY_DEVICE_CONTEXT_CHANNEL_QUEUE_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "runtime/core/tensor.h"
#include "runtime/os/notifier.h"

namespace ferry {

// The operands of one send, or the results of one recv, on the host.
using Message = absl::InlinedVector<Tensor, 1>;

// First in, first out. Thread-safe, with any number of threads at each end.
class ChannelQueue {
 public:
  // It holds up to `capacity` messages, and at least one.
  explicit ChannelQueue(int capacity);

  // Waits while the queue is full. Once it is closed, fails with the cause.
  absl::Status Push(Message message);

  // Waits while the queue is empty. Once it is closed and every message is taken, fails with the cause.
  absl::StatusOr<Message> Pop();

  // Wakes both ends. The first call decides the cause; kOutOfRange stands for the ordinary end of the stream.
  void Close(const absl::Status& cause = absl::OkStatus());

 private:
  // Each end has a lock of its own, so one producer and one consumer never contend.
  struct End {
    // Messages that have passed this end. The other end spins on it, so the lock lies in another cache line.
    alignas(kFalseSharingBytes) std::atomic<uint64_t> count = 0;
    alignas(kFalseSharingBytes) std::mutex mutex;
    Notifier advanced;
  };

  End back_, front_;
  std::vector<Message> ring_;
  std::atomic<bool> closed_ = false;  // Set under back_.mutex
  absl::Status cause_;                // Constant once closed_
};

}  // namespace ferry

#endif  // FERRY_DEVICE_CONTEXT_CHANNEL_QUEUE_H_
