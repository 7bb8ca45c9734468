// Matrix products on cuBLASLt. Its matrices are column-major, so it computes result^T = rhs^T @ lhs^T.

#include <mutex>

#include "runtime/cuda/driver/libraries.h"
#include "runtime/cuda/driver/memory.h"
#include "runtime/cuda/operation.h"

namespace ferry::cuda {
namespace {

using Spec = proto::cuda::Matmul;

// What NVIDIA recommends for Hopper.
constexpr uint64_t kMaxWorkspaceBytes = 32 << 20;
// cuBLASLt's kernels count the batch in a dimension of the grid that ends at 65,535.
constexpr int64_t kMaxBatch = 65'280;

absl::StatusOr<cudaDataType> DataTypeOf(ElementType type) {
  if (type == ElementType::kF16) return CUDA_R_16F;
  if (type == ElementType::kBF16) return CUDA_R_16BF;
  if (type == ElementType::kF32) return CUDA_R_32F;
  if (type == ElementType::kF64) return CUDA_R_64F;
  if (type == ElementType::kI8) return CUDA_R_8I;
  if (type == ElementType::kI32) return CUDA_R_32I;
  if (type == ElementType::kF8E4M3FN) return CUDA_R_8F_E4M3;
  if (type == ElementType::kF8E5M2) return CUDA_R_8F_E5M2;
  return Unknown("a type of matrix product");
}

absl::StatusOr<cublasLtEpilogue_t> EpilogueOf(const Spec& spec) {
  const bool bias = spec.has_bias();
  if (spec.activation() == Spec::NONE) return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  if (spec.activation() == Spec::RELU) return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  if (spec.activation() == Spec::GELU_TANH) return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return Unknown("an activation");
}

template <typename Setter, typename Descriptor, typename Attribute, typename Value>
absl::Status Set(const Setter& set, const Descriptor& descriptor, Attribute attribute, Value value) {
  return set(descriptor.get(), attribute, static_cast<const void*>(&value), sizeof(value));
}

struct Matrices {
  Place place;
  Owned<cublasLtMatrixLayout_t> layout;
  cublasOperation_t operation = CUBLAS_OP_N;
  int64_t batch_stride_bytes = 0;

  // Of every matrix of the batch.
  uint32_t alignment() const {
    return 1U << std::countr_zero<uint64_t>(place.offset | batch_stride_bytes | kAlignment);
  }
};

class Matmul final : public Operation {
 public:
  explicit Matmul(const CublasLt& lt) : lt_(lt) {}

  absl::Status Load(Loader& loader, const Spec& spec) {
    FERRY_ASSIGN_OR_RETURN(const Array lhs, loader.Resolve(spec.lhs(), 3));
    FERRY_ASSIGN_OR_RETURN(const Array rhs, loader.Resolve(spec.rhs(), 3));
    FERRY_ASSIGN_OR_RETURN(const Array result, loader.Resolve(spec.result(), 3));
    const int64_t batch = result.dims[0], m = result.dims[1], n = result.dims[2], k = lhs.dims[2];
    FERRY_ASSIGN_OR_RETURN(a_, Describe(rhs));
    FERRY_ASSIGN_OR_RETURN(b_, Describe(lhs));
    FERRY_ASSIGN_OR_RETURN(d_, Describe(result));
    if (lhs.dims != std::vector{batch, m, k} || rhs.dims != std::vector{batch, k, n} || d_.operation != CUBLAS_OP_N) {
      return Malformed("the arrays of a matrix product do not fit");
    }
    c_ = d_;
    if (spec.has_addend()) {
      FERRY_ASSIGN_OR_RETURN(c_.place, loader.Resolve(spec.addend(), result.place.bytes));
    }
    if (spec.has_bias()) {
      FERRY_ASSIGN_OR_RETURN(bias_, loader.Resolve(spec.bias(), n * Info(result.type).bytes()));
    }
    alpha_ = spec.has_alpha() ? spec.alpha() : 1;
    beta_ = spec.has_addend() ? 1 : 0;
    const bool tf32 = lhs.type == ElementType::kF32 && spec.precision() == proto::cuda::TF32;
    cublasComputeType_t compute = tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    if (lhs.type == ElementType::kF64) std::tie(compute, scale_type_) = std::pair(CUBLAS_COMPUTE_64F, CUDA_R_64F);
    if (lhs.type == ElementType::kI8) std::tie(compute, scale_type_) = std::pair(CUBLAS_COMPUTE_32I, CUDA_R_32I);
    FERRY_ASSIGN_OR_RETURN(
        product_, CreateOwned(lt_.cublasLtMatmulDescCreate, lt_.cublasLtMatmulDescDestroy, compute, scale_type_));
    FERRY_ASSIGN_OR_RETURN(const cublasLtEpilogue_t epilogue, EpilogueOf(spec));
    const auto& set = lt_.cublasLtMatmulDescSetAttribute;
    FERRY_RETURN_IF_ERROR(Set(set, product_, CUBLASLT_MATMUL_DESC_TRANSA, a_.operation));
    FERRY_RETURN_IF_ERROR(Set(set, product_, CUBLASLT_MATMUL_DESC_TRANSB, b_.operation));
    FERRY_RETURN_IF_ERROR(Set(set, product_, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue));
    // The heuristics look at its alignment only.
    if (bias_) FERRY_RETURN_IF_ERROR(Set(set, product_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, kAlignment + bias_->offset));
    return ChooseAlgorithm(loader);
  }

