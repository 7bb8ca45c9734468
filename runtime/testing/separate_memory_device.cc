#include "runtime/testing/separate_memory_device.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

namespace ferry {
namespace {

constexpr int kGarbage = 0xa5;

// Turns a host address into one that no process can map, and back.
char* Translate(void* address) { return std::bit_cast<char*>(std::bit_cast<uintptr_t>(address) ^ uintptr_t{1} << 54); }

}  // namespace

class SeparateMemoryDevice::TestAllocator final : public Allocator {
 public:
  TestAllocator(SeparateMemoryDevice& device, Step step) : device_(device), step_(step) {}

  absl::StatusOr<void*> Allocate(int64_t bytes) override {
    FERRY_RETURN_IF_ERROR(device_.Take(step_));
    FERRY_ASSIGN_OR_RETURN(void* data, device_.cpu_->allocator().Allocate(bytes));
    return Map(std::memset(data, kGarbage, bytes));
  }
  void Deallocate(void* data, int64_t bytes) override { device_.cpu_->allocator().Deallocate(Map(data), bytes); }

 private:
  void* Map(void* data) const { return step_ == Step::kAllocateOnDevice ? Translate(data) : data; }

  SeparateMemoryDevice& device_;
  const Step step_;
};

class SeparateMemoryDevice::TestStream final : public Stream {
 public:
  explicit TestStream(SeparateMemoryDevice& device)
      : Stream(device), device_(device), thread_(device.cpu_->CreateStream()) {}

  EventRef Copy(CopyKind kind, Buffer from, Buffer to, EventRef after) override {
    return Call([&device = device_, kind, from, to, after] {
      if (after) FERRY_RETURN_IF_ERROR(after->Await());
      FERRY_RETURN_IF_ERROR(device.Take(Step::kCopy));
      std::copy_n(kind == CopyKind::kHostToDevice ? from.data() : Translate(from.data()), from.size(),
                  kind == CopyKind::kDeviceToHost ? to.data() : Translate(to.data()));
      return absl::OkStatus();
    });
  }

  EventRef Call(std::function<absl::Status()> work) override {
    if (const absl::Status status = device_.Take(Step::kEnqueue); !status.ok()) return ResolvedEvent(status);
    return thread_->Call([&device = device_, work = std::move(work)] {
      FERRY_RETURN_IF_ERROR(work());
      return device.Take(Step::kRecordEvent);
    });
  }

 private:
  SeparateMemoryDevice& device_;
  const std::unique_ptr<Stream> thread_;
};

class SeparateMemoryDevice::TestExecutable final : public LoadedExecutable {
 public:
  TestExecutable(SeparateMemoryDevice& device, std::shared_ptr<LoadedExecutable> code)
      : LoadedExecutable(device, code->signature()), device_(device), code_(std::move(code)) {}

 private:
  // Hands the CPU code's transfers to the outer run, with device addresses.
  struct Relay final : HostChannels {
    Relay(SeparateMemoryDevice& device, Execution& execution) : stream(device), execution(execution) {}

    absl::Status Begin(const Signature&, CancellationManager&) override { return absl::OkStatus(); }
    void End(const absl::Status&) override {}
    absl::Status Exchange(int64_t index, Stream&, std::span<const Tensor> values) override {
      std::vector<void*> buffers;
      for (const Tensor& value : values) buffers.push_back(Translate(value.buffer().data()));
      return status = execution.Exchange(index, stream, buffers.data());
    }

    TestStream stream;
    Execution& execution;
    absl::Status status;
  };

  absl::Status Execute(std::span<const Tensor> arguments, std::span<const Tensor> results,
                       Execution& execution) const override {
    FERRY_RETURN_IF_ERROR(device_.Take(Step::kLaunch));
    std::vector<Tensor> views;
    for (const Tensor& argument : arguments) {
      views.emplace_back(argument.shape(), Buffer(Translate(argument.buffer().data()), argument.buffer().size()));
    }
    Relay relay(device_, execution);
    const auto computed = code_->Run(views, {.channels = &relay, .cancellation = &execution.cancellation()});
    FERRY_RETURN_IF_ERROR(relay.status);
    FERRY_RETURN_IF_ERROR(computed.status());
    for (size_t i = 0; i < results.size(); ++i) {
      std::ranges::copy((*computed)[i].elements<char>(), Translate(results[i].buffer().data()));
    }
    return absl::OkStatus();
  }

  SeparateMemoryDevice& device_;
  const std::shared_ptr<LoadedExecutable> code_;
};

SeparateMemoryDevice::SeparateMemoryDevice(Allocator& memory)
    : cpu_(*cpu::CpuPlatform().OpenDevice(0, {.threads = 2, .host_allocator = &memory})),
      device_allocator_(std::make_unique<TestAllocator>(*this, Step::kAllocateOnDevice)),
      host_allocator_(std::make_unique<TestAllocator>(*this, Step::kAllocateOnHost)) {}

SeparateMemoryDevice::~SeparateMemoryDevice() = default;

void SeparateMemoryDevice::InjectFault(Step step, int successes) {
  const std::lock_guard lock(mutex_);
  faulty_step_ = step;
  successes_left_ = successes;
}

bool SeparateMemoryDevice::WithdrawFault() {
  const std::lock_guard lock(mutex_);
  return std::exchange(faulty_step_, std::nullopt).has_value();
}

absl::Status SeparateMemoryDevice::Take(Step step) {
  if (step == Step::kCopy || step == Step::kLaunch) std::this_thread::sleep_for(delay_.load());
  const std::lock_guard lock(mutex_);
  if (faulty_step_ != step || successes_left_-- > 0) return absl::OkStatus();
  faulty_step_.reset();
  return absl::DataLossError("injected fault");
}

std::unique_ptr<Stream> SeparateMemoryDevice::CreateStream() { return std::make_unique<TestStream>(*this); }

absl::StatusOr<std::shared_ptr<LoadedExecutable>> SeparateMemoryDevice::Load(const proto::Executable& executable,
                                                                             Buffer constants) {
  FERRY_ASSIGN_OR_RETURN(std::shared_ptr<LoadedExecutable> code, cpu_->Load(executable, std::move(constants)));
  return std::make_shared<TestExecutable>(*this, std::move(code));
}

}  // namespace ferry
