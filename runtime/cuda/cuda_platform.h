// NVIDIA GPUs as devices. Nothing of CUDA is loaded before they are asked for.

#ifndef FERRY_RUNTIME_CUDA_CUDA_PLATFORM_H_
#define FERRY_RUNTIME_CUDA_CUDA_PLATFORM_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "runtime/executable/device.h"

namespace ferry::cuda {

class CudaPlatform final : public Platform {
 public:
  std::string name() const override { return "cuda"; }
  int device_count() const override;
  std::string why_no_devices() const override;
  absl::StatusOr<std::unique_ptr<Device>> OpenDevice(int ordinal, const DeviceOptions& options) const override;
};

// How a device has used CUDA graphs so far.
struct GraphCounts {
  std::atomic<int64_t> recorded = 0, launched = 0;
  // Sequences that the driver or a library would not record, and that are launched command by command instead.
  std::atomic<int64_t> refused = 0;
};

// A line for the driver and each library: where it is, or why it cannot be used. There must be a device.
std::vector<std::string> DescribeInstallation();

// In the rest, `device` is one of CudaPlatform's.

const GraphCounts& GraphCountsOf(Device& device);
// A CUstream that another framework can have wait for its own work, as DLPack's producers do.
intptr_t ForeignStreamOf(Device& device);
absl::Status AwaitStream(Device& device, intptr_t stream);

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_CUDA_PLATFORM_H_
