// Moves tensors between the host and a device, or within a device.

#ifndef FERRY_DEVICE_CONTEXT_DEVICE_CONTEXT_H_
#define FERRY_DEVICE_CONTEXT_DEVICE_CONTEXT_H_

#include <absl/status/statusor.h>

#include "runtime/core/stream.h"
#include "runtime/core/tensor.h"
#include "runtime/os/status.h"

namespace ferry {

// No copy blocks its caller. Each sets its output, unless it fails at once, before it returns: to a tensor whose
// definition event follows the copy. `done` is called exactly once, when the data has arrived or the copy has failed,
// on the caller's thread or a stream's; it must not wait for the same stream. Buffers are kept until the copy ends, and
// the source must not change until then.
class DeviceContext {
 public:
  virtual ~DeviceContext() = default;

  virtual void CopyCPUTensorToDevice(const Tensor& cpu_tensor, Tensor* device_tensor, StatusCallback done) = 0;
  virtual void CopyDeviceTensorToCPU(const Tensor& device_tensor, Tensor* cpu_tensor, StatusCallback done) = 0;
  virtual void CopyTensorInSameDevice(const Tensor& input, Tensor* output, StatusCallback done) = 0;

  // These return when the data has arrived.
  absl::StatusOr<Tensor> CopyCPUTensorToDeviceSync(const Tensor& cpu_tensor);
  absl::StatusOr<Tensor> CopyDeviceTensorToCPUSync(const Tensor& device_tensor);
};

// Fails unless `source` is on the host or on `device`, as a copy of that kind needs, and has memory for its shape.
absl::Status CheckCopySource(const Tensor& source, CopyKind kind, const Device& device);

}  // namespace ferry

#endif  // FERRY_DEVICE_CONTEXT_DEVICE_CONTEXT_H_