  absl::Status Prepare(Lane& lane) const override { return HandleOf(lane).status(); }

  absl::Status Enqueue(Frame& frame) const override {
    FERRY_ASSIGN_OR_RETURN(const cublasLtHandle_t handle, HandleOf(frame.lane()));
    const Scale alpha = ScaleOf(alpha_), beta = ScaleOf(beta_);
    const std::lock_guard lock(mutex_);
    if (bias_) {
      FERRY_RETURN_IF_ERROR(
          Set(lt_.cublasLtMatmulDescSetAttribute, product_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, frame[*bias_]));
    }
    return lt_.cublasLtMatmul(handle, product_.get(), &alpha, AsPointer(frame[a_.place]), a_.layout.get(),
                              AsPointer(frame[b_.place]), b_.layout.get(), &beta, AsPointer(frame[c_.place]),
                              c_.layout.get(), AsPointer(frame[d_.place]), d_.layout.get(), &algorithm_,
                              AsPointer(frame[workspace_]), workspace_.bytes, frame.stream());
  }

 private:
  union Scale {
    float f32;
    double f64;
    int32_t i32;
  };

  Scale ScaleOf(double value) const {
    if (scale_type_ == CUDA_R_32I) return {.i32 = static_cast<int32_t>(value)};
    return scale_type_ == CUDA_R_64F ? Scale{.f64 = value} : Scale{.f32 = static_cast<float>(value)};
  }

  absl::StatusOr<cublasLtHandle_t> HandleOf(Lane& lane) const {
    return lane.LibraryHandle(lt_.cublasLtCreate, lt_.cublasLtDestroy);
  }

  // The transposes of the array's matrices.
  absl::StatusOr<Matrices> Describe(const Array& array) const {
    const bool row_major = array.strides[2] == 1 || array.dims[2] == 1;
    // A single row with steps between its elements is a column-major matrix.
    const int inner = row_major && (array.dims[1] == 1 || array.strides[1] >= array.dims[2]) ? 2 : 1, outer = 3 - inner;
    const int64_t leading = array.dims[outer] == 1 ? array.dims[inner] : array.strides[outer];
    if ((array.dims[inner] > 1 && array.strides[inner] != 1) || leading < array.dims[inner]) {
      return Malformed("a matrix is neither row-major nor column-major");
    }
    const auto batch = static_cast<int32_t>(array.dims[0]);
    const int64_t batch_stride = batch > 1 ? array.strides[0] : 0;
    Matrices matrices{array.place, nullptr, inner == 2 ? CUBLAS_OP_N : CUBLAS_OP_T,
                      batch_stride * Info(array.type).bytes()};
    FERRY_ASSIGN_OR_RETURN(const cudaDataType type, DataTypeOf(array.type));
    FERRY_ASSIGN_OR_RETURN(matrices.layout, CreateOwned(lt_.cublasLtMatrixLayoutCreate, lt_.cublasLtMatrixLayoutDestroy,
                                                        type, array.dims[inner], array.dims[outer], leading));
    const auto& set = lt_.cublasLtMatrixLayoutSetAttribute;
    FERRY_RETURN_IF_ERROR(Set(set, matrices.layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch));
    FERRY_RETURN_IF_ERROR(Set(set, matrices.layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_stride));
    return matrices;
  }

