// What Linux lets this process use, containers included. Generated libraries hold this too, so it needs only libc.

#ifndef FERRY_RUNTIME_OS_PROCESS_LIMITS_H_
#define FERRY_RUNTIME_OS_PROCESS_LIMITS_H_

#include <cstdint>
#include <optional>
#include <string_view>

namespace ferry {

inline constexpr int kMaxThreads = 1024;
inline constexpr char kThreadsVariable[] = "FERRY_NUM_THREADS";

// The tightest limits of this process's control groups (v1 or v2) and their ancestors.
struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<int64_t> memory_bytes;
};
// Reads `root`/proc and `root`/sys.
CgroupLimits ReadCgroupLimits(const char* root = "");

// The CPUs of the affinity mask, as far as the CPU quota pays for them.
int UsableCpuCount();

// A whole number from 1 to kMaxThreads.
std::optional<int> ToThreadCount(std::string_view text);

}  // namespace ferry

#endif  // FERRY_RUNTIME_OS_PROCESS_LIMITS_H_
