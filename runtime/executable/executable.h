// A program that is loaded on a device, and what every device's runs have in common.

#ifndef FERRY_RUNTIME_EXECUTABLE_EXECUTABLE_H_
#define FERRY_RUNTIME_EXECUTABLE_EXECUTABLE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "runtime/async/cancellation.h"
#include "runtime/core/stream.h"
#include "runtime/core/tensor.h"
#include "runtime/executable/host_channels.h"
#include "runtime/executable/signature.h"
#include "runtime/ffi/call.h"

namespace ferry {

// Watches a run of code that was compiled with CompileOptions.mark_steps.
class RunObserver {
 public:
  virtual ~RunObserver() = default;

  // On the run's own thread. A step lasts until the next begins; -1 is the time between steps, with which a run begins
  // and ends.
  virtual void StepBegins(int64_t step) = 0;
  // Around each share of a step's parallel work, on the thread that does it. The run's own is thread 0.
  virtual void TaskBegins(int thread) = 0;
  virtual void TaskEnds(int thread) = 0;

  // If positive, work is cut as for so many threads, and Fork is left to do it.
  virtual int pretended_threads() const { return 0; }
  // On the run's own thread. Covers [0, count) with calls of `run`, which so many `threads` would share.
  virtual void Fork(int64_t count, int /*threads*/, absl::FunctionRef<void(int64_t begin, int64_t end)> run) {
    run(0, count);
  }
};

// The other devices of a launch, as one of them sees them. runtime/distributed/launch.h implements it.
class Peers {
 public:
  virtual ~Peers() = default;

  // This one's: replica * partitions + partition.
  virtual int device_number() const = 0;
  // Does signature.collectives[index] on the memory of its inputs and results, which is ready and on `stream`'s device.
  virtual absl::Status Exchange(int64_t index, Stream& stream, void* const* buffers, CancellationManager& run) = 0;
  // Called once, after the run has done all else or has failed. Returns the run's outcome.
  virtual absl::Status End(const absl::Status& outcome, CancellationManager& run) = 0;
};

// What it points to lives until the run has ended.
struct RunOptions {
  HostChannels* channels = nullptr;
  CancellationManager* cancellation = nullptr;
  std::optional<Deadline> deadline;
  // Lets results take over the memory of donated parameters, which then no longer holds the arguments. Memory that
  // another tensor shares is left alone, so a caller keeps an argument by keeping a copy of its tensor.
  bool donate = false;
  RunObserver* observer = nullptr;
  // For a program that was compiled for several devices.
  Peers* peers = nullptr;
  // For stablehlo.rng. By default each run gets another.
  std::optional<uint64_t> seed;
  // For handlers of XLA's FFI.
  const ffi::UserData* user_data = nullptr;
};

struct PendingRun {
  // Their definition event is `done`.
  std::vector<Tensor> results;
  EventRef done;
};

// Thread-safe: runs share nothing but the code and its constants.
class LoadedExecutable : public std::enable_shared_from_this<LoadedExecutable> {
 public:
  virtual ~LoadedExecutable() = default;

  Device& device() const { return device_; }
  const Signature& signature() const { return signature_; }

  // Finds the handlers of XLA's FFI that the program calls. Called once, before any run.
  absl::Status BindCalls();

  // Waits for the arguments' definition events, runs on the caller's thread and returns complete results.
  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> arguments, const RunOptions& options = {}) const;

  // Returns at once, and runs in its turn on `stream`. The run keeps its arguments and this executable alive. It is
  // not for results whose sizes change.
  absl::StatusOr<PendingRun> Enqueue(Stream& stream, std::vector<Tensor> arguments,
                                     const RunOptions& options = {}) const;

 protected:
  // One run, as a device sees it.
  class Execution {
   public:
    Execution(const LoadedExecutable& executable, const RunOptions& options)
        : executable_(executable),
          cancellation_(options.cancellation, options.deadline),
          donate_(options.donate),
          observer_(options.observer),
          peers_(options.peers),
          seed_(options.seed),
          user_data_(options.user_data) {}

    CancellationManager& cancellation() { return cancellation_; }
    RunObserver* observer() const { return observer_; }
    // The values of signature().sizes, once the run has them.
    std::vector<int64_t>& sizes() { return sizes_; }

    // Does signature().transfers[index] on device memory that is ready. An error names the channel.
    // A negative index stands for signature().collectives[~index].
    absl::Status Exchange(int64_t index, Stream& stream, void* const* buffers);

   private:
    friend LoadedExecutable;

    absl::Status Begin(HostChannels* channels, std::span<const Tensor> arguments);
    absl::Status AllocateResults(std::span<const Tensor> arguments, const EventRef& definition_event,
                                 std::vector<Tensor>& results) const;
    absl::Status Execute(std::span<const Tensor> arguments, std::span<const Tensor> results);
    absl::Status End(absl::Status outcome);
    const ffi::RunInfo& InfoForHandlers();

    const LoadedExecutable& executable_;
    CancellationManager cancellation_;
    const bool donate_;
    RunObserver* const observer_;
    Peers* const peers_;
    std::optional<uint64_t> seed_;
    std::vector<int64_t> sizes_;
    const ffi::UserData* const user_data_;
    std::optional<ffi::RunInfo> info_;  // From the first call of a handler on
    HostChannels* channels_ = nullptr;  // Set once they have begun
  };

  LoadedExecutable(Device& device, Signature signature) : device_(device), signature_(std::move(signature)) {}

  // Fills `results`, and returns when they are complete or the execution is cancelled. The arguments are ready and
  // match the signature, and the seed follows them if it takes one.
  virtual absl::Status Execute(std::span<const Tensor> arguments, std::span<const Tensor> results,
                               Execution& execution) const = 0;

 private:
  friend class StagedExecutable;
  friend class SizedExecutable;
  friend class BoundExecutable;

  Device& device_;
  const Signature signature_;
  std::vector<std::unique_ptr<ffi::Call>> calls_;  // For each transfer; null if it needs channels
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_EXECUTABLE_EXECUTABLE_H_
