#include "tools/cli/progress.h"

#include <chrono>
#include <cstdio>

namespace ferry::cli {

Progress::Progress()
    : printer_([this](const std::stop_token& stop) {
        constexpr int kSeconds = 5;
        std::unique_lock lock(mutex_);
        const auto has_ended = [&] { return stop.stop_requested(); };
        for (int seconds = kSeconds; !wake_.wait_for(lock, stop, std::chrono::seconds(kSeconds), has_ended);
             seconds += kSeconds)
          std::fprintf(stderr, "progress: %d s, %s\n", seconds, work_.c_str());
      }) {}

void Progress::TurnTo(const std::string& work) {
  const std::lock_guard lock(mutex_);
  work_ = work;
}

}  // namespace ferry::cli
