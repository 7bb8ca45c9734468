#include "runtime/cuda/driver/libraries.h"

#include "runtime/cuda/driver/driver.h"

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

template <>
absl::Status ErrorOf(ncclResult_t code) {
  if (code == ncclInProgress) return absl::OkStatus();  // which is how a communicator that does not block succeeds
  return absl::UnavailableError(absl::StrCat(code == ncclRemoteError ? "another process has failed" : "failed",
                                             " (NCCL status ", static_cast<int>(code), "; NCCL_DEBUG=WARN says more)"));
}

SharedLibrary OpenLibrary(const char* title, const char* for_13, const char* for_12) {
  const bool has_13 = DriverMajorVersion() >= 13;
  std::vector<const char*> sonames;
  if (has_13 || !for_12) sonames.push_back(for_13);
  if (for_12) sonames.push_back(for_12);
  return {title, sonames, absl::StrCat("; pip install \"ferry-compiler[cuda", has_13 ? 13 : 12, "]\" brings it")};
}

std::vector<std::string> DescribeLibraries() {
  return {OpenOnce<Driver>().first.Describe(), OpenOnce<CublasLt>().first.Describe(),
          OpenOnce<Cublas>().first.Describe(), OpenOnce<Cudnn>().first.Describe(),
          OpenOnce<Cufft>().first.Describe(),  OpenOnce<Cusolver>().first.Describe(),
          OpenOnce<Nccl>().first.Describe()};
}

}  // namespace ferry::cuda
