// The parts of cuBLASLt, cuBLAS, cuDNN, cuFFT, cuSOLVER and NCCL that Ferry uses.

#ifndef FERRY_RUNTIME_CUDA_DRIVER_LIBRARIES_H_
#define FERRY_RUNTIME_CUDA_DRIVER_LIBRARIES_H_

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn.h>
#include <cufft.h>
#include <cusolverDn.h>

#include "runtime/cuda/driver/nccl.h"
#include "runtime/cuda/driver/shared_library.h"

// clang-format off
#define FERRY_FOUR_TYPES(X, prefix, name) X(prefix##S##name) X(prefix##D##name) X(prefix##C##name) X(prefix##Z##name)

#define FERRY_CUBLASLT_FUNCTIONS(X)                                                                              \
  X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmul)                       \
  X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) X(cublasLtMatmulDescSetAttribute)                     \
  X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy) X(cublasLtMatrixLayoutSetAttribute)               \
  X(cublasLtMatmulPreferenceCreate) X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatmulPreferenceSetAttribute)

#define FERRY_CUBLAS_FUNCTIONS(X)                                                \
  X(cublasCreate) X(cublasDestroy) X(cublasSetStream) X(cublasSetWorkspace)      \
  FERRY_FOUR_TYPES(X, cublas, trsm_v2) FERRY_FOUR_TYPES(X, cublas, trsmBatched)  \
  FERRY_FOUR_TYPES(X, cublas, getrfBatched) FERRY_FOUR_TYPES(X, cublas, geqrfBatched)

#define FERRY_CUDNN_GRAPH_FUNCTIONS(X)                                                                           \
  X(cudnnGetVersion) X(cudnnGetErrorString) X(cudnnGetLastErrorString) X(cudnnGetStream)                         \
  X(cudnnBackendCreateDescriptor) X(cudnnBackendDestroyDescriptor) X(cudnnBackendSetAttribute)                   \
  X(cudnnBackendGetAttribute) X(cudnnBackendFinalize) X(cudnnBackendExecute)
#define FERRY_CUDNN_FUNCTIONS(X)                                                                                 \
  X(cudnnCreate) X(cudnnDestroy) X(cudnnSetStream) FERRY_CUDNN_GRAPH_FUNCTIONS(X)                                \
  X(cudnnCreateTensorDescriptor) X(cudnnDestroyTensorDescriptor) X(cudnnSetTensorNdDescriptor)                   \
  X(cudnnCreateFilterDescriptor) X(cudnnDestroyFilterDescriptor) X(cudnnSetFilterNdDescriptor)                   \
  X(cudnnCreateConvolutionDescriptor) X(cudnnDestroyConvolutionDescriptor) X(cudnnSetConvolutionNdDescriptor)    \
  X(cudnnSetConvolutionGroupCount) X(cudnnSetConvolutionMathType) X(cudnnGetConvolutionForwardAlgorithm_v7)      \
  X(cudnnGetConvolutionForwardWorkspaceSize) X(cudnnConvolutionForward)

#define FERRY_CUFFT_FUNCTIONS(X)                                                                                 \
  X(cufftCreate) X(cufftDestroy) X(cufftSetAutoAllocation) X(cufftMakePlanMany64) X(cufftSetStream)              \
  X(cufftSetWorkArea) X(cufftExecC2C) X(cufftExecR2C) X(cufftExecC2R) X(cufftExecZ2Z) X(cufftExecD2Z) X(cufftExecZ2D)

