// Factorizations and solves, on cuSOLVER and cuBLAS or else on the host.

#include <climits>
#include <tuple>

#include "runtime/cuda/driver/libraries.h"
#include "runtime/cuda/staging.h"

// The function of a table for the element type T.
#define FERRY_FOR_TYPE(table, prefix, name) \
  Pick<T>((table)->prefix##S##name, (table)->prefix##D##name, (table)->prefix##C##name, (table)->prefix##Z##name)

namespace ferry::cuda {
namespace {

using proto::cuda::Linalg;

// cuBLAS's batched routines are meant for small matrices.
constexpr int64_t kMaxBatchedSize = 256;
constexpr int64_t kCublasWorkspaceBytes = 4 << 20;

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

// What does not depend on the element type.
class DeviceLinalg : public Operation {
 public:
  explicit DeviceLinalg(Problem problem)
      : spec_(problem.spec),
        operands_(std::move(problem.operands)),
        results_(std::move(problem.results)),
        batch_(spec_.batch),
        m_(spec_.rows),
        n_(spec_.columns) {}

  absl::Status Load(Loader& loader) {
    const int order = std::max(m_, n_);
    if (Is(Linalg::QR) || Is(Linalg::HOUSEHOLDER_PRODUCT)) {
      batched_ = order <= kMaxSmallOrder;
    } else {
      batched_ = batch_ > 1 && (!Is(Linalg::LU) || m_ == n_) && (order <= kMaxBatchedSize || batch_ >= order / 16);
    }
    const auto stage = [&](const Operand& array) { return Staged::For(loader, batch_, array.item_bytes()); };
    a_ = stage(operands_[0]);
    if (operands_.size() > 1) b_ = stage(operands_[1]);
    if (Is(Linalg::QR)) b_ = stage(results_[1]);
    if (is_own_kernel()) {
      product_ = stage(results_[0]);
      return absl::OkStatus();
    }
    if (Is(Linalg::TRIANGULAR_SOLVE) || (batched_ && !Is(Linalg::CHOLESKY))) {
      FERRY_ASSIGN_OR_RETURN(blas_, cuda::Load<Cublas>());
    } else {
      FERRY_ASSIGN_OR_RETURN(solver_, cuda::Load<Cusolver>());
    }
    info_ = Is(Linalg::LU) ? results_.back().places[0] : loader.Workspace(batch_ * int64_t{sizeof(int)});
    if (batched_) pointers_ = loader.Workspace(2 * int64_t{sizeof(CUdeviceptr)} * batch_);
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
  bool recordable() const override { return batched_ || !(Is(Linalg::QR) || Is(Linalg::HOUSEHOLDER_PRODUCT)); }

  absl::Status Prepare(Lane& lane) const override {
    return blas_ ? BlasOf(lane).status() : solver_ ? SolverOf(lane).status() : absl::OkStatus();
  }

  absl::Status Enqueue(Frame& frame) const override {
    // A row-major matrix is its own transpose in column-major order, and trsm solves the transposed system as well.
    const Staged::Form form = Is(Linalg::TRIANGULAR_SOLVE) ? Staged::kTransposed : Staged::kPlain;
    const Operand& a = operands_[0];
    FERRY_RETURN_IF_ERROR(a_.Read(frame, a, form));
    if (operands_.size() > 1) FERRY_RETURN_IF_ERROR(b_.Read(frame, operands_[1], form));
    if (is_own_kernel()) {
      const kernels::MultiplyReflectors product{
          frame[a_.place],  frame[b_.place], frame[product_.place], batch_, m_, n_,
          spec_.reflectors, a.parts,         a.part_bytes};
      FERRY_RETURN_IF_ERROR(frame.Launch(product, int64_t{batch_} * n_));
      return product_.Write(frame, results_[0]);
    }
    FERRY_RETURN_IF_ERROR(CallLibrary(frame));
    if (Is(Linalg::CHOLESKY)) {
      const int64_t count = a_.place.bytes / a.part_bytes;
      FERRY_RETURN_IF_ERROR(frame.Launch(
          kernels::FinishCholesky{frame[a_.place], frame[info_], m_, count, a.parts, a.part_bytes}, count));
    }
    if (Is(Linalg::QR)) FERRY_RETURN_IF_ERROR(b_.Write(frame, results_[1]));
    return (Is(Linalg::TRIANGULAR_SOLVE) ? b_ : a_).Write(frame, results_[0], form);
  }

 protected:
  bool Is(Linalg::Routine routine) const { return spec_.routine == routine; }
  // No library has a batched one.
  bool is_own_kernel() const { return batched_ && Is(Linalg::HOUSEHOLDER_PRODUCT); }

  virtual absl::Status SizeWork(cusolverDnHandle_t handle, int* elements) const = 0;
  // Each does one item, or if `batched_` all of them.
  virtual absl::Status CallBlas(Frame& frame, cublasHandle_t handle, int64_t item) const = 0;
  virtual absl::Status CallSolver(Frame& frame, cusolverDnHandle_t handle, int64_t item) const = 0;

  const LinalgSpec spec_;
  const std::vector<Operand> operands_, results_;
  const int batch_, m_, n_;
  const Cublas* blas_ = nullptr;  // At most one of these two is set
  const Cusolver* solver_ = nullptr;
  bool batched_ = false;
  Staged a_, b_, product_;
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

  absl::Status CallLibrary(Frame& frame) const {
    for (int i = 0; batched_ && i < (b_.batch > 0 ? 2 : 1); ++i) {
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
  static constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;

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
    return Pick<T>(s.cusolverDnSorgqr_bufferSize, s.cusolverDnDorgqr_bufferSize, s.cusolverDnCungqr_bufferSize,
                   s.cusolverDnZungqr_bufferSize)(handle, m_, n_, spec_.reflectors, nullptr, m_, nullptr, elements);
  }

  absl::Status CallBlas(Frame& frame, cublasHandle_t handle, int64_t item) const override {
    T** pointers = AsPointer<T*>(frame[pointers_]);
    if (Is(Linalg::LU)) {
      return FERRY_FOR_TYPE(blas_, cublas, getrfBatched)(handle, m_, pointers, m_, Result<int>(frame, results_[1], 0),
                                                         AsPointer<int>(frame[info_]), batch_);
    }
    if (Is(Linalg::QR)) {
      int bad_argument = 0;  // which the status says too
      return FERRY_FOR_TYPE(blas_, cublas, geqrfBatched)(handle, m_, n_, pointers, m_, pointers + batch_, &bad_argument,
                                                         batch_);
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
                                                  a_.Item<T>(frame, item), m_, b_.Item<T>(frame, item), n_);
  }

  absl::Status CallSolver(Frame& frame, cusolverDnHandle_t handle, int64_t item) const override {
    const Cusolver& s = *solver_;
    T *a = a_.Item<T>(frame, item), *b = b_.Item<T>(frame, item), *work = AsPointer<T>(frame[work_]);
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
    return Pick<T>(s.cusolverDnSorgqr, s.cusolverDnDorgqr, s.cusolverDnCungqr, s.cusolverDnZungqr)(
        handle, m_, n_, spec_.reflectors, a, m_, b, work, work_elements_, info);
  }
};

bool IsSpectral(Linalg::Routine routine) {
  return routine == Linalg::EIGH || (routine >= Linalg::SVD_VALUES && routine <= Linalg::SVD_FULL);
}

bool RunsOnHost(const LinalgSpec& spec) {
  // The libraries take no empty matrix, and most of their routines count in 32 bits.
  const int64_t elements = Product({spec.rows, spec.columns});
  if (elements == 0 || spec.batch == 0 || std::max({spec.rows, spec.columns, spec.batch}) > INT_MAX) return true;
  return !IsSpectral(spec.routine) && (elements > INT_MAX || spec.routine > Linalg::HOUSEHOLDER_PRODUCT);
}

}  // namespace

OperationOr LoadLinalg(Loader& loader, const Linalg& linalg) {
  const bool wide = linalg.part_type() == "f64";
  const bool needs_f64 =
      (linalg.routine() >= Linalg::EIGH && linalg.routine() <= Linalg::SVD_FULL) || linalg.routine() == Linalg::SCHUR;
  if (!Linalg::Routine_IsValid(linalg.routine()) || !(wide || (linalg.part_type() == "f32" && !needs_f64))) {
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

  if (IsSpectral(linalg.routine())) return LoadSpectral(loader, std::move(problem));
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
