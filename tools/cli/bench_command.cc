// `ferry bench`: times one cold compilation and many whole calls.

#include <algorithm>
#include <chrono>
#include <memory>
#include <vector>

#include <absl/strings/str_format.h>

#include "tools/cli/command.h"
#include "tools/cli/process.h"
#include "tools/cli/session.h"

namespace ferry::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kWarmUpTime(20), kMeasuringTime(400);
constexpr size_t kMinCalls = 5;

struct BenchOptions : SessionOptions {
  bool json = false;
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

std::string FormatSeconds(double seconds) {
  constexpr const char* kUnits[] = {"s", "ms", "µs", "ns"};
  size_t unit = 0;
  for (; seconds < 1 && unit + 1 < std::size(kUnits); ++unit) seconds *= 1000;
  return absl::StrFormat("%.4g %s", seconds, kUnits[unit]);
}

absl::Status Bench(const BenchOptions& options) {
  FERRY_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Open(options));
  const Clock::time_point warm = Clock::now() + kWarmUpTime;
  FERRY_RETURN_IF_ERROR(session->RunAndSave(Sends::kCollectOrDrop).status());
  while (Clock::now() < warm) FERRY_RETURN_IF_ERROR(session->Run(Sends::kDrop).status());

  FERRY_ASSIGN_OR_RETURN(const std::vector<double> seconds, TimeCalls(*session));
  const double median = (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
  if (options.json) {
    return Print(absl::StrFormat(R"({"compile_seconds": %.6g, "run_seconds": %.6g, "min_run_seconds": %.6g, )"
                                 R"("max_run_seconds": %.6g, "calls": %d, "device": "%s"})"
                                 "\n",
                                 session->compile_seconds(), median, seconds.front(), seconds.back(), seconds.size(),
                                 session->device().name()));
  }
  return Print(absl::StrFormat("device   %s (%s)\ncompile  %s\nrun      %s (median of %d calls, from %s to %s)\n",
                               session->device().name(), session->device().description(),
                               FormatSeconds(session->compile_seconds()), FormatSeconds(median), seconds.size(),
                               FormatSeconds(seconds.front()), FormatSeconds(seconds.back())));
}

}  // namespace

Command BenchCommand() {
  const auto options = std::make_shared<BenchOptions>();
  Command command{"bench", "Time a program's compilation and its runs", options->Describe(),
                  [options] { return Bench(*options); }};
  command.options.push_back({"--json", "", "Print one JSON object", [options](const std::string&) {
                               options->json = true;
                               return absl::OkStatus();
                             }});
  return command;
}

}  // namespace ferry::cli
