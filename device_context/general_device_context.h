// The device context for ordinary transfers: a program's arguments and results.

#ifndef FERRY_DEVICE_CONTEXT_GENERAL_DEVICE_CONTEXT_H_
#define FERRY_DEVICE_CONTEXT_GENERAL_DEVICE_CONTEXT_H_

#include <memory>

#include "device_context/device_context.h"
#include "runtime/executable/device.h"

namespace ferry {

// Uploads, compute and downloads have a stream each, so they overlap. A copy waits on its stream for its source's
// definition event, so a whole chain can be enqueued without the host waiting in between.
//
// Thread-safe. A handler that runs on one of these streams makes its own copies through another context.
class GeneralDeviceContext final : public DeviceContext {
 public:
  explicit GeneralDeviceContext(Device& device)
      : host_to_device_(device.CreateStream()),
        compute_(device.CreateStream()),
        device_to_host_(device.CreateStream()) {}

  Stream& host_to_device_stream() const { return *host_to_device_; }
  // For LoadedExecutable::Enqueue, and for copies within the device.
  Stream& compute_stream() const { return *compute_; }
  Stream& device_to_host_stream() const { return *device_to_host_; }

  void CopyCPUTensorToDevice(const Tensor& cpu_tensor, Tensor* device_tensor, StatusCallback done) override;
  void CopyDeviceTensorToCPU(const Tensor& device_tensor, Tensor* cpu_tensor, StatusCallback done) override;
  void CopyTensorInSameDevice(const Tensor& input, Tensor* output, StatusCallback done) override;

 private:
  const std::unique_ptr<Stream> host_to_device_, compute_, device_to_host_;
};

}  // namespace ferry

#endif  // FERRY_DEVICE_CONTEXT_GENERAL_DEVICE_CONTEXT_H_
