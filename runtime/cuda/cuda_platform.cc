#include "runtime/cuda/cuda_platform.h"

#include <cstdlib>

#include "runtime/cuda/driver/libraries.h"
#include "runtime/cuda/gpu.h"

namespace ferry::cuda {
namespace {

absl::StatusOr<int> CountDevices() {
  constexpr int kOldestVersion = 12040;
  FERRY_RETURN_IF_ERROR(Load<Driver>().status());
  int version = 0, count = 0;
  const CUresult started = Cu().cuInit.pointer(0);
  if (started != CUDA_ERROR_NO_DEVICE) {
    if (started != CUDA_SUCCESS) return ErrorAt("the NVIDIA driver does not start", ErrorOf(started));
    FERRY_RETURN_IF_ERROR(Cu().cuDriverGetVersion(&version));
    if (version < kOldestVersion) {
      return absl::NotFoundError(absl::StrCat("the NVIDIA driver is for CUDA ", version / 1000, ".",
                                              version % 1000 / 10, ", and Ferry needs 12.4 or later"));
    }
    FERRY_RETURN_IF_ERROR(Cu().cuDeviceGetCount(&count));
  }
  if (count > 0) return count;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return absl::NotFoundError(absl::StrCat("the NVIDIA driver finds no GPU",
                                          visible ? absl::StrCat(" with CUDA_VISIBLE_DEVICES='", visible, "'") : ""));
}

}  // namespace

int CudaPlatform::device_count() const { return CountDevices().value_or(0); }

std::string CudaPlatform::why_no_devices() const { return std::string(CountDevices().status().message()); }

absl::StatusOr<std::unique_ptr<Device>> CudaPlatform::OpenDevice(int ordinal, const DeviceOptions& options) const {
  FERRY_RETURN_IF_ERROR(CountDevices().status());
  return Gpu::Open(ordinal, options);
}

const GraphCounts& GraphCountsOf(Device& device) { return static_cast<Gpu&>(device).graph_counts(); }

std::vector<std::string> DescribeInstallation() { return DescribeLibraries(); }

intptr_t ForeignStreamOf(Device& device) { return std::bit_cast<intptr_t>(static_cast<Gpu&>(device).foreign_stream()); }

absl::Status AwaitStream(Device& device, intptr_t stream) {
  const ScopedContext scope(static_cast<Gpu&>(device).context());
  return Cu().cuStreamSynchronize(std::bit_cast<CUstream>(stream));
}

}  // namespace ferry::cuda
