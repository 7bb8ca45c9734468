#include "runtime/cpu/cpu_device.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <optional>

#include <absl/container/inlined_vector.h>

#include "proto/executable.pb.h"
#include "runtime/core/host_allocator.h"
#include "runtime/cpu/cpu_stream.h"
#include "runtime/os/float_mode.h"
#include "runtime/os/host_limits.h"
#include "runtime/os/thread_pool.h"

namespace ferry::cpu {
namespace {

// More than any machine has, and small enough that sums over all threads cannot overflow.
constexpr int64_t kMaxWorkspaceBytes = int64_t{1} << 52;
constexpr int32_t kTransferFailed = 1;

// Keeps the threads' scratch out of each other's cache lines.
int64_t Padded(int64_t bytes) {
  constexpr int64_t kUnit = kFalseSharingBytes;
  return (bytes + kUnit - 1) / kUnit * kUnit;
}

bool FlushesByDefault() {
  const char* text = std::getenv("FERRY_FLUSH_SUBNORMALS");
  return text && *text && std::string_view(text) != "0";
}

class CpuExecutable final : public LoadedExecutable {
 public:
  CpuExecutable(Device& device, Signature signature, const proto::Executable& executable,
                std::shared_ptr<const abi::Entry> entry, Buffer constants, ThreadPool& pool, bool flushes)
      : LoadedExecutable(device, std::move(signature)),
        entry_(std::move(entry)),
        constants_(std::move(constants)),
        arena_bytes_(Padded(executable.arena_bytes())),
        scratch_stride_(Padded(executable.worker_scratch_bytes())),
        pool_(pool),
        flushes_(flushes) {}

 private:
  struct RunContext : abi::Context {
    const CpuExecutable& executable;
    Execution& execution;
    int64_t scratch_stride;
    std::optional<CpuStream> stream;
    absl::Status transfer_status;
  };

  absl::Status Execute(std::span<const Tensor> arguments, std::span<const Tensor> results,
                       Execution& execution) const override {
    // An observer's threads are told apart by their scratch.
    const int64_t scratch_stride = execution.observer() ? std::max(scratch_stride_, Padded(1)) : scratch_stride_;
    Buffer workspace;
    if (const int64_t bytes = arena_bytes_ + scratch_stride * pool_.threads(); bytes > 0) {
      absl::StatusOr<Buffer> allocated = Buffer::Allocate(device().allocator(), bytes);
      if (!allocated.ok()) return ErrorAt("temporaries of @" + signature().entry, allocated.status());
      workspace = *std::move(allocated);
    }
    absl::InlinedVector<void*, 32> buffers;
    for (const Tensor& argument : arguments) buffers.push_back(argument.buffer().data());
    for (const Tensor& result : results) buffers.push_back(result.buffer().data());

    const int pretended_threads = execution.observer() ? execution.observer()->pretended_threads() : 0;
    RunContext context{{.parameters = buffers.data(),
                        .results = buffers.data() + arguments.size(),
                        .arena = workspace.data(),
                        .constants = constants_.data(),
                        .scratch = workspace.data() + arena_bytes_,
                        .parallel_for = pretended_threads      ? PretendedParallelFor
                                        : execution.observer() ? ObservedParallelFor
                                                               : ParallelFor,
                        .transfer = Transfer,
                        .stop = execution.cancellation().stop_flag(),
                        .mark_step = execution.observer() ? MarkStep : nullptr,
                        .threads = pretended_threads ? pretended_threads : pool_.threads()},
                       *this,
                       execution,
                       scratch_stride};
    const ScopedFloatMode float_mode(flushes_);
    const int32_t code = (*entry_)(&context);
    if (code == 0) return absl::OkStatus();
    FERRY_RETURN_IF_ERROR(context.transfer_status);
    FERRY_RETURN_IF_ERROR(execution.cancellation().status());
    return absl::InternalError(absl::StrCat("@", signature().entry, " failed with code ", code));
  }

  static void ParallelFor(abi::Context* context, abi::Task task, void* const* arguments, int64_t count) {
    const RunContext& run = *static_cast<RunContext*>(context);
    run.executable.pool_.ParallelFor(task, arguments, count, run.scratch, run.scratch_stride,
                                     abi::TakeUsefulThreads(context));
  }

