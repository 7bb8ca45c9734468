// `ferry bench --trace`: the timeline of one run, in the JSON that Perfetto and chrome://tracing open.

#ifndef FERRY_TOOLS_CLI_TRACE_H_
#define FERRY_TOOLS_CLI_TRACE_H_

#include <chrono>
#include <string>
#include <vector>

#include "compiler/report/report.h"
#include "runtime/executable/executable.h"

namespace ferry::cli {

// Records from its construction on.
class Trace final : public RunObserver {
 public:
  // `report` outlives the trace.
  explicit Trace(const Report& report);

  void StepBegins(int64_t step) override;
  void TaskBegins(int thread) override;
  void TaskEnds(int thread) override;

  // After the run.
  std::string Finish() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Slice {
    int64_t step;
    Clock::time_point start, end;
  };

  const Report& report_;
  const Clock::time_point origin_ = Clock::now();
  std::vector<Slice> steps_;
  std::vector<std::vector<Slice>> tasks_;  // each thread writes its own
  int64_t current_ = -1;                   // the step that is being recorded
};

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_TRACE_H_
