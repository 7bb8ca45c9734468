#include "runtime/host_limits.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "runtime/status.h"

namespace ferry {
namespace {

// The positive number that is word `index` of a file. "No limit" reads "max" or "-1", or the file is missing.
std::optional<int64_t> ReadLimit(const std::string& path, int index = 0) {
  std::ifstream file(path);
  std::string word;
  for (int i = 0; i <= index; ++i) file >> word;
  int64_t value;
  if (!file || !absl::SimpleAtoi(word, &value) || value <= 0) return std::nullopt;
  return value;
}

void TightenTo(const std::string& group, CgroupLimits& limits) {
  auto tighten_cpus = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (quota && period) limits.cpus = std::min(limits.cpus.value_or(HUGE_VAL), 1.0 * *quota / *period);
  };
  tighten_cpus(ReadLimit(group + "/cpu.max"), ReadLimit(group + "/cpu.max", 1));
  tighten_cpus(ReadLimit(group + "/cpu.cfs_quota_us"), ReadLimit(group + "/cpu.cfs_period_us"));
  for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
    if (auto bytes = ReadLimit(group + file))
      limits.memory_bytes = std::min(limits.memory_bytes.value_or(*bytes), *bytes);
  }
}

int AffinityCount() {
  cpu_set_t masks[8];  // The call fails unless they cover every CPU of the machine.
  return sched_getaffinity(0, sizeof(masks), masks) == 0 ? CPU_COUNT_S(sizeof(masks), masks) : 1;
}

}  // namespace

CgroupLimits ReadCgroupLimits(const std::string& root) {
  CgroupLimits limits;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "id:controllers:path". Version 2 names no controller, and version 1 has a folder for each.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    for (absl::string_view controller : absl::StrSplit(fields[1], ',')) {
      if (!controller.empty() && controller != "cpu" && controller != "memory") continue;
      // A container may see only the end of its path, mounted at the top, so missing folders are passed over.
      std::string group = absl::StrCat(root, "/sys/fs/cgroup/", controller);
      TightenTo(group, limits);
      for (absl::string_view folder : absl::StrSplit(fields[2], '/', absl::SkipEmpty())) {
        absl::StrAppend(&group, "/", folder);
        TightenTo(group, limits);
      }
    }
  }
  return limits;
}

absl::StatusOr<int> ParseThreadCount(const std::string& text) {
  int threads;
  if (absl::SimpleAtoi(text, &threads) && threads >= 1 && threads <= kMaxThreads) return threads;
  return InvalidArgument("'", text, "' is not a number of threads from 1 to ", kMaxThreads);
}

absl::StatusOr<int> DefaultThreadCount() {
  if (const char* text = std::getenv("FERRY_NUM_THREADS"); text != nullptr && *text != '\0') {
    absl::StatusOr<int> threads = ParseThreadCount(text);
    return threads.ok() ? threads : ErrorAt("FERRY_NUM_THREADS", threads.status());
  }
  const double quota = std::ceil(ReadCgroupLimits().cpus.value_or(kMaxThreads));
  return static_cast<int>(std::min<double>(std::min(AffinityCount(), kMaxThreads), quota));
}

int64_t HostMemoryBytes() {
  const int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(physical, ReadCgroupLimits().memory_bytes.value_or(physical));
}

}  // namespace ferry
