// The bandwidth of the host transfer contexts on a GPU, beside the driver's own copies of pinned memory.

#include <algorithm>
#include <chrono>
#include <cstring>
#include <iostream>

#include <absl/strings/str_format.h>

#include "device_context/xla_host_device_context.h"
#include "runtime/cuda/cuda_platform.h"
#include "runtime/cuda/driver/driver.h"

namespace ferry::cuda {
namespace {

constexpr int64_t kBytes = 64 << 20;
constexpr int kRounds = 11;

// In GB/s, of the median round.
template <typename Copy>
absl::StatusOr<double> Bandwidth(Copy copy) {
  double seconds[kRounds];
  for (double& round : seconds) {
    const auto start = std::chrono::steady_clock::now();
    FERRY_RETURN_IF_ERROR(copy());
    round = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  return kBytes / seconds[kRounds / 2] / 1e9;
}

absl::Status PrintTable() {
  FERRY_ASSIGN_OR_RETURN(const std::unique_ptr<Device> device, CudaPlatform().OpenDevice(0, {}));
  const std::unique_ptr<Stream> stream = device->CreateStream();
  const Shape shape(ElementType::kU8, {kBytes});
  FERRY_ASSIGN_OR_RETURN(const Tensor on_device, device->Allocate(shape));
  FERRY_ASSIGN_OR_RETURN(const Tensor pinned, Tensor::Allocate(shape, device->host_allocator()));
  FERRY_ASSIGN_OR_RETURN(const Tensor pageable, Tensor::Allocate(shape));
  for (const Tensor* tensor : {&pinned, &pageable}) std::memset(tensor->buffer().data(), 1, kBytes);

  CUdevice number;
  CUcontext context;
  FERRY_RETURN_IF_ERROR(Cu().cuDeviceGet(&number, 0));
  FERRY_RETURN_IF_ERROR(Cu().cuDevicePrimaryCtxRetain(&context, number));
  const ScopedContext scope(context);
  FERRY_ASSIGN_OR_RETURN(const Owned<CUstream> raw, CreateCudaStream());
  const auto by_driver = [&](bool up) {
    return Bandwidth([&] {
      const CUdeviceptr address = AddressOf(on_device.buffer());
      FERRY_RETURN_IF_ERROR(up ? Cu().cuMemcpyHtoDAsync(address, pinned.buffer().data(), kBytes, raw.get())
                               : Cu().cuMemcpyDtoHAsync(pinned.buffer().data(), address, kBytes, raw.get()));
      return Cu().cuStreamSynchronize(raw.get());
    });
  };
  const auto send = [&](const Tensor& source) {
    return XlaHostSendDeviceContext(*stream, on_device.buffer(), shape, {}).CopyCPUTensorToDeviceSync(source).status();
  };
  const auto row = [&](const char* name, bool up, auto copy) -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(const double limit, by_driver(up));
    FERRY_ASSIGN_OR_RETURN(const double own, Bandwidth(copy));
    std::cout << absl::StrFormat("| %s | %.1f | %.1f | %.0f%% |\n", name, own, limit, 100 * own / limit);
    return absl::OkStatus();
  };

  std::cout << "| Transfer of 64 MiB | GB/s | Pinned copy, GB/s | Share |\n| --- | --: | --: | --: |\n";
  FERRY_RETURN_IF_ERROR(row("XlaHostSendDeviceContext", true, [&] { return send(pinned); }));
  FERRY_RETURN_IF_ERROR(row("XlaHostSendDeviceContext, from pageable memory", true, [&] { return send(pageable); }));
  return row("XlaHostRecvDeviceContext", false, [&] {
    return XlaHostRecvDeviceContext(*stream, on_device.buffer(), shape, {})
        .CopyDeviceTensorToCPUSync(on_device)
        .status();
  });
}

}  // namespace
}  // namespace ferry::cuda

int main() {
  const absl::Status status = ferry::cuda::PrintTable();
  if (!status.ok()) std::cerr << "error: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
