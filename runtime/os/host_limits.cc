#include "runtime/os/host_limits.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/os/status.h"

namespace ferry {

absl::StatusOr<int> ParseThreadCount(const std::string& text) {
  if (const std::optional<int> threads = ToThreadCount(text)) return *threads;
  return InvalidArgument("'", text, "' is not a number of threads from 1 to ", kMaxThreads);
}

absl::StatusOr<int> DefaultThreadCount() {
  const char* text = std::getenv(kThreadsVariable);
  if (text == nullptr || *text == '\0') return UsableCpuCount();
  absl::StatusOr<int> threads = ParseThreadCount(text);
  return threads.ok() ? threads : ErrorAt(kThreadsVariable, threads.status());
}

absl::StatusOr<int> CpuDeviceCount() {
  const char* text = std::getenv("FERRY_NUM_DEVICES");
  if (text == nullptr || *text == '\0') return 1;
  if (const std::optional<int> count = ToThreadCount(text)) return *count;
  return InvalidArgument("FERRY_NUM_DEVICES is '", text, "', which is not a number from 1 to ", kMaxThreads);
}

int64_t HostMemoryBytes() {
  const int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(physical, ReadCgroupLimits().memory_bytes.value_or(physical));
}

}  // namespace ferry
