#include "device_context/device_context.h"

#include <memory>

#include "runtime/executable/device.h"

namespace ferry {
namespace {

absl::StatusOr<Tensor> CopyAndWait(DeviceContext& context,
                                   void (DeviceContext::*copy)(const Tensor&, Tensor*, StatusCallback),
                                   const Tensor& source) {
  const auto done = std::make_shared<Event>();
  Tensor result;
  (context.*copy)(source, &result, [done](const absl::Status& status) { done->Resolve(status); });
  FERRY_RETURN_IF_ERROR(done->Await());
  return result;
}

}  // namespace

absl::StatusOr<Tensor> DeviceContext::CopyCPUTensorToDeviceSync(const Tensor& cpu_tensor) {
  return CopyAndWait(*this, &DeviceContext::CopyCPUTensorToDevice, cpu_tensor);
}

absl::StatusOr<Tensor> DeviceContext::CopyDeviceTensorToCPUSync(const Tensor& device_tensor) {
  return CopyAndWait(*this, &DeviceContext::CopyDeviceTensorToCPU, device_tensor);
}

absl::Status CheckCopySource(const Tensor& source, CopyKind kind, const Device& device) {
  if (kind != CopyKind::kHostToDevice) {
    if (!device.CanRead(source)) return InvalidArgument("the tensor to copy is not on ", device.name());
  } else if (source.device() != nullptr && !source.device()->shares_host_memory()) {
    return InvalidArgument("the tensor to copy is on ", source.device()->name(), ", not on the host");
  }
  return source.CheckShape(source.shape());
}

}  // namespace ferry
