// Convolutions on cuDNN, which wants dense arrays of one layout and the same padding on both sides. An array that is
// otherwise goes through a copy in the workspace.

#include <climits>
#include <numeric>

#include "runtime/cuda/driver/libraries.h"
#include "runtime/cuda/operation.h"

namespace ferry::cuda {
namespace {

using Spec = proto::cuda::Convolution;
using Sizes = std::vector<int64_t>;

constexpr size_t kMaxWorkspaceBytes = 1 << 30;
// cuDNN's fast kernels load this much at a time, and its heuristics assume that they may.
constexpr int64_t kCudnnAlignment = 16;

absl::StatusOr<cudnnDataType_t> DataTypeOf(ElementType type) {
  if (type == ElementType::kF16) return CUDNN_DATA_HALF;
  if (type == ElementType::kBF16) return CUDNN_DATA_BFLOAT16;
  if (type == ElementType::kF32) return CUDNN_DATA_FLOAT;
  if (type == ElementType::kF64) return CUDNN_DATA_DOUBLE;
  return Unknown("a type of convolution");
}

std::vector<int> ToInts(const Sizes& sizes) { return {sizes.begin(), sizes.end()}; }

Sizes DenseStrides(const Sizes& dims, bool channels_last) {
  Sizes order(dims.size()), strides(dims.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (channels_last) std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  int64_t stride = 1;
  for (int64_t d : order) strides[d] = std::exchange(stride, Product({stride, dims[d]}));
  return strides;
}

// An array of the program, and the one that cuDNN sees in its place.
struct Operand {
  // The program's element at index i is at i + shift. Zeros surround it.
  Array given, seen;
  Sizes shift;

  bool is_copied() const { return seen.place.base == Place::kWorkspace; }

  absl::Status Arrange(Loader& loader, bool channels_last) {
    seen.strides = DenseStrides(seen.dims, channels_last);
    const int64_t elements = Product({seen.dims[0], seen.strides[0]});
    if (elements > INT_MAX) return absl::UnimplementedError("cuDNN takes no array of 2^31 elements");
    bool fits = given.dims == seen.dims && given.place.offset % kCudnnAlignment == 0;
    for (size_t d = 0; d < seen.dims.size(); ++d) {
      fits = fits && shift[d] == 0 && (seen.dims[d] == 1 || seen.strides[d] == given.strides[d]);
    }
    seen.place = fits ? given.place : loader.Workspace(elements * Info(seen.type).bytes());
    return absl::OkStatus();
  }

  absl::Status Copy(Frame& frame, bool inwards) const {
    if (!is_copied()) return absl::OkStatus();
    const int64_t width = Info(seen.type).bytes();
    CUdeviceptr outside = frame[given.place], inside = frame[seen.place];
    std::vector<kernels::StridedCopy::Dimension> dims;
    bool covers = true;
    for (size_t d = 0; d < seen.dims.size(); ++d) {
      const int64_t begin = std::max<int64_t>(shift[d], 0), end = std::min(shift[d] + given.dims[d], seen.dims[d]);
      covers = covers && end - begin == seen.dims[d];
      outside += (begin - shift[d]) * given.strides[d] * width;
      inside += begin * seen.strides[d] * width;
      dims.push_back({std::max<int64_t>(end - begin, 0), given.strides[d] * width, seen.strides[d] * width});
      if (!inwards) std::swap(dims.back().from_stride, dims.back().to_stride);
    }
    if (!covers) FERRY_RETURN_IF_ERROR(Cu().cuMemsetD8Async(frame[seen.place], 0, seen.place.bytes, frame.stream()));
    return frame.CopyStrided(inwards ? outside : inside, inwards ? inside : outside, width, std::move(dims));
  }
};

class Convolution final : public Operation {
 public:
  explicit Convolution(const Cudnn& cudnn) : cudnn_(cudnn) {}

  absl::Status Load(Loader& loader, const Spec& spec) {
    FERRY_RETURN_IF_ERROR(ReadGeometry(loader, spec));
    // Tensor cores want the channels last, but cuDNN has fewer kernels for that layout.
    const auto has_channels_last = [](const Array& array) { return array.dims[1] > 1 && array.strides[1] == 1; };
    if (!is_f64() && (has_channels_last(input_.given) || has_channels_last(result_.given))) {
      const absl::Status status = Plan(loader, spec, /*channels_last=*/true);
      if (!absl::IsUnimplemented(status)) return status;
    }
    return Plan(loader, spec, /*channels_last=*/false);
  }

  absl::Status Prepare(Lane& lane) const override { return HandleOf(lane).status(); }

  absl::Status Enqueue(Frame& frame) const override {
    static constexpr float kNarrow[] = {1, 0};
    static constexpr double kWide[] = {1, 0};
    const auto scalar = [&](int i) { return is_f64() ? static_cast<const void*>(&kWide[i]) : &kNarrow[i]; };
    FERRY_ASSIGN_OR_RETURN(const cudnnHandle_t handle, HandleOf(frame.lane()));
    FERRY_RETURN_IF_ERROR(input_.Copy(frame, /*inwards=*/true));
    FERRY_RETURN_IF_ERROR(filter_.Copy(frame, /*inwards=*/true));
    FERRY_RETURN_IF_ERROR(cudnn_.cudnnSetStream(handle, frame.stream()));
    FERRY_RETURN_IF_ERROR(cudnn_.cudnnConvolutionForward(
        handle, scalar(0), x_.get(), AsPointer(frame[input_.seen.place]), w_.get(),
        AsPointer(frame[filter_.seen.place]), convolution_.get(), algorithm_, AsPointer(frame[workspace_]),
        workspace_.bytes, scalar(1), y_.get(), AsPointer(frame[result_.seen.place])));
    return result_.Copy(frame, /*inwards=*/false);
  }

 private:
  bool is_f64() const { return input_.given.type == ElementType::kF64; }

  absl::StatusOr<cudnnHandle_t> HandleOf(Lane& lane) const {
    return lane.LibraryHandle(cudnn_.cudnnCreate, cudnn_.cudnnDestroy);
  }

  absl::Status ReadGeometry(Loader& loader, const Spec& spec) {
    const int spatial = spec.window_strides_size();
    const auto within = [&](const auto& values, int64_t least) {
      return values.size() == spatial &&
             std::ranges::all_of(values, [&](int64_t v) { return v >= least && v <= INT_MAX; });
    };
    if (spatial < 1 || spatial > 3 || !within(spec.window_strides(), 1) || !within(spec.filter_dilations(), 1) ||
        !within(spec.low_padding(), INT_MIN)) {
      return Malformed("a convolution has a bad window");
    }
    // cuDNN has no convolution of one dimension.
    const int added = spatial == 1 ? 1 : 0;
    for (auto [operand, array] : {std::pair(&input_, &spec.input()), std::pair(&filter_, &spec.filter()),
                                  std::pair(&result_, &spec.result())}) {
      FERRY_ASSIGN_OR_RETURN(operand->given, loader.Resolve(*array, spatial + 2));
      operand->given.dims.insert(operand->given.dims.begin() + 2, added, 1);
      operand->given.strides.insert(operand->given.strides.begin() + 2, added, 0);
      operand->seen = operand->given;
      operand->shift.resize(spatial + added + 2);
    }
    const Array &input = input_.given, &filter = filter_.given, &result = result_.given;
    groups_ = static_cast<int>(input.dims[1] / filter.dims[1]);
    if (filter.type != input.type || result.type != input.type || result.dims[0] != input.dims[0] ||
        result.dims[1] != filter.dims[0] || groups_ != std::max<int64_t>(spec.groups(), 1) ||
        input.dims[1] % filter.dims[1] != 0 || filter.dims[0] % groups_ != 0) {
      return Malformed("the arrays of a convolution do not fit");
    }

    strides_ = dilations_ = Sizes(added, 1);
    padding_ = Sizes(added, 0);
    for (int i = 0, d = added + 2; i < spatial; ++i, ++d) {
      const int64_t stride = spec.window_strides(i), low = spec.low_padding(i);
      const int64_t window = (filter.dims[d] - 1) * spec.filter_dilations(i) + 1;
      const int64_t padded = (result.dims[d] - 1) * stride + window, spare = input.dims[d] + 2 * low - padded;
      const bool symmetric = low >= 0 && low < window && spare >= 0 && spare < stride;
      strides_.push_back(stride);
      dilations_.push_back(spec.filter_dilations(i));
      padding_.push_back(symmetric ? low : 0);
      if (symmetric) continue;
      input_.seen.dims[d] = padded;
      input_.shift[d] = low;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Owned<cudnnTensorDescriptor_t>> Describe(const Array& array, cudnnDataType_t type) const {
    FERRY_ASSIGN_OR_RETURN(auto tensor,
                           CreateOwned(cudnn_.cudnnCreateTensorDescriptor, cudnn_.cudnnDestroyTensorDescriptor));
    FERRY_RETURN_IF_ERROR(cudnn_.cudnnSetTensorNdDescriptor(tensor.get(), type, std::ssize(array.dims),
                                                            ToInts(array.dims).data(), ToInts(array.strides).data()));
    return tensor;
  }

  absl::Status Plan(Loader& loader, const Spec& spec, bool channels_last) {
    for (Operand* operand : {&input_, &filter_, &result_})
      FERRY_RETURN_IF_ERROR(operand->Arrange(loader, channels_last));
    FERRY_ASSIGN_OR_RETURN(const cudnnDataType_t type, DataTypeOf(input_.given.type));
    FERRY_ASSIGN_OR_RETURN(x_, Describe(input_.seen, type));
    FERRY_ASSIGN_OR_RETURN(y_, Describe(result_.seen, type));
    FERRY_ASSIGN_OR_RETURN(w_, CreateOwned(cudnn_.cudnnCreateFilterDescriptor, cudnn_.cudnnDestroyFilterDescriptor));
    FERRY_RETURN_IF_ERROR(
        cudnn_.cudnnSetFilterNdDescriptor(w_.get(), type, channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
                                          std::ssize(filter_.seen.dims), ToInts(filter_.seen.dims).data()));
    FERRY_ASSIGN_OR_RETURN(
        convolution_, CreateOwned(cudnn_.cudnnCreateConvolutionDescriptor, cudnn_.cudnnDestroyConvolutionDescriptor));
    FERRY_RETURN_IF_ERROR(cudnn_.cudnnSetConvolutionNdDescriptor(
        convolution_.get(), std::ssize(strides_), ToInts(padding_).data(), ToInts(strides_).data(),
        ToInts(dilations_).data(), CUDNN_CROSS_CORRELATION, is_f64() ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT));
    FERRY_RETURN_IF_ERROR(cudnn_.cudnnSetConvolutionGroupCount(convolution_.get(), groups_));
    // cuDNN's default lets f32 use TF32.
    const cudnnMathType_t math = Info(input_.given.type).bytes() == 2 ? CUDNN_TENSOR_OP_MATH
                                 : type == CUDNN_DATA_FLOAT && spec.precision() != proto::cuda::TF32
                                     ? CUDNN_FMA_MATH
                                     : CUDNN_DEFAULT_MATH;
    FERRY_RETURN_IF_ERROR(cudnn_.cudnnSetConvolutionMathType(convolution_.get(), math));
    return ChooseAlgorithm(loader);
  }

  // The first that works of those that sum the very products. FFT and Winograd round otherwise, and spread NaN.
  absl::Status ChooseAlgorithm(Loader& loader) {
    FERRY_ASSIGN_OR_RETURN(const cudnnHandle_t handle, HandleOf(loader.lane()));
    cudnnConvolutionFwdAlgoPerf_t ranking[2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT];
    int count = 0;
    FERRY_RETURN_IF_ERROR(cudnn_.cudnnGetConvolutionForwardAlgorithm_v7(handle, x_.get(), w_.get(), convolution_.get(),
                                                                        y_.get(), std::size(ranking), &count, ranking));
    for (const cudnnConvolutionFwdAlgoPerf_t& candidate : std::span(ranking, count)) {
      size_t bytes = 0;
      if (candidate.status != CUDNN_STATUS_SUCCESS || candidate.algo > CUDNN_CONVOLUTION_FWD_ALGO_DIRECT) continue;
      const absl::Status status = cudnn_.cudnnGetConvolutionForwardWorkspaceSize(
          handle, x_.get(), w_.get(), convolution_.get(), y_.get(), candidate.algo, &bytes);
      if (!status.ok() || bytes > kMaxWorkspaceBytes) continue;
      algorithm_ = candidate.algo;
      workspace_ = loader.Workspace(static_cast<int64_t>(bytes));
      return absl::OkStatus();
    }
    return absl::UnimplementedError("cuDNN has no algorithm for a convolution");
  }

  const Cudnn& cudnn_;
  Operand input_, filter_, result_;
  Sizes strides_, padding_, dilations_;
  int groups_ = 1;
  Owned<cudnnTensorDescriptor_t> x_, y_;
  Owned<cudnnFilterDescriptor_t> w_;
  Owned<cudnnConvolutionDescriptor_t> convolution_;
  cudnnConvolutionFwdAlgo_t algorithm_{};
  Place workspace_;
};

}  // namespace

OperationOr LoadConvolution(Loader& loader, const Spec& convolution) {
  FERRY_ASSIGN_OR_RETURN(const Cudnn* cudnn, Load<Cudnn>());
  auto result = std::make_unique<Convolution>(*cudnn);
  FERRY_RETURN_IF_ERROR(result->Load(loader, convolution));
  return result;
}

}  // namespace ferry::cuda