  absl::Status ChooseAlgorithm(Loader& loader) {
    FERRY_ASSIGN_OR_RETURN(const auto wishes,
                           CreateOwned(lt_.cublasLtMatmulPreferenceCreate, lt_.cublasLtMatmulPreferenceDestroy));
    const auto& set = lt_.cublasLtMatmulPreferenceSetAttribute;
    FERRY_RETURN_IF_ERROR(Set(set, wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspaceBytes));
    // The other schemes round partial sums to the result's type.
    FERRY_RETURN_IF_ERROR(
        Set(set, wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));
    FERRY_RETURN_IF_ERROR(Set(set, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, a_.alignment()));
    FERRY_RETURN_IF_ERROR(Set(set, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, b_.alignment()));
    FERRY_RETURN_IF_ERROR(Set(set, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, c_.alignment()));
    FERRY_RETURN_IF_ERROR(Set(set, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, d_.alignment()));

    FERRY_ASSIGN_OR_RETURN(const cublasLtHandle_t handle, HandleOf(loader.lane()));
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    FERRY_RETURN_IF_ERROR(lt_.cublasLtMatmulAlgoGetHeuristic(handle, product_.get(), a_.layout.get(), b_.layout.get(),
                                                             c_.layout.get(), d_.layout.get(), wishes.get(), 1, &best,
                                                             &found));
    if (found == 0) return absl::UnimplementedError("cuBLASLt has no algorithm for a matrix product");
    algorithm_ = best.algo;
    workspace_ = loader.Workspace(static_cast<int64_t>(best.workspaceSize));
    return absl::OkStatus();
  }

  const CublasLt& lt_;
  Matrices a_, b_, c_, d_;  // cuBLASLt's names: d = a @ b + c
  std::optional<Place> bias_;
  Place workspace_;
  double alpha_ = 1, beta_ = 0;
  cudaDataType scale_type_ = CUDA_R_32F;
  cublasLtMatmulAlgo_t algorithm_{};

  mutable std::mutex mutex_;  // The description holds the address of the bias
  Owned<cublasLtMatmulDesc_t> product_;
};

OperationOr LoadInPieces(Loader& loader, const Spec& whole) {
  FERRY_ASSIGN_OR_RETURN(const Array result, loader.Resolve(whole.result(), 3));
  const auto skip = [](proto::cuda::Slice& slice, int64_t bytes) {
    slice.set_offset(slice.offset() + bytes);
    slice.set_bytes(slice.bytes() - bytes);
  };
  proto::cuda::Sequence pieces;
  for (int64_t first = 0; first < result.dims[0]; first += kMaxBatch) {
    Spec& piece = *pieces.add_commands()->mutable_matmul() = whole;
    for (proto::cuda::Array* array : {piece.mutable_lhs(), piece.mutable_rhs(), piece.mutable_result()}) {
      FERRY_ASSIGN_OR_RETURN(const Array all, loader.Resolve(*array, 3));
      array->set_dims(0, std::min(kMaxBatch, all.dims[0] - first));
      skip(*array->mutable_slice(), Product({first, all.strides[0], Info(all.type).bytes()}));
    }
    if (whole.has_addend()) skip(*piece.mutable_addend(), first * result.strides[0] * Info(result.type).bytes());
  }
  return loader.Load(pieces);
}

}  // namespace

OperationOr LoadMatmul(Loader& loader, const Spec& matmul) {
  if (matmul.result().dims_size() > 0 && matmul.result().dims(0) > kMaxBatch) return LoadInPieces(loader, matmul);
  FERRY_ASSIGN_OR_RETURN(const CublasLt* lt, Load<CublasLt>());
  auto result = std::make_unique<Matmul>(*lt);
  FERRY_RETURN_IF_ERROR(result->Load(loader, matmul));
  return result;
}

}  // namespace ferry::cuda
