#include "runtime/os/process_limits.h"

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>
#include <cstdio>
#include <cstring>

namespace ferry {
namespace {

std::optional<int64_t> ToPositive(std::string_view text) {
  int64_t value = 0;
  const bool whole = std::from_chars(text.begin(), text.end(), value).ptr == text.end();
  return whole && value > 0 ? std::optional(value) : std::nullopt;
}

FILE* Open(const char* folder, const char* name) {
  char path[PATH_MAX];
  std::snprintf(path, sizeof(path), "%s/%s", folder, name);
  return std::fopen(path, "re");
}

// The positive number that is word `index` of a file. "No limit" reads "max" or "-1", or the file is missing.
std::optional<int64_t> ReadLimit(const char* group, const char* name, int index = 0) {
  FILE* file = Open(group, name);
  if (!file) return std::nullopt;
  char line[64];
  char *rest = std::fgets(line, sizeof(line), file), *word = nullptr;
  std::fclose(file);
  for (int i = 0; i <= index; ++i) word = strsep(&rest, " \n");
  return word ? ToPositive(word) : std::nullopt;
}

void TightenTo(const char* group, CgroupLimits& limits) {
  auto tighten_cpus = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (quota && period) limits.cpus = std::min(limits.cpus.value_or(HUGE_VAL), 1.0 * *quota / *period);
  };
  tighten_cpus(ReadLimit(group, "cpu.max"), ReadLimit(group, "cpu.max", 1));
  tighten_cpus(ReadLimit(group, "cpu.cfs_quota_us"), ReadLimit(group, "cpu.cfs_period_us"));
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    if (auto bytes = ReadLimit(group, name))
      limits.memory_bytes = std::min(limits.memory_bytes.value_or(*bytes), *bytes);
  }
}

// A container may see only the end of its path, mounted at the top, so missing folders are passed over.
void TightenAlong(const char* root, const char* controller, const char* path, CgroupLimits& limits) {
  for (int length = 0, end = std::strlen(path); length <= end; ++length) {
    if (length < end && path[length] != '/') continue;
    char group[PATH_MAX];
    std::snprintf(group, sizeof(group), "%s/sys/fs/cgroup/%s%.*s", root, controller, length, path);
    TightenTo(group, limits);
  }
}

}  // namespace

CgroupLimits ReadCgroupLimits(const char* root) {
  CgroupLimits limits;
  FILE* groups = Open(root, "proc/self/cgroup");
  if (!groups) return limits;
  for (char line[PATH_MAX]; char* rest = std::fgets(line, sizeof(line), groups);) {
    // "id:controllers:path". Version 2 names no controller, and version 1 has a folder for each.
    strsep(&rest, ":");
    char* controllers = strsep(&rest, ":");
    const char* path = strsep(&rest, "\n");
    while (const char* name = path ? strsep(&controllers, ",") : nullptr) {
      const std::string_view controller = name;
      if (controller.empty() || controller == "cpu" || controller == "memory") TightenAlong(root, name, path, limits);
    }
  }
  std::fclose(groups);
  return limits;
}

int UsableCpuCount() {
  cpu_set_t masks[8];  // The call fails unless they cover every CPU of the machine.
  const int allowed = sched_getaffinity(0, sizeof(masks), masks) == 0 ? CPU_COUNT_S(sizeof(masks), masks) : 1;
  const double quota = std::min<double>(std::min(allowed, kMaxThreads), ReadCgroupLimits().cpus.value_or(kMaxThreads));
  // Rounded up without ceil, for which a static library would need libm.
  return static_cast<int>(quota) + (static_cast<int>(quota) < quota);
}

std::optional<int> ToThreadCount(std::string_view text) {
  const std::optional<int64_t> threads = ToPositive(text);
  return threads && *threads <= kMaxThreads ? std::optional<int>(*threads) : std::nullopt;
}

}  // namespace ferry
