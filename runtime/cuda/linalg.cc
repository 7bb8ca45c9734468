// Factorizations and solves, on cuSOLVER and cuBLAS or else on the host. The libraries work in place on column-major
// matrices with complex numbers as pairs, so arrays go through copies in the workspace.

#include <climits>
#include <tuple>

#include "runtime/cuda/driver/host_linalg.h"
#include "runtime/cuda/driver/libraries.h"
#include "runtime/cuda/operation.h"

// The function of a table for the element type T.
#define FERRY_FOR_TYPE(table, prefix, name) \
  Pick<T>((table)->prefix##S##name, (table)->prefix##D##name, (table)->prefix##C##name, (table)->prefix##Z##name)

namespace ferry::cuda {
namespace {

using proto::cuda::Linalg;

// Up to this size, the routines that take one matrix at a time spend longer on launches than the host does on the work.
constexpr int64_t kMaxSizeOnHost = 32;
// cuBLAS's batched routines are meant for small matrices.
constexpr int64_t kMaxBatchedSize = 256;
constexpr int64_t kCublasWorkspaceBytes = 4 << 20;

struct Operand : LinalgArray {
  std::vector<Place> places;  // Of its parts

  int64_t item_bytes() const { return rows * columns * parts * part_bytes; }
};

struct Problem {
  LinalgSpec spec;
  std::vector<Operand> operands, results;
};

absl::StatusOr<std::vector<Operand>> Resolve(const Loader& loader, int64_t batch, std::span<const LinalgArray> arrays,
                                             const Repeated<proto::cuda::Slice>& slices) {
  std::vector<Operand> operands;
  int next = 0;
  for (const LinalgArray& array : arrays) {
    Operand& operand = operands.emplace_back(Operand{array});
    for (int part = 0; part < array.parts; ++part) {
      if (next == slices.size()) return Malformed("a factorization has too few arrays");
      FERRY_ASSIGN_OR_RETURN(
          operand.places.emplace_back(),
          loader.Resolve(slices[next++], Product({batch, array.rows, array.columns, array.part_bytes})));
    }
  }
  return operands;
}

class HostLinalg final : public Operation {
 public:
  explicit HostLinalg(Problem problem) : problem_(std::move(problem)) {}

  bool recordable() const override { return false; }

  absl::Status Enqueue(Frame& frame) const override {
    FERRY_RETURN_IF_ERROR(frame.Wait());
    std::vector<std::pair<Buffer, Buffer>> results;  // On the host and on the GPU
    std::vector<Buffer> buffers;
    std::vector<void*> pointers;
    for (const std::vector<Operand>* arrays : {&problem_.operands, &problem_.results}) {
      for (const Operand& array : *arrays) {
        for (const Place& part : array.places) {
          const Buffer on_gpu(AsPointer(frame[part]), part.bytes);
          FERRY_ASSIGN_OR_RETURN(const Buffer on_host, Buffer::Allocate(frame.gpu().host_allocator(), part.bytes));
          pointers.push_back(buffers.emplace_back(on_host).data());
          if (arrays == &problem_.results) {
            results.emplace_back(on_host, on_gpu);
          } else {
            FERRY_RETURN_IF_ERROR(frame.lane().transfers().CopyNow(CopyKind::kDeviceToHost, on_gpu, on_host));
          }
        }
      }
    }
    RunOnHost(problem_.spec, std::move(pointers));
    for (const auto& [on_host, on_gpu] : results) {
      FERRY_RETURN_IF_ERROR(frame.lane().transfers().CopyNow(CopyKind::kHostToDevice, on_host, on_gpu));
    }
    return absl::OkStatus();
  }

 private:
  const Problem problem_;
};

template <typename T, typename... Functions>
const auto& Pick(const Functions&... for_each_type) {
  constexpr int kIndex = std::is_same_v<T, float> ? 0 : std::is_same_v<T, double> ? 1 : sizeof(T) == 8 ? 2 : 3;
  return std::get<kIndex>(std::tie(for_each_type...));
}

// Matrices in the workspace, one after the other.
struct Staged {
  Place place;
  int64_t stride = 0;
};

// What does not depend on the element type.
class DeviceLinalg : public Operation {
 public:
  explicit DeviceLinalg(Problem problem)
      : spec_(problem.spec),
        operands_(std::move(problem.operands)),
        results_(std::move(problem.results)),
        batch_(spec_.batch),
        m_(spec_.rows),
        n_(spec_.columns),
        k_(std::min(m_, n_)) {}

  absl::Status Load(Loader& loader) {
    const bool small = std::max(m_, n_) <= kMaxBatchedSize;
    batched_ = batch_ > 1 && (Is(Linalg::TRIANGULAR_SOLVE) || Is(Linalg::CHOLESKY) || (Is(Linalg::LU) && m_ == n_)) &&
               (small || batch_ >= std::max(m_, n_) / 16);
    if (Is(Linalg::TRIANGULAR_SOLVE) || (Is(Linalg::LU) && batched_)) {
      FERRY_ASSIGN_OR_RETURN(blas_, cuda::Load<Cublas>());
    } else {
      FERRY_ASSIGN_OR_RETURN(solver_, cuda::Load<Cusolver>());
    }
    const auto stage = [&](const Operand& array) {
      return Staged{loader.Workspace(batch_ * array.item_bytes()), array.item_bytes()};
    };
    a_ = stage(operands_[0]);
    if (operands_.size() > 1) b_ = stage(operands_[1]);
    if (Is(Linalg::QR)) b_ = stage(results_[1]);
    if (has_singular_vectors()) {
      b_ = stage(results_[1]);
      c_ = stage(results_[2]);
    }
    const bool returns_info = Is(Linalg::LU) || spec_.routine >= Linalg::EIGH;
    info_ = returns_info ? results_.back().places[0] : loader.Workspace(batch_ * sizeof(int));
    if (batched_) pointers_ = loader.Workspace(2 * batch_ * sizeof(CUdeviceptr));

    int64_t bytes = kCublasWorkspaceBytes;
    if (solver_) {
      FERRY_ASSIGN_OR_RETURN(const cusolverDnHandle_t handle, SolverOf(loader.lane()));
      FERRY_RETURN_IF_ERROR(SizeWork(handle, &work_elements_));
      bytes = std::max<int64_t>(work_elements_, 1) * operands_[0].parts * operands_[0].part_bytes;
    }
    work_ = loader.Workspace(bytes);
    return absl::OkStatus();
  }

  // The others wait for the GPU as they go.
  bool recordable() const override { return Is(Linalg::CHOLESKY) || Is(Linalg::TRIANGULAR_SOLVE) || Is(Linalg::LU); }

  absl::Status Prepare(Lane& lane) const override { return blas_ ? BlasOf(lane).status() : SolverOf(lane).status(); }

  absl::Status Enqueue(Frame& frame) const override {
    // gesvd wants no fewer rows than columns. A row-major matrix is its own transpose in column-major order, and trsm
    // solves the transposed system as well as any.
    const bool transposed = Is(Linalg::TRIANGULAR_SOLVE) || (spec_.routine >= Linalg::SVD_VALUES && m_ < n_);
    const auto copy = [&](const Operand& array, const Staged& staged, bool inwards) {
      return Copy(frame, array, staged, inwards, transposed);
    };
    FERRY_RETURN_IF_ERROR(copy(operands_[0], a_, true));
    if (operands_.size() > 1) FERRY_RETURN_IF_ERROR(copy(operands_[1], b_, true));
    FERRY_RETURN_IF_ERROR(CallLibrary(frame));
    if (Is(Linalg::CHOLESKY)) {
      const Operand& a = operands_[0];
      const int64_t count = a_.place.bytes / a.part_bytes;
      FERRY_RETURN_IF_ERROR(frame.Launch(
          kernels::FinishCholesky{frame[a_.place], frame[info_], m_, count, a.parts, a.part_bytes}, count));
    }
    if (Is(Linalg::QR) || has_singular_vectors()) FERRY_RETURN_IF_ERROR(copy(results_[1], b_, false));
    if (has_singular_vectors()) return copy(results_[2], c_, false);
    if (Is(Linalg::SVD_VALUES)) return absl::OkStatus();
    return copy(results_[0], Is(Linalg::TRIANGULAR_SOLVE) ? b_ : a_, false);
  }

 protected:
  bool Is(Linalg::Routine routine) const { return spec_.routine == routine; }
  bool has_singular_vectors() const { return Is(Linalg::SVD_THIN) || Is(Linalg::SVD_FULL); }

  virtual absl::Status SizeWork(cusolverDnHandle_t handle, int* elements) const = 0;
  // Each does one item, or if `batched_` all of them.
  virtual absl::Status CallBlas(Frame& frame, cublasHandle_t handle, int64_t item) const = 0;
  virtual absl::Status CallSolver(Frame& frame, cusolverDnHandle_t handle, int64_t item) const = 0;

  const LinalgSpec spec_;
  const std::vector<Operand> operands_, results_;
  const int batch_, m_, n_, k_;
  const Cublas* blas_ = nullptr;  // One of these two is set
  const Cusolver* solver_ = nullptr;
  bool batched_ = false;
  Staged a_, b_, c_;
  Place info_, work_;
  Place pointers_;  // To each matrix of a_, and then of b_
  int work_elements_ = 0;

 private:
  absl::StatusOr<cublasHandle_t> BlasOf(Lane& lane) const {
    return lane.LibraryHandle(blas_->cublasCreate, blas_->cublasDestroy);
  }
  absl::StatusOr<cusolverDnHandle_t> SolverOf(Lane& lane) const {
    return lane.LibraryHandle(solver_->cusolverDnCreate, solver_->cusolverDnDestroy);
  }

  absl::Status Copy(Frame& frame, const Operand& array, const Staged& staged, bool inwards, bool transposed) const {
    const int64_t part = array.part_bytes, element = array.parts * part;
    const CUdeviceptr outside = frame[array.places[0]], inside = frame[staged.place];
    std::vector<kernels::StridedCopy::Dimension> dims = {
        {batch_, array.rows * array.columns * part, staged.stride},
        {array.rows, array.columns * part, transposed ? array.columns * element : element},
        {array.columns, part, transposed ? element : array.rows * element},
        {array.parts, static_cast<int64_t>(frame[array.places.back()] - outside), part}};
    if (inwards) return frame.CopyStrided(outside, inside, part, std::move(dims));
    for (auto& dim : dims) std::swap(dim.from_stride, dim.to_stride);
    return frame.CopyStrided(inside, outside, part, std::move(dims));
  }

  absl::Status CallLibrary(Frame& frame) const {
    for (int i = 0; batched_ && i < std::ssize(operands_); ++i) {
      const Staged& staged = i == 0 ? a_ : b_;
      const CUdeviceptr list = frame[pointers_] + sizeof(CUdeviceptr) * batch_ * i;
      FERRY_RETURN_IF_ERROR(
          frame.Launch(kernels::ListPointers{list, frame[staged.place], staged.stride, batch_}, batch_));
    }
    const int calls = batched_ ? 1 : batch_;
    if (blas_) {
      FERRY_ASSIGN_OR_RETURN(const cublasHandle_t handle, BlasOf(frame.lane()));
      // In this order, because a new stream resets the workspace. Without one, cuBLAS allocates inside graphs.
      FERRY_RETURN_IF_ERROR(blas_->cublasSetStream(handle, frame.stream()));
      FERRY_RETURN_IF_ERROR(blas_->cublasSetWorkspace(handle, AsPointer(frame[work_]), work_.bytes));
      for (int item = 0; item < calls; ++item) FERRY_RETURN_IF_ERROR(CallBlas(frame, handle, item));
    } else {
      FERRY_ASSIGN_OR_RETURN(const cusolverDnHandle_t handle, SolverOf(frame.lane()));
      FERRY_RETURN_IF_ERROR(solver_->cusolverDnSetStream(handle, frame.stream()));
      for (int item = 0; item < calls; ++item) FERRY_RETURN_IF_ERROR(CallSolver(frame, handle, item));
    }
    return absl::OkStatus();
  }
};

template <typename T>
class TypedLinalg final : public DeviceLinalg {
 public:
  using DeviceLinalg::DeviceLinalg;

 private:
  static constexpr bool kIsComplex = !std::is_floating_point_v<T>;
  // The spectral routines are for these only.
  static constexpr bool kIsWide = std::is_same_v<T, double> || std::is_same_v<T, cuDoubleComplex>;
  static constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;
  static constexpr cusolverEigMode_t kVectors = CUSOLVER_EIG_MODE_VECTOR;

  static T* Matrix(Frame& frame, const Staged& staged, int64_t item) {
    return AsPointer<T>(frame[staged.place] + item * staged.stride);
  }
  template <typename Element>
  static Element* Result(Frame& frame, const Operand& result, int64_t item) {
    return AsPointer<Element>(frame[result.places[0]] + item * result.item_bytes());
  }

  absl::Status SizeWork(cusolverDnHandle_t handle, int* elements) const override {
    const Cusolver& s = *solver_;
    if (Is(Linalg::CHOLESKY)) {
      return FERRY_FOR_TYPE(solver_, cusolverDn, potrf_bufferSize)(handle, kLower, m_, nullptr, m_, elements);
    }
    if (Is(Linalg::LU))
      return FERRY_FOR_TYPE(solver_, cusolverDn, getrf_bufferSize)(handle, m_, n_, nullptr, m_, elements);
    if (Is(Linalg::QR))
      return FERRY_FOR_TYPE(solver_, cusolverDn, geqrf_bufferSize)(handle, m_, n_, nullptr, m_, elements);
    if (Is(Linalg::HOUSEHOLDER_PRODUCT)) {
      return Pick<T>(s.cusolverDnSorgqr_bufferSize, s.cusolverDnDorgqr_bufferSize, s.cusolverDnCungqr_bufferSize,
                     s.cusolverDnZungqr_bufferSize)(handle, m_, n_, spec_.reflectors, nullptr, m_, nullptr, elements);
    }
    if (Is(Linalg::EIGH)) {
      return kIsComplex ? s.cusolverDnZheevd_bufferSize(handle, kVectors, kLower, m_, nullptr, m_, nullptr, elements)
                        : s.cusolverDnDsyevd_bufferSize(handle, kVectors, kLower, m_, nullptr, m_, nullptr, elements);
    }
    return (kIsComplex ? s.cusolverDnZgesvd_bufferSize : s.cusolverDnDgesvd_bufferSize)(handle, std::max(m_, n_), k_,
                                                                                        elements);
  }

  absl::Status CallBlas(Frame& frame, cublasHandle_t handle, int64_t item) const override {
    T** pointers = AsPointer<T*>(frame[pointers_]);
    if (Is(Linalg::LU)) {
      return FERRY_FOR_TYPE(blas_, cublas, getrfBatched)(handle, m_, pointers, m_, Result<int>(frame, results_[1], 0),
                                                         AsPointer<int>(frame[info_]), batch_);
    }
    // x^T op(a^T) = b^T.
    const cublasFillMode_t triangle = spec_.lower ? CUBLAS_FILL_MODE_UPPER : kLower;
    const cublasOperation_t op = spec_.transpose ? CUBLAS_OP_T : CUBLAS_OP_N;
    const cublasDiagType_t diagonal = spec_.unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    const T one{1};
    if (batched_) {
      return FERRY_FOR_TYPE(blas_, cublas, trsmBatched)(handle, CUBLAS_SIDE_RIGHT, triangle, op, diagonal, n_, m_, &one,
                                                        pointers, m_, pointers + batch_, n_, batch_);
    }
    return FERRY_FOR_TYPE(blas_, cublas, trsm_v2)(handle, CUBLAS_SIDE_RIGHT, triangle, op, diagonal, n_, m_, &one,
                                                  Matrix(frame, a_, item), m_, Matrix(frame, b_, item), n_);
  }

  absl::Status CallSolver(Frame& frame, cusolverDnHandle_t handle, int64_t item) const override {
    const Cusolver& s = *solver_;
    T *a = Matrix(frame, a_, item), *b = Matrix(frame, b_, item), *work = AsPointer<T>(frame[work_]);
    int* info = AsPointer<int>(frame[info_]) + item;
    if (Is(Linalg::CHOLESKY) && batched_) {
      return FERRY_FOR_TYPE(solver_, cusolverDn, potrfBatched)(handle, kLower, m_, AsPointer<T*>(frame[pointers_]), m_,
                                                               info, batch_);
    }
    if (Is(Linalg::CHOLESKY)) {
      return FERRY_FOR_TYPE(solver_, cusolverDn, potrf)(handle, kLower, m_, a, m_, work, work_elements_, info);
    }
    if (Is(Linalg::LU)) {
      return FERRY_FOR_TYPE(solver_, cusolverDn, getrf)(handle, m_, n_, a, m_, work,
                                                        Result<int>(frame, results_[1], item), info);
    }
    if (Is(Linalg::QR))
      return FERRY_FOR_TYPE(solver_, cusolverDn, geqrf)(handle, m_, n_, a, m_, b, work, work_elements_, info);
    if (Is(Linalg::HOUSEHOLDER_PRODUCT)) {
      return Pick<T>(s.cusolverDnSorgqr, s.cusolverDnDorgqr, s.cusolverDnCungqr, s.cusolverDnZungqr)(
          handle, m_, n_, spec_.reflectors, a, m_, b, work, work_elements_, info);
    }
    if constexpr (kIsWide) {
      if (Is(Linalg::EIGH)) {
        return std::get<kIsComplex>(std::tie(s.cusolverDnDsyevd, s.cusolverDnZheevd))(
            handle, kVectors, kLower, m_, a, m_, Result<double>(frame, results_[1], item), work, work_elements_, info);
      }
      // The factors of a transpose are the transposed factors, in the other order.
      T *left = b, *right = Matrix(frame, c_, item);
      if (m_ < n_) std::swap(left, right);
      const signed char job = Is(Linalg::SVD_FULL) ? 'A' : Is(Linalg::SVD_THIN) ? 'S' : 'N';
      const int rows = std::max(m_, n_);
      if (job == 'N') left = right = nullptr;
      return std::get<kIsComplex>(std::tie(s.cusolverDnDgesvd, s.cusolverDnZgesvd))(
          handle, job, job, rows, k_, a, rows, Result<double>(frame, results_[0], item), left, rows, right, k_, work,
          work_elements_, nullptr, info);
    }
    return Malformed("a spectral routine is not in f64");
  }
};

bool RunsOnHost(const LinalgSpec& spec) {
  // The libraries take no empty matrix, and count in 32 bits.
  const int64_t elements = Product({spec.rows, spec.columns});
  if (elements == 0 || spec.batch == 0 || std::max(elements, spec.batch) > INT_MAX) return true;
  switch (spec.routine) {
    case Linalg::CHOLESKY:
    case Linalg::TRIANGULAR_SOLVE:
    case Linalg::LU:
      return false;
    case Linalg::QR:
    case Linalg::HOUSEHOLDER_PRODUCT:
    case Linalg::EIGH:
    case Linalg::SVD_VALUES:
    case Linalg::SVD_THIN:
    case Linalg::SVD_FULL:
      return std::max(spec.rows, spec.columns) <= kMaxSizeOnHost;
    default:
      return true;
  }
}

}  // namespace

OperationOr LoadLinalg(Loader& loader, const Linalg& linalg) {
  const bool wide = linalg.part_type() == "f64";
  const bool is_spectral =
      (linalg.routine() >= Linalg::EIGH && linalg.routine() <= Linalg::SVD_FULL) || linalg.routine() == Linalg::SCHUR;
  if (!Linalg::Routine_IsValid(linalg.routine()) || !(wide || (linalg.part_type() == "f32" && !is_spectral))) {
    return Unknown("a factorization");
  }
  if (std::min({linalg.batch(), linalg.rows(), linalg.columns(), linalg.reflectors()}) < 0 ||
      linalg.reflectors() > linalg.columns()) {
    return Malformed("a factorization has bad sizes");
  }
  Problem problem{{linalg.routine(), wide ? 8 : 4, linalg.complex(), linalg.batch(), linalg.rows(), linalg.columns(),
                   linalg.reflectors(), linalg.lower(), linalg.transpose(), linalg.unit_diagonal()}};
  const LinalgArrays arrays(problem.spec);
  FERRY_ASSIGN_OR_RETURN(problem.operands, Resolve(loader, linalg.batch(), arrays.operands, linalg.operands()));
  FERRY_ASSIGN_OR_RETURN(problem.results, Resolve(loader, linalg.batch(), arrays.results, linalg.results()));
  if (RunsOnHost(problem.spec)) return std::make_unique<HostLinalg>(std::move(problem));

  std::unique_ptr<DeviceLinalg> result;
  const auto make = [&]<typename T>(T) { result = std::make_unique<TypedLinalg<T>>(std::move(problem)); };
  if (linalg.complex()) {
    wide ? make(cuDoubleComplex()) : make(cuComplex());
  } else {
    wide ? make(0.0) : make(0.0F);
  }
  FERRY_RETURN_IF_ERROR(result->Load(loader));
  return result;
}

}  // namespace ferry::cuda
