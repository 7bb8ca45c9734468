// Measures what a device can do at best, by timing programs that do nothing else.

#ifndef FERRY_TOOLS_CLI_MACHINE_LIMITS_H_
#define FERRY_TOOLS_CLI_MACHINE_LIMITS_H_

#include <absl/status/statusor.h>

#include "runtime/executable/device.h"

namespace ferry::cli {

struct MachineLimits {
  double flops_per_second;  // of f32 multiply-adds on all threads; f64 has half of it
  double bytes_per_second;  // read and written, beyond the caches
};

// `device` shares the host's memory. Takes about half a second.
absl::StatusOr<MachineLimits> MeasureLimits(Device& device);

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_MACHINE_LIMITS_H_
