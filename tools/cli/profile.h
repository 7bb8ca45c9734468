// `ferry bench --profile`: where the time of a run and of its compilation goes.

#ifndef FERRY_TOOLS_CLI_PROFILE_H_
#define FERRY_TOOLS_CLI_PROFILE_H_

#include <array>
#include <chrono>
#include <span>
#include <string>
#include <vector>

#include <llvm/Support/JSON.h>

#include "compiler/report/report.h"
#include "runtime/executable/executable.h"
#include "tools/cli/machine_limits.h"
#include "tools/cli/work_meter.h"

namespace ferry::cli {

// The first gives the work, and the last the critical path.
inline constexpr std::array kEstimatedCores = {1, 2, 16, 64};
using Estimates = std::array<Work, kEstimatedCores.size()>;

struct Profile {
  // Figures are for one run.
  struct Row {
    std::string what, place;
    double seconds = 0, calls = 0;
    Cost cost;
    Estimates estimates;
  };

  std::vector<Row> rows;  // the slowest first
  std::vector<Report::Phase> phases;
  MachineLimits limits;
};

// Sums the time of each step over many runs.
class StepTimer final : public RunObserver {
 public:
  // `report` outlives the timer.
  explicit StepTimer(const Report& report) : report_(report), rows_(report.steps.size() + 1) {}

  void RunBegins();
  void RunEnds() { StepBegins(-1); }
  void StepBegins(int64_t step) override;
  void TaskBegins(int /*thread*/) override {}
  void TaskEnds(int /*thread*/) override {}

  // `meters` are for kEstimatedCores.
  Profile Summarize(const MachineLimits& limits, std::span<const WorkMeter> meters) const;

 private:
  const Report& report_;
  std::vector<Profile::Row> rows_;  // the first is the time between steps
  size_t current_ = 0;
  std::chrono::steady_clock::time_point since_;
  int64_t runs_ = 0;
};

std::string ToText(const Profile& profile);
llvm::json::Value ToJson(const Profile& profile);

// As in "12.5 ms".
std::string FormatSeconds(double seconds);

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_PROFILE_H_
