// The device contexts behind a program's recv and send. Each makes one copy, to or from one place in device memory.
// They are named for what the host does: it sends what the program receives.

#ifndef FERRY_DEVICE_CONTEXT_XLA_HOST_DEVICE_CONTEXT_H_
#define FERRY_DEVICE_CONTEXT_XLA_HOST_DEVICE_CONTEXT_H_

#include <atomic>
#include <utility>

#include <absl/functional/function_ref.h>

#include "device_context/device_context.h"
#include "runtime/async/async_value.h"
#include "runtime/core/stream.h"

namespace ferry {

// What the two have in common. `done_event` becomes concrete, with the event recorded after the copy, when the data has
// arrived. It becomes an error if the copy fails or is refused, or if the context is destroyed without making one. It
// is set before `done` is called. The context may be destroyed while its copy is under way.
class XlaHostDeviceContext : public DeviceContext {
 public:
  XlaHostDeviceContext(Stream& stream, Buffer device_memory, Shape shape, AsyncValue<EventRef> done_event)
      : stream_(stream),
        device_memory_(std::move(device_memory)),
        shape_(std::move(shape)),
        done_event_(std::move(done_event)) {}
  ~XlaHostDeviceContext() override;

  // Always an error.
  void CopyTensorInSameDevice(const Tensor& input, Tensor* output, StatusCallback done) final;

 protected:
  // Calls `start` for the event of the copy, unless the context is used up, and reports the outcome.
  void CopyOnce(absl::FunctionRef<absl::StatusOr<EventRef>()> start, StatusCallback done);
  absl::Status CheckMemory() const;

  Stream& stream_;
  const Buffer device_memory_;
  const Shape shape_;

 private:
  const AsyncValue<EventRef> done_event_;
  std::atomic<bool> used_ = false;
};

// Copies a host tensor of `shape` into `device_memory`.
class XlaHostSendDeviceContext final : public XlaHostDeviceContext {
 public:
  using XlaHostDeviceContext::XlaHostDeviceContext;

  // `device_tensor` may be null. Otherwise it becomes a view of the device memory.
  void CopyCPUTensorToDevice(const Tensor& cpu_tensor, Tensor* device_tensor, StatusCallback done) override;
  // Always an error.
  void CopyDeviceTensorToCPU(const Tensor& device_tensor, Tensor* cpu_tensor, StatusCallback done) override;
};

// Allocates a host tensor of `shape` and fills it from `device_memory`.
class XlaHostRecvDeviceContext final : public XlaHostDeviceContext {
 public:
  using XlaHostDeviceContext::XlaHostDeviceContext;

  // Always an error.
  void CopyCPUTensorToDevice(const Tensor& cpu_tensor, Tensor* device_tensor, StatusCallback done) override;
  // `device_tensor` may be Tensor(). Otherwise it has the context's shape, and the copy waits for its definition event.
  void CopyDeviceTensorToCPU(const Tensor& device_tensor, Tensor* cpu_tensor, StatusCallback done) override;
};

}  // namespace ferry

#endif  // FERRY_DEVICE_CONTEXT_XLA_HOST_DEVICE_CONTEXT_H_
