// A stand-in for cuDNN's forward convolution.

#include "tests/cuda/stand_ins/cudnn.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

struct cudnnTensorStruct {
  cudnnDataType_t type;
  std::vector<int> dims, strides;
};

struct cudnnFilterStruct : cudnnTensorStruct {
  cudnnTensorFormat_t format;
};

struct cudnnConvolutionStruct {
  std::vector<int> padding, strides, dilations;
  cudnnDataType_t compute;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace ferry::cuda::sim {
namespace {

constexpr size_t kWorkspaceBytes = 512;
constexpr cudnnConvolutionFwdAlgo_t kAlgorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;

std::vector<int> PackedStrides(const std::vector<int>& dims, cudnnTensorFormat_t format) {
  const bool channels_last = format == CUDNN_TENSOR_NHWC;
  std::vector<int> strides(dims.size(), 1);
  int stride = channels_last ? dims[1] : 1;
  for (int d = static_cast<int>(dims.size()) - 1; d >= 0; --d) {
    if (d != 1 || !channels_last) strides[d] = std::exchange(stride, stride * dims[d]);
  }
  return strides;
}

cudnnStatus_t Check(const cudnnTensorStruct& x, const cudnnFilterStruct& w, const cudnnConvolutionStruct& convolution,
                    const cudnnTensorStruct& y) {
  const size_t rank = convolution.strides.size() + 2;
  bool fits = x.dims.size() == rank && w.dims.size() == rank && y.dims.size() == rank && x.type == w.type &&
              x.type == y.type && y.dims[0] == x.dims[0] && y.dims[1] == w.dims[0] &&
              x.dims[1] == w.dims[1] * convolution.groups && w.dims[0] % convolution.groups == 0 &&
              convolution.compute == (x.type == CUDNN_DATA_DOUBLE ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT);
  for (size_t d = 2; fits && d < rank; ++d) {
    const int room = x.dims[d] + 2 * convolution.padding[d - 2] - (w.dims[d] - 1) * convolution.dilations[d - 2] - 1;
    fits = room >= 0 && y.dims[d] == 1 + room / convolution.strides[d - 2];
  }
  if (!fits) return Refuse(CUDNN_STATUS_BAD_PARAM, "the arrays of a convolution do not fit");
  const bool packed = x.strides == PackedStrides(x.dims, w.format) && y.strides == PackedStrides(y.dims, w.format);
  // As in cuDNN, the channels-last layout has gaps.
  const bool has_kernel = w.format == CUDNN_TENSOR_NCHW || (x.type != CUDNN_DATA_DOUBLE && rank == 4);
  return packed && has_kernel ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

int64_t OffsetOf(const std::vector<int>& index, const cudnnTensorStruct& tensor) {
  return std::inner_product(index.begin(), index.end(), tensor.strides.begin(), int64_t{0});
}

}  // namespace
}  // namespace ferry::cuda::sim

using namespace ferry::cuda::sim;

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { return CreateHandle(handle, CUDNN_STATUS_NOT_INITIALIZED); }
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return Destroy<cudnnStatus_t>(handle); }
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* x) {
  return CreateHandle(x, CUDNN_STATUS_BAD_PARAM);
}
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t x) { return Destroy<cudnnStatus_t>(x); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* w) {
  return CreateHandle(w, CUDNN_STATUS_BAD_PARAM);
}
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t w) { return Destroy<cudnnStatus_t>(w); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* c) {
  return CreateHandle(c, CUDNN_STATUS_BAD_PARAM);
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t c) { return Destroy<cudnnStatus_t>(c); }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  *stream = handle->stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convolution, int groups) {
  convolution->groups = groups;
  return groups > 0 ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution, cudnnMathType_t math) {
  convolution->math = math;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int rank,
                                         const int dims[], const int strides[]) {
  *tensor = {type, {dims, dims + rank}, {strides, strides + rank}};
  const bool good = rank >= 4 && std::ranges::min(tensor->dims) > 0 && std::ranges::min(tensor->strides) > 0;
  return good ? CUDNN_STATUS_SUCCESS : Refuse(CUDNN_STATUS_BAD_PARAM, "a tensor has a bad rank, size or stride");
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int dims[]) {
  filter->format = format;
  return cudnnSetTensorNdDescriptor(filter, type, rank, dims, PackedStrides({dims, dims + rank}, format).data());
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convolution, int rank, const int padding[],
                                              const int strides[], const int dilations[], cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
  *convolution = {{padding, padding + rank}, {strides, strides + rank}, {dilations, dilations + rank}, compute};
  const bool good = mode == CUDNN_CROSS_CORRELATION && std::ranges::min(convolution->padding) >= 0 &&
                    std::ranges::min(convolution->strides) > 0 && std::ranges::min(convolution->dilations) > 0;
  return good ? CUDNN_STATUS_SUCCESS : Refuse(CUDNN_STATUS_BAD_PARAM, "a convolution has a bad window");
}

