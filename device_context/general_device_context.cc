#include "device_context/general_device_context.h"

#include <utility>

namespace ferry {
namespace {

// Returns the copy's event.
absl::StatusOr<EventRef> StartCopy(Stream& stream, CopyKind kind, const Tensor& source, Tensor* target) {
  Device& device = stream.device();
  if (target == nullptr) return InvalidArgument("a copy needs a tensor to set");
  FERRY_RETURN_IF_ERROR(CheckCopySource(source, kind, device));
  const bool to_host = kind == CopyKind::kDeviceToHost;
  FERRY_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(to_host ? device.host_allocator() : device.allocator(),
                                                         source.shape().byte_size()));
  EventRef event = stream.Copy(kind, source.buffer(), buffer, source.definition_event());
  *target = Tensor(source.shape(), std::move(buffer), to_host ? nullptr : &device, event);
  return event;
}

void Copy(Stream& stream, CopyKind kind, const Tensor& source, Tensor* target, StatusCallback done) {
  const absl::StatusOr<EventRef> event = StartCopy(stream, kind, source, target);
  if (!event.ok()) return done(event.status());
  (*event)->AndThen(std::move(done));
}

}  // namespace

void GeneralDeviceContext::CopyCPUTensorToDevice(const Tensor& cpu_tensor, Tensor* device_tensor, StatusCallback done) {
  Copy(*host_to_device_, CopyKind::kHostToDevice, cpu_tensor, device_tensor, std::move(done));
}

void GeneralDeviceContext::CopyDeviceTensorToCPU(const Tensor& device_tensor, Tensor* cpu_tensor, StatusCallback done) {
  Copy(*device_to_host_, CopyKind::kDeviceToHost, device_tensor, cpu_tensor, std::move(done));
}

void GeneralDeviceContext::CopyTensorInSameDevice(const Tensor& input, Tensor* output, StatusCallback done) {
  Copy(*compute_, CopyKind::kDeviceToDevice, input, output, std::move(done));
}

}  // namespace ferry