  static void ObservedParallelFor(abi::Context* context, abi::Task task, void* const* arguments, int64_t count) {
    struct Observed {
      RunContext& run;
      abi::Task task;
      void* const* arguments;
    } observed{*static_cast<RunContext*>(context), task, arguments};
    void* const wrapped = &observed;
    const abi::Task observe = [](void* const* wrapped, int64_t begin, int64_t end, char* scratch) {
      const auto& [run, task, arguments] = *static_cast<Observed*>(*wrapped);
      const auto thread = static_cast<int>((scratch - run.scratch) / run.scratch_stride);
      run.execution.observer()->TaskBegins(thread);
      task(arguments, begin, end, scratch);
      run.execution.observer()->TaskEnds(thread);
    };
    ParallelFor(context, observe, &wrapped, count);
  }

  static void PretendedParallelFor(abi::Context* context, abi::Task task, void* const* arguments, int64_t count) {
    static_cast<RunContext*>(context)->execution.observer()->Fork(
        count, abi::TakeUsefulThreads(context),
        [&](int64_t begin, int64_t end) { task(arguments, begin, end, context->scratch); });
  }

  static void MarkStep(abi::Context* context, int64_t step) {
    static_cast<RunContext*>(context)->execution.observer()->StepBegins(step);
  }

  static int32_t Transfer(abi::Context* context, int64_t index, void* const* buffers) {
    RunContext& run = *static_cast<RunContext*>(context);
    // The program waits for each copy, so its own thread, which has the data in cache, makes them all.
    if (!run.stream) run.stream.emplace(run.executable.device(), /*inline_bytes=*/INT64_MAX);
    const ScopedFloatMode undo_changes_by_handlers;
    run.transfer_status = run.execution.Exchange(index, *run.stream, buffers);
    return run.transfer_status.ok() ? 0 : kTransferFailed;
  }

  const std::shared_ptr<const abi::Entry> entry_;
  const Buffer constants_;
  const int64_t arena_bytes_, scratch_stride_;
  ThreadPool& pool_;
  const bool flushes_;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(int ordinal, RoutineFinder routines, int threads, Allocator& allocator, bool flushes)
      : pool_(threads), ordinal_(ordinal), routines_(routines), allocator_(allocator), flushes_(flushes) {}

  std::string name() const override { return absl::StrCat("cpu:", ordinal_); }

  std::string description() const override {
    std::string model = "CPU";
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line) && !line.empty();) {
      if (line.starts_with("model name")) model = line.substr(line.find(": ") + 2);
    }
    return absl::StrCat(model, ", ", pool_.threads(), pool_.threads() == 1 ? " thread, " : " threads, ",
                        HostMemoryBytes() >> 20, " MiB");
  }

  int host_threads() const override { return pool_.threads(); }
  bool shares_host_memory() const override { return true; }
  Allocator& allocator() override { return allocator_; }
  Allocator& host_allocator() override { return allocator_; }
  std::unique_ptr<Stream> CreateStream() override { return std::make_unique<CpuStream>(*this); }

  absl::StatusOr<std::shared_ptr<LoadedExecutable>> Load(const proto::Executable& executable,
                                                         Buffer constants) override {
    if (!executable.has_cpu()) return absl::FailedPreconditionError("the executable has no code for a CPU");
    for (int64_t bytes : {executable.arena_bytes(), executable.worker_scratch_bytes()}) {
      if (bytes < 0 || bytes > kMaxWorkspaceBytes) {
        return absl::ResourceExhaustedError(absl::StrCat("out of memory: the temporaries take ", bytes, " bytes"));
      }
    }
    FERRY_ASSIGN_OR_RETURN(Signature signature, Signature::FromProto(executable));
    FERRY_ASSIGN_OR_RETURN(std::shared_ptr<const abi::Entry> entry, LoadCode(executable.cpu(), routines_));
    return std::make_shared<CpuExecutable>(*this, std::move(signature), executable, std::move(entry),
                                           std::move(constants), pool_, flushes_);
  }

 private:
  ThreadPool pool_;
  const int ordinal_;
  const RoutineFinder routines_;
  Allocator& allocator_;
  const bool flushes_;
};

}  // namespace

// A bad setting is reported when a device is opened.
int CpuPlatform::device_count() const { return CpuDeviceCount().value_or(1); }

absl::StatusOr<std::unique_ptr<Device>> CpuPlatform::OpenDevice(int ordinal, const DeviceOptions& options) const {
  FERRY_ASSIGN_OR_RETURN(const int devices, CpuDeviceCount());
  FERRY_ASSIGN_OR_RETURN(const int threads, options.threads > 0 ? options.threads : DefaultThreadCount());
  const int own = options.threads > 0 ? threads : std::max(threads / devices, 1);
  return std::make_unique<CpuDevice>(ordinal, routines_, std::min(own, kMaxThreads),
                                     options.host_allocator ? *options.host_allocator : HostAllocator::Default(),
                                     options.flush_subnormals.value_or(FlushesByDefault()));
}

}  // namespace ferry::cpu
