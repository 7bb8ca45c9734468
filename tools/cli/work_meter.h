// How long a run would take on more cores, from the times of its tasks on one.

#ifndef FERRY_TOOLS_CLI_WORK_METER_H_
#define FERRY_TOOLS_CLI_WORK_METER_H_

#include <chrono>
#include <vector>

#include "runtime/executable/executable.h"

namespace ferry::cli {

// In seconds, if forks cost nothing and each core is as fast as one alone.
struct Work {
  double on_cores = 0;       // each task goes to the core that is free first
  double critical_path = 0;  // the serial parts, and the longest task of each fork
};

// Does all of a run on the calling thread, cut as it would be for `cores`.
class WorkMeter final : public RunObserver {
 public:
  WorkMeter(size_t steps, int cores) : cores_(cores), run_(steps + 1) {}

  void RunBegins() { since_ = Clock::now(); }
  void RunEnds();

  void StepBegins(int64_t step) override;
  void TaskBegins(int /*thread*/) override {}
  void TaskEnds(int /*thread*/) override {}
  int pretended_threads() const override { return cores_; }
  void Fork(int64_t count, int threads, absl::FunctionRef<void(int64_t begin, int64_t end)> run) override;

  // The least of all runs, since one interrupt lengthens a whole fork. The first is for the time between steps.
  const std::vector<Work>& steps() const { return least_; }

 private:
  using Clock = std::chrono::steady_clock;

  // The seconds since the last call.
  double Lap();
  void CountSerialTime();

  const int cores_;
  std::vector<Work> run_, least_;
  size_t current_ = 0;
  Clock::time_point since_;
};

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_WORK_METER_H_
