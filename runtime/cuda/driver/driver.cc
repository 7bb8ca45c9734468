#include "runtime/cuda/driver/driver.h"

namespace ferry::cuda {

template <>
absl::Status ErrorOf(CUresult code) {
  const char *name = nullptr, *text = nullptr;
  Cu().cuGetErrorName.pointer(code, &name);
  Cu().cuGetErrorString.pointer(code, &text);
  const std::string message = name && text ? absl::StrCat(text, " (", name, ")") : absl::StrCat("CUDA error ", code);
  switch (code) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return absl::ResourceExhaustedError(message);
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_LAUNCH_FAILED:
      return absl::InternalError(message + "; CUDA lets this process make no further use of the GPU");
    default:
      return absl::InternalError(message);
  }
}

const Driver& Cu() {
  static const Driver& driver = **Load<Driver>();
  return driver;
}

absl::StatusOr<Owned<CUcontext>> RetainPrimaryContext(int ordinal) {
  CUdevice device;
  CUcontext context;
  FERRY_RETURN_IF_ERROR(Cu().cuDeviceGet(&device, ordinal));
  FERRY_RETURN_IF_ERROR(Cu().cuDevicePrimaryCtxRetain(&context, device));
  return Owned<CUcontext>(context, [device](CUcontext) { Cu().cuDevicePrimaryCtxRelease(device).IgnoreError(); });
}

int DriverMajorVersion() {
  int version = 0;
  Cu().cuDriverGetVersion(&version).IgnoreError();
  return version / 1000;
}

absl::StatusOr<Owned<CUstream>> CreateCudaStream() {
  return CreateOwned(Cu().cuStreamCreate, Cu().cuStreamDestroy, CU_STREAM_NON_BLOCKING);
}

absl::StatusOr<Owned<CUevent>> CreateCudaEvent() {
  return CreateOwned(Cu().cuEventCreate, Cu().cuEventDestroy, CU_EVENT_DISABLE_TIMING);
}

}  // namespace ferry::cuda
