#include "runtime/cuda/driver/libraries.h"

namespace ferry::cuda {
namespace {

template <typename Code>
absl::Status Describe(const char* library, Code code, Code out_of_memory, bool unsupported) {
  const std::string number = absl::StrCat(" (", library, " status ", static_cast<int>(code), ")");
  if (code == out_of_memory) return absl::ResourceExhaustedError("out of memory" + number);
  return unsupported ? absl::UnimplementedError("not supported" + number) : absl::InternalError("failed" + number);
}

}  // namespace

template <>
absl::Status ErrorOf(cublasStatus_t code) {
  return Describe("cuBLAS", code, CUBLAS_STATUS_ALLOC_FAILED, code == CUBLAS_STATUS_NOT_SUPPORTED);
}

template <>
absl::Status ErrorOf(cudnnStatus_t code) {
  return Describe("cuDNN", code, CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED,
                  CUDNN_STATUS_CATEGORY(code) == CUDNN_STATUS_NOT_SUPPORTED);
}

template <>
absl::Status ErrorOf(cufftResult code) {
  return Describe("cuFFT", code, CUFFT_ALLOC_FAILED, code == CUFFT_INVALID_SIZE || code == CUFFT_NOT_SUPPORTED);
}

template <>
absl::Status ErrorOf(cusolverStatus_t code) {
  return Describe("cuSOLVER", code, CUSOLVER_STATUS_ALLOC_FAILED, code == CUSOLVER_STATUS_NOT_SUPPORTED);
}

}  // namespace ferry::cuda
