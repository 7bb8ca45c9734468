// A stream whose work is done by a host thread.

#ifndef FERRY_RUNTIME_CPU_CPU_STREAM_H_
#define FERRY_RUNTIME_CPU_CPU_STREAM_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

#include "runtime/core/stream.h"

namespace ferry::cpu {

// The thread starts with the first work that needs it, so an unused stream costs next to nothing.
class CpuStream final : public Stream {
 public:
  // Handing a smaller copy to another thread takes longer than making it.
  static constexpr int64_t kDefaultInlineBytes = 16 << 10;

  // A copy of up to `inline_bytes` that has nothing to wait for is made by the thread that enqueues it.
  explicit CpuStream(Device& device, int64_t inline_bytes = kDefaultInlineBytes);
  ~CpuStream() override;

  EventRef Copy(CopyKind kind, Buffer from, Buffer to, EventRef after) override;
  EventRef Call(std::function<absl::Status()> work) override;

 private:
  struct Queue;

  const int64_t inline_bytes_;
  // Shared with the thread, because an event's callback may destroy the stream from there.
  const std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

}  // namespace ferry::cpu

#endif  // FERRY_RUNTIME_CPU_CPU_STREAM_H_
