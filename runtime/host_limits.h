// How many CPUs and how much memory this process may use, containers included.

#ifndef FERRY_RUNTIME_HOST_LIMITS_H_
#define FERRY_RUNTIME_HOST_LIMITS_H_

#include <cstdint>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

namespace ferry {

inline constexpr int kMaxThreads = 1024;

// The tightest limits of this process's control groups (v1 or v2) and their ancestors.
struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<int64_t> memory_bytes;
};
// Reads `root`/proc and `root`/sys.
CgroupLimits ReadCgroupLimits(const std::string& root = "");

// A whole number from 1 to kMaxThreads.
absl::StatusOr<int> ParseThreadCount(const std::string& text);

// FERRY_NUM_THREADS if it is set, else the CPUs of the affinity mask, as far as the CPU quota pays for them.
absl::StatusOr<int> DefaultThreadCount();

// Physical memory, or the control group's limit if that is less.
int64_t HostMemoryBytes();

}  // namespace ferry

#endif  // FERRY_RUNTIME_HOST_LIMITS_H_