// It ranks first an algorithm that is not exact, and that it will not run.
cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, cudnnTensorDescriptor_t x,
                                                     cudnnFilterDescriptor_t w,
                                                     cudnnConvolutionDescriptor_t convolution,
                                                     cudnnTensorDescriptor_t y, int requested, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* ranking) {
  const cudnnStatus_t status = Check(*x, *w, *convolution, *y);
  *count = std::min(requested, 2);
  for (int i = 0; i < *count; ++i) ranking[i] = {i == 0 ? CUDNN_CONVOLUTION_FWD_ALGO_FFT : kAlgorithm, status};
  return status == CUDNN_STATUS_BAD_PARAM ? status : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t x,
                                                      cudnnFilterDescriptor_t w,
                                                      cudnnConvolutionDescriptor_t convolution,
                                                      cudnnTensorDescriptor_t y, cudnnConvolutionFwdAlgo_t,
                                                      size_t* bytes) {
  *bytes = kWorkspaceBytes;
  return Check(*x, *w, *convolution, *y);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x_descriptor,
                                      const void* input, cudnnFilterDescriptor_t w_descriptor, const void* filter,
                                      cudnnConvolutionDescriptor_t descriptor, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, size_t workspace_bytes, const void* beta,
                                      cudnnTensorDescriptor_t y_descriptor, void* result) {
  if (const cudnnStatus_t failure = Check(*x_descriptor, *w_descriptor, *descriptor, *y_descriptor)) return failure;
  const Type type = TypeOf(x_descriptor->type);
  const auto scalar = [&](const void* value) -> double {
    return type.bits == 64 ? *static_cast<const double*>(value) : *static_cast<const float*>(value);
  };
  if (algorithm != kAlgorithm || workspace_bytes < kWorkspaceBytes || scalar(alpha) != 1 || scalar(beta) != 0 ||
      !IsAligned(input, 16) || !IsAligned(filter, 16) || !IsAligned(result, 16)) {
    return Refuse(CUDNN_STATUS_BAD_PARAM, "a convolution has a bad algorithm, workspace, scale or alignment");
  }
  const auto work = [=, x = *x_descriptor, w = *w_descriptor, y = *y_descriptor, window = *descriptor](Access& access) {
    access.Spoil(workspace, workspace_bytes);
    const auto get = [&](const void* data, int64_t offset) {
      const double value = access.Get(data, offset, type);
      return type.bits == 32 && window.math != CUDNN_FMA_MATH ? RoundToTf32(value) : value;
    };
    std::vector<int> out(y.dims.size()), tap = out, in = out;
    do {
      double sum = 0;
      in[0] = out[0];
      tap[0] = out[1];
      do {
        in[1] = out[1] / (y.dims[1] / window.groups) * w.dims[1] + tap[1];
        bool inside = true;
        for (size_t d = 2; d < in.size(); ++d) {
          in[d] = out[d] * window.strides[d - 2] + tap[d] * window.dilations[d - 2] - window.padding[d - 2];
          inside = inside && in[d] >= 0 && in[d] < x.dims[d];
        }
        sum += (inside ? get(input, OffsetOf(in, x)) : 0) * get(filter, OffsetOf(tap, w));
      } while (Advance(tap, w.dims, 1));
      access.Set(result, OffsetOf(out, y), type, sum);
    } while (Advance(out, y.dims, 0));
  };
  return EnqueueCall(handle->stream, CUDNN_STATUS_EXECUTION_FAILED, "cudnnConvolutionForward", work);
}
