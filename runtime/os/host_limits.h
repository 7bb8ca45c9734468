// How many threads and how much memory the runtime may use.

#ifndef FERRY_RUNTIME_OS_HOST_LIMITS_H_
#define FERRY_RUNTIME_OS_HOST_LIMITS_H_

#include <cstdint>
#include <string>

#include <absl/status/statusor.h>

#include "runtime/os/process_limits.h"

namespace ferry {

// A whole number from 1 to kMaxThreads.
absl::StatusOr<int> ParseThreadCount(const std::string& text);

// FERRY_NUM_THREADS if it is set, else UsableCpuCount().
absl::StatusOr<int> DefaultThreadCount();

// FERRY_NUM_DEVICES if it is set, else 1.
absl::StatusOr<int> CpuDeviceCount();

// Physical memory, or the control group's limit if that is less.
int64_t HostMemoryBytes();

}  // namespace ferry

#endif  // FERRY_RUNTIME_OS_HOST_LIMITS_H_
