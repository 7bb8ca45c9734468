#include "device_context/xla_host_device_context.h"

#include "runtime/executable/device.h"

namespace ferry {

XlaHostDeviceContext::~XlaHostDeviceContext() {
  if (!used_) done_event_.Set(absl::CancelledError("the device context was destroyed before it copied"));
}

void XlaHostDeviceContext::CopyOnce(absl::FunctionRef<absl::StatusOr<EventRef>()> start, StatusCallback done) {
  if (used_.exchange(true)) return done(absl::FailedPreconditionError("the device context has made its one copy"));
  const absl::StatusOr<EventRef> started = start();
  const EventRef event = started.ok() ? *started : ResolvedEvent(started.status());
  // The event holds this callback, which holds the event, until the stream resolves it.
  event->AndThen([event, done_event = done_event_, done = std::move(done)](const absl::Status& status) {
    done_event.Set(status.ok() ? absl::StatusOr<EventRef>(event) : status);
    done(status);
  });
}

absl::Status XlaHostDeviceContext::CheckMemory() const {
  if (device_memory_.size() == shape_.byte_size()) return absl::OkStatus();
  return InvalidArgument(shape_.ToString(), " takes ", shape_.byte_size(), " bytes, but the device memory has ",
                         device_memory_.size());
}

void XlaHostDeviceContext::CopyTensorInSameDevice(const Tensor&, Tensor*, StatusCallback done) {
  CopyOnce([] { return absl::UnimplementedError("a host transfer's context does not copy within the device"); },
           std::move(done));
}

void XlaHostSendDeviceContext::CopyCPUTensorToDevice(const Tensor& cpu_tensor, Tensor* device_tensor,
                                                     StatusCallback done) {
  CopyOnce(
      [&]() -> absl::StatusOr<EventRef> {
        FERRY_RETURN_IF_ERROR(CheckMemory());
        FERRY_RETURN_IF_ERROR(cpu_tensor.CheckShape(shape_));
        FERRY_RETURN_IF_ERROR(CheckCopySource(cpu_tensor, CopyKind::kHostToDevice, stream_.device()));
        EventRef event =
            stream_.Copy(CopyKind::kHostToDevice, cpu_tensor.buffer(), device_memory_, cpu_tensor.definition_event());
        if (device_tensor != nullptr) *device_tensor = Tensor(shape_, device_memory_, &stream_.device(), event);
        return event;
      },
      std::move(done));
}

void XlaHostSendDeviceContext::CopyDeviceTensorToCPU(const Tensor&, Tensor*, StatusCallback done) {
  CopyOnce([] { return absl::UnimplementedError("XlaHostSendDeviceContext copies only from the host to the device"); },
           std::move(done));
}

void XlaHostRecvDeviceContext::CopyCPUTensorToDevice(const Tensor&, Tensor*, StatusCallback done) {
  CopyOnce([] { return absl::UnimplementedError("XlaHostRecvDeviceContext copies only from the device to the host"); },
           std::move(done));
}

void XlaHostRecvDeviceContext::CopyDeviceTensorToCPU(const Tensor& device_tensor, Tensor* cpu_tensor,
                                                     StatusCallback done) {
  CopyOnce(
      [&]() -> absl::StatusOr<EventRef> {
        if (cpu_tensor == nullptr) return InvalidArgument("a copy needs a tensor to set");
        FERRY_RETURN_IF_ERROR(CheckMemory());
        if (device_tensor.buffer().data() != nullptr) FERRY_RETURN_IF_ERROR(device_tensor.CheckShape(shape_));
        FERRY_ASSIGN_OR_RETURN(Buffer host, Buffer::Allocate(stream_.device().host_allocator(), shape_.byte_size()));
        EventRef event = stream_.Copy(CopyKind::kDeviceToHost, device_memory_, host, device_tensor.definition_event());
        *cpu_tensor = Tensor(shape_, std::move(host), nullptr, event);
        return event;
      },
      std::move(done));
}

}  // namespace ferry
