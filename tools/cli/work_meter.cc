#include "tools/cli/work_meter.h"

#include <algorithm>
#include <utility>

namespace ferry::cli {
namespace {

// About as many as the pool takes. More would time little but the clock.
constexpr int64_t kPiecesPerCore = 8;

}  // namespace

double WorkMeter::Lap() {
  const Clock::time_point start = std::exchange(since_, Clock::now());
  return std::chrono::duration<double>(since_ - start).count();
}

void WorkMeter::CountSerialTime() {
  const double seconds = Lap();
  run_[current_].on_cores += seconds;
  run_[current_].critical_path += seconds;
}

void WorkMeter::StepBegins(int64_t step) {
  CountSerialTime();
  current_ = step + 1;
}

void WorkMeter::Fork(int64_t count, int threads, absl::FunctionRef<void(int64_t, int64_t)> run) {
  CountSerialTime();
  const int64_t pieces = std::min(count, threads == 1 ? 1 : kPiecesPerCore * threads);
  std::vector<double> busy(threads);
  double longest_task = 0;
  for (int64_t piece = 0, begin = 0; piece < pieces; ++piece) {
    const int64_t size = (count - begin) / (pieces - piece);
    Lap();
    run(begin, begin + size);
    const double seconds = Lap();
    *std::ranges::min_element(busy) += seconds;
    longest_task = std::max(longest_task, seconds / static_cast<double>(size));
    begin += size;
  }
  run_[current_].on_cores += std::ranges::max(busy);
  run_[current_].critical_path += longest_task;
  Lap();
}

void WorkMeter::RunEnds() {
  StepBegins(-1);
  if (least_.empty()) least_ = run_;
  for (size_t i = 0; i < run_.size(); ++i) {
    const Work work = std::exchange(run_[i], {});
    least_[i] = {std::min(least_[i].on_cores, work.on_cores), std::min(least_[i].critical_path, work.critical_path)};
  }
}

}  // namespace ferry::cli