#define FERRY_WITH_BUFFER_SIZE(X, name) X(cusolverDn##name) X(cusolverDn##name##_bufferSize)
#define FERRY_CUSOLVER_FUNCTIONS(X)                                                                              \
  X(cusolverDnCreate) X(cusolverDnDestroy) X(cusolverDnSetStream) FERRY_FOUR_TYPES(X, cusolverDn, potrfBatched)  \
  FERRY_FOUR_TYPES(X, cusolverDn, potrf) FERRY_FOUR_TYPES(X, cusolverDn, potrf_bufferSize)                       \
  FERRY_FOUR_TYPES(X, cusolverDn, getrf) FERRY_FOUR_TYPES(X, cusolverDn, getrf_bufferSize)                       \
  FERRY_FOUR_TYPES(X, cusolverDn, geqrf) FERRY_FOUR_TYPES(X, cusolverDn, geqrf_bufferSize)                       \
  FERRY_WITH_BUFFER_SIZE(X, Sorgqr) FERRY_WITH_BUFFER_SIZE(X, Dorgqr)                                            \
  FERRY_WITH_BUFFER_SIZE(X, Cungqr) FERRY_WITH_BUFFER_SIZE(X, Zungqr)                                            \
  X(cusolverDnCreateParams) X(cusolverDnDestroyParams)                                                           \
  FERRY_WITH_BUFFER_SIZE(X, Xsyevd) FERRY_WITH_BUFFER_SIZE(X, Xgesvd)                                            \
  X(cusolverDnCreateSyevjInfo) X(cusolverDnDestroySyevjInfo)                                                     \
  FERRY_WITH_BUFFER_SIZE(X, DsyevjBatched) FERRY_WITH_BUFFER_SIZE(X, ZheevjBatched)                              \
  X(cusolverDnCreateGesvdjInfo) X(cusolverDnDestroyGesvdjInfo)                                                   \
  FERRY_WITH_BUFFER_SIZE(X, DgesvdjBatched) FERRY_WITH_BUFFER_SIZE(X, ZgesvdjBatched)

#define FERRY_NCCL_FUNCTIONS(X)                                                          \
  X(ncclGetUniqueId) X(ncclCommInitRankConfig) X(ncclCommAbort) X(ncclCommGetAsyncError) \
  X(ncclGroupStart) X(ncclGroupEnd) X(ncclSend) X(ncclRecv) X(ncclAllGather) X(ncclGetVersion)
// clang-format on

namespace ferry::cuda {

template <>
absl::Status ErrorOf(cublasStatus_t code);
template <>
absl::Status ErrorOf(cudnnStatus_t code);
template <>
absl::Status ErrorOf(cufftResult code);
template <>
absl::Status ErrorOf(cusolverStatus_t code);

template <>
absl::Status ErrorOf(ncclResult_t code);

// CUDA 13's libraries load under an older driver too, and then fail in their first call.
SharedLibrary OpenLibrary(const char* title, const char* for_13, const char* for_12 = nullptr);
// A line for each library. Loads them all.
std::vector<std::string> DescribeLibraries();

struct CublasLt {
  static SharedLibrary Open() { return OpenLibrary("cuBLASLt", "libcublasLt.so.13", "libcublasLt.so.12"); }
  FERRY_FUNCTION_TABLE(FERRY_CUBLASLT_FUNCTIONS)
};

struct Cublas {
  static SharedLibrary Open() { return OpenLibrary("cuBLAS", "libcublas.so.13", "libcublas.so.12"); }
  FERRY_FUNCTION_TABLE(FERRY_CUBLAS_FUNCTIONS)
};

struct Cudnn {
  static SharedLibrary Open() { return OpenLibrary("cuDNN", "libcudnn.so.9"); }
  FERRY_FUNCTION_TABLE(FERRY_CUDNN_FUNCTIONS)
};

struct Cufft {
  static SharedLibrary Open() { return OpenLibrary("cuFFT", "libcufft.so.12", "libcufft.so.11"); }
  FERRY_FUNCTION_TABLE(FERRY_CUFFT_FUNCTIONS)
};

struct Cusolver {
  static SharedLibrary Open() { return OpenLibrary("cuSOLVER", "libcusolver.so.12", "libcusolver.so.11"); }
  FERRY_FUNCTION_TABLE(FERRY_CUSOLVER_FUNCTIONS)
};

struct Nccl {
  static SharedLibrary Open() { return OpenLibrary("NCCL", "libnccl.so.2"); }
  FERRY_FUNCTION_TABLE(FERRY_NCCL_FUNCTIONS)
};

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_DRIVER_LIBRARIES_H_
