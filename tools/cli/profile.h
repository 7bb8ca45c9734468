// `ferry bench --profile`: where the time of a run and of its compilation goes.

#ifndef FERRY_TOOLS_CLI_PROFILE_H_
#define FERRY_TOOLS_CLI_PROFILE_H_

#include <chrono>
#include <string>
#include <vector>

#include <llvm/Support/JSON.h>

#include "compiler/report/report.h"
#include "runtime/executable/executable.h"
#include "tools/cli/machine_limits.h"

namespace ferry::cli {

struct Profile {
  // Figures are for one run.
  struct Row {
    std::string what, place;
    double seconds = 0, calls = 0;
    Cost cost;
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

  Profile Summarize(const MachineLimits& limits) const;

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
