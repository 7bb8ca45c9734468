// A device for tests that behaves like an accelerator: the host cannot read its memory, and its work is always
// asynchronous, may be slow, and may fail. It uses only the public device interface.

#ifndef FERRY_RUNTIME_TESTING_SEPARATE_MEMORY_DEVICE_H_
#define FERRY_RUNTIME_TESTING_SEPARATE_MEMORY_DEVICE_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/core/host_allocator.h"
#include "runtime/cpu/cpu_device.h"
#include "runtime/executable/device.h"

namespace ferry {

// It runs CPU code. The host faults on its addresses, and new memory holds garbage, so a missing copy or wait shows.
class SeparateMemoryDevice final : public Device {
 public:
  enum class Step { kAllocateOnDevice, kAllocateOnHost, kEnqueue, kCopy, kRecordEvent, kLaunch };
  static constexpr Step kSteps[] = {Step::kAllocateOnDevice, Step::kAllocateOnHost, Step::kEnqueue, Step::kCopy,
                                    Step::kRecordEvent,      Step::kLaunch};

  // Both kinds of memory come from `memory`.
  explicit SeparateMemoryDevice(Allocator& memory);
  ~SeparateMemoryDevice() override;

  // Each copy and launch starts this much later.
  void SetDelay(std::chrono::microseconds delay) { delay_ = delay; }
  // Lets `step` succeed `successes` times, and then fail once with kDataLoss.
  void InjectFault(Step step, int successes = 0);
  // Withdraws the fault, and says whether it was still to come.
  bool WithdrawFault();

  std::string name() const override { return "test:0"; }
  std::string description() const override { return "separate memory, with delays and faults"; }
  bool shares_host_memory() const override { return false; }
  Allocator& allocator() override { return *device_allocator_; }
  Allocator& host_allocator() override { return *host_allocator_; }
  std::unique_ptr<Stream> CreateStream() override;
  absl::StatusOr<std::shared_ptr<LoadedExecutable>> Load(const proto::Executable& executable,
                                                         Buffer constants) override;

 private:
  class TestAllocator;
  class TestStream;
  class TestExecutable;

  absl::Status Take(Step step);

  const std::unique_ptr<Device> cpu_;
  const std::unique_ptr<Allocator> device_allocator_, host_allocator_;
  std::atomic<std::chrono::microseconds> delay_{};

  std::mutex mutex_;
  std::optional<Step> faulty_step_;
  int successes_left_ = 0;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_TESTING_SEPARATE_MEMORY_DEVICE_H_
