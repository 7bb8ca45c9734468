// `ferry bench`: times one cold compilation and many whole calls.

#include <algorithm>
#include <chrono>
#include <memory>
#include <vector>

#include <absl/strings/str_format.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>

#include "runtime/io/file.h"
#include "tools/cli/command.h"
#include "tools/cli/process.h"
#include "tools/cli/profile.h"
#include "tools/cli/session.h"
#include "tools/cli/trace.h"

namespace ferry::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kWarmUpTime(20), kMeasuringTime(400);
constexpr size_t kMinCalls = 5, kMinObservedRuns = 3;

struct BenchOptions : SessionOptions {
  bool json = false, profile = false;
};

// The seconds of each call, sorted. A call includes allocating its results and freeing them.
absl::StatusOr<std::vector<double>> TimeCalls(Session& session) {
  std::vector<double> seconds;
  const Clock::time_point end = Clock::now() + kMeasuringTime;
  for (Clock::time_point stop; stop < end || seconds.size() < kMinCalls;) {
    const Clock::time_point start = Clock::now();
    FERRY_RETURN_IF_ERROR(session.Run(Sends::kDrop).status());
    stop = Clock::now();
    seconds.push_back(std::chrono::duration<double>(stop - start).count());
  }
  std::ranges::sort(seconds);
  return seconds;
}

template <typename Observer>
absl::Status Observe(Session& session, Observer& observer, Clock::duration time) {
  const Clock::time_point end = Clock::now() + time;
  for (size_t runs = 0; runs < kMinObservedRuns || Clock::now() < end; ++runs) {
    observer.RunBegins();
    FERRY_RETURN_IF_ERROR(session.Run(Sends::kDrop, &observer).status());
    observer.RunEnds();
  }
  return absl::OkStatus();
}

absl::StatusOr<Profile> TakeProfile(Session& session) {
  StepTimer timer(session.report());
  FERRY_RETURN_IF_ERROR(Observe(session, timer, kMeasuringTime));
  std::vector<WorkMeter> meters;
  for (const int cores : kEstimatedCores) {
    WorkMeter& meter = meters.emplace_back(session.report().steps.size(), cores);
    FERRY_RETURN_IF_ERROR(Observe(session, meter, kMeasuringTime / kEstimatedCores.size()));
  }
  FERRY_ASSIGN_OR_RETURN(const MachineLimits limits, MeasureLimits(session.device()));
  return timer.Summarize(limits, meters);
}

absl::Status SaveTrace(Session& session, const std::string& path) {
  Trace trace(session.report());
  FERRY_RETURN_IF_ERROR(session.Run(Sends::kDrop, &trace).status());
  const std::string json = trace.Finish();
  const auto no_interrupts = DelayInterrupts(path);
  return WriteFile(path, std::array<std::string_view, 1>{json});
}

absl::Status Bench(BenchOptions& options) {
  options.mark_steps = options.profile || !options.trace.empty();
  options.for_any_threads = options.profile;
  if (options.mark_steps && options.device.platform != "cpu") {
    return InvalidArgument("--profile and --trace work on the CPU; for a GPU, use NVIDIA's Nsight Systems");
  }
  FERRY_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Open(options));
  const Clock::time_point warm = Clock::now() + kWarmUpTime;
  FERRY_RETURN_IF_ERROR(session->RunAndSave(Sends::kCollectOrDrop).status());
  while (Clock::now() < warm) FERRY_RETURN_IF_ERROR(session->Run(Sends::kDrop).status());

  FERRY_ASSIGN_OR_RETURN(const std::vector<double> seconds, TimeCalls(*session));
  const double median = (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
  if (!options.trace.empty()) FERRY_RETURN_IF_ERROR(SaveTrace(*session, options.trace));
  std::optional<Profile> profile;
  if (options.profile) {
    FERRY_ASSIGN_OR_RETURN(profile, TakeProfile(*session));
  }

  if (options.json) {
    llvm::json::Object object{{"compile_seconds", session->compile_seconds()},
                              {"run_seconds", median},
                              {"min_run_seconds", seconds.front()},
                              {"max_run_seconds", seconds.back()},
                              {"calls", seconds.size()},
                              {"temporary_bytes", session->temporary_bytes()},
                              {"device", session->device().name()}};
    if (profile) object["profile"] = ToJson(*profile);
    return Print(llvm::formatv("{0}\n", llvm::json::Value(std::move(object))).str());
  }
  return Print(absl::StrFormat(
      "device   %s (%s)\ncompile  %s\nrun      %s (median of %d calls, from %s to %s)\n%s", session->device().name(),
      session->device().description(), FormatSeconds(session->compile_seconds()), FormatSeconds(median), seconds.size(),
      FormatSeconds(seconds.front()), FormatSeconds(seconds.back()), profile ? ToText(*profile) : ""));
}

}  // namespace

Command BenchCommand() {
  const auto options = std::make_shared<BenchOptions>();
  Command command{"bench", "Time a program's compilation and its runs", options->Describe(),
                  [options] { return Bench(*options); }};
  command.options.push_back({"--json", "", "Print one JSON object", SetTrue(options->json)});
  command.options.push_back({"--profile", "",
                             "Show the time of each kernel and compiler phase, and estimates for more cores",
                             SetTrue(options->profile)});
  command.options.push_back({"--trace", "FILE", "Save the timeline of one run, for Perfetto", StoreIn(options->trace)});
  return command;
}

}  // namespace ferry::cli
