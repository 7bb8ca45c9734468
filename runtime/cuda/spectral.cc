// eigh and SVD on cuSOLVER, in f64. Small matrices take Jacobi's method, all at once. The others go one by one through
// the interface that counts in 64 bits, since the workspace of an order of 27,000 has over 2^31 elements.

#include "runtime/cuda/driver/libraries.h"
#include "runtime/cuda/staging.h"

namespace ferry::cuda {
namespace {

using proto::cuda::Linalg;

constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;
constexpr cusolverEigMode_t kVectors = CUSOLVER_EIG_MODE_VECTOR;

template <typename T>
class Spectral final : public Operation {
 public:
  Spectral(const Cusolver& solver, Problem problem)
      : solver_(solver),
        operand_(problem.operands[0]),
        results_(std::move(problem.results)),
        routine_(problem.spec.routine),
        batch_(static_cast<int>(problem.spec.batch)),
        m_(static_cast<int>(problem.spec.rows)),
        n_(static_cast<int>(problem.spec.columns)) {}

  absl::Status Load(Loader& loader) {
    a_ = Staged::For(loader, batch_, operand_.item_bytes());
    if (routine_ != Linalg::EIGH && is_small()) {
      left_ = Staged::For(loader, batch_, int64_t{sizeof(T)} * m_ * m_);
      right_ = Staged::For(loader, batch_, int64_t{sizeof(T)} * n_ * n_);
    } else if (has_singular_vectors()) {
      left_ = Staged::For(loader, batch_, results_[1].item_bytes());
      right_ = Staged::For(loader, batch_, results_[2].item_bytes());
    }
    FERRY_ASSIGN_OR_RETURN(const Session session, Begin(loader.lane()));
    size_t bytes = 0;
    FERRY_RETURN_IF_ERROR(is_small() ? SizeJacobi(session, bytes) : SizeWork(session, bytes));
    work_ = loader.Workspace(static_cast<int64_t>(bytes));
    return absl::OkStatus();
  }

  // The routines wait for the GPU as they go.
  bool recordable() const override { return false; }

  absl::Status Enqueue(Frame& frame) const override {
    FERRY_ASSIGN_OR_RETURN(const Session session, Begin(frame.lane()));
    FERRY_RETURN_IF_ERROR(solver_.cusolverDnSetStream(session.handle, frame.stream()));
    const Staged::Form form = is_transposed() ? Staged::kTransposed : Staged::kPlain;
    FERRY_RETURN_IF_ERROR(a_.Read(frame, operand_, form));
    FERRY_RETURN_IF_ERROR(is_small() ? CallJacobi(frame, session) : CallEach(frame, session));
    if (routine_ == Linalg::EIGH) return a_.Write(frame, results_[0]);
    if (!has_singular_vectors()) return absl::OkStatus();
    FERRY_RETURN_IF_ERROR(left_.Write(frame, results_[1], form));
    return right_.Write(frame, results_[2], is_small() ? Staged::kAdjoint : form);
  }

 private:
  static constexpr bool kIsComplex = !std::is_floating_point_v<T>;
  static constexpr cudaDataType kType = kIsComplex ? CUDA_C_64F : CUDA_R_64F;

  // The settings are the defaults, but the routines write into them.
  struct Session {
    cusolverDnHandle_t handle;
    cusolverDnParams_t general;
    syevjInfo_t eigh;
    gesvdjInfo_t svd;
  };

  absl::StatusOr<Session> Begin(Lane& lane) const {
    const Cusolver& s = solver_;
    Session session;
    FERRY_ASSIGN_OR_RETURN(session.handle, lane.LibraryHandle(s.cusolverDnCreate, s.cusolverDnDestroy));
    FERRY_ASSIGN_OR_RETURN(session.general, lane.LibraryHandle(s.cusolverDnCreateParams, s.cusolverDnDestroyParams));
    FERRY_ASSIGN_OR_RETURN(session.eigh, lane.LibraryHandle(s.cusolverDnCreateSyevjInfo, s.cusolverDnDestroySyevjInfo));
    FERRY_ASSIGN_OR_RETURN(session.svd,
                           lane.LibraryHandle(s.cusolverDnCreateGesvdjInfo, s.cusolverDnDestroyGesvdjInfo));
    return session;
  }

  template <typename Real, typename Complex>
  static const auto& Pick(const Real& real, const Complex& complex) {
    return std::get<kIsComplex>(std::tie(real, complex));
  }

  bool is_small() const { return std::max(m_, n_) <= kMaxSmallOrder; }
  bool has_singular_vectors() const { return routine_ == Linalg::SVD_THIN || routine_ == Linalg::SVD_FULL; }
  // gesvd wants no fewer rows than columns. The factors of a transpose are the transposed factors, in the other order.
  bool is_transposed() const { return m_ < n_ && !is_small(); }
  signed char job() const { return routine_ == Linalg::SVD_FULL ? 'A' : routine_ == Linalg::SVD_THIN ? 'S' : 'N'; }
  cusolverEigMode_t jacobi_job() const { return has_singular_vectors() ? kVectors : CUSOLVER_EIG_MODE_NOVECTOR; }

  double* Values(Frame& frame, int64_t item) const {
    return AsPointer<double>(frame[results_[routine_ == Linalg::EIGH].places[0]]) + item * std::min(m_, n_);
  }
  int* Outcome(Frame& frame, int64_t item) const { return AsPointer<int>(frame[results_.back().places[0]]) + item; }

  absl::Status SizeJacobi(const Session& session, size_t& bytes) const {
    const Cusolver& s = solver_;
    int elements = 0;
    const absl::Status status =
        routine_ == Linalg::EIGH
            ? Pick(s.cusolverDnDsyevjBatched_bufferSize, s.cusolverDnZheevjBatched_bufferSize)(
                  session.handle, kVectors, kLower, m_, nullptr, m_, nullptr, &elements, session.eigh, batch_)
            : Pick(s.cusolverDnDgesvdjBatched_bufferSize, s.cusolverDnZgesvdjBatched_bufferSize)(
                  session.handle, jacobi_job(), m_, n_, nullptr, m_, nullptr, nullptr, m_, nullptr, n_, &elements,
                  session.svd, batch_);
    bytes = elements * sizeof(T);
    return status;
  }

  absl::Status CallJacobi(Frame& frame, const Session& session) const {
    const Cusolver& s = solver_;
    T *a = a_.Item<T>(frame, 0), *work = AsPointer<T>(frame[work_]);
    const auto elements = static_cast<int>(work_.bytes / sizeof(T));
    if (routine_ == Linalg::EIGH) {
      return Pick(s.cusolverDnDsyevjBatched, s.cusolverDnZheevjBatched)(session.handle, kVectors, kLower, m_, a, m_,
                                                                        Values(frame, 0), work, elements,
                                                                        Outcome(frame, 0), session.eigh, batch_);
    }
    return Pick(s.cusolverDnDgesvdjBatched, s.cusolverDnZgesvdjBatched)(
        session.handle, jacobi_job(), m_, n_, a, m_, Values(frame, 0), left_.Item<T>(frame, 0), m_,
        right_.Item<T>(frame, 0), n_, work, elements, Outcome(frame, 0), session.svd, batch_);
  }

  absl::Status SizeWork(const Session& session, size_t& bytes) {
    const int rows = std::max(m_, n_), columns = std::min(m_, n_);
    if (routine_ == Linalg::EIGH) {
      return solver_.cusolverDnXsyevd_bufferSize(session.handle, session.general, kVectors, kLower, m_, kType, nullptr,
                                                 m_, CUDA_R_64F, nullptr, kType, &bytes, &host_bytes_);
    }
    return solver_.cusolverDnXgesvd_bufferSize(session.handle, session.general, job(), job(), rows, columns, kType,
                                               nullptr, rows, CUDA_R_64F, nullptr, kType, nullptr, rows, kType, nullptr,
                                               columns, kType, &bytes, &host_bytes_);
  }

  absl::Status CallEach(Frame& frame, const Session& session) const {
    std::vector<char> host_work(host_bytes_);
    absl::Status status;
    for (int item = 0; item < batch_ && status.ok(); ++item) {
      status = Call(frame, session, item, host_work.data());
      status.Update(frame.Wait());  // before the host's workspace is used again, or freed
    }
    return status;
  }

  absl::Status Call(Frame& frame, const Session& session, int item, void* host_work) const {
    void *a = a_.Item(frame, item), *work = AsPointer(frame[work_]);
    if (routine_ == Linalg::EIGH) {
      return solver_.cusolverDnXsyevd(session.handle, session.general, kVectors, kLower, m_, kType, a, m_, CUDA_R_64F,
                                      Values(frame, item), kType, work, work_.bytes, host_work, host_bytes_,
                                      Outcome(frame, item));
    }
    void *left = nullptr, *right = nullptr;
    if (has_singular_vectors()) std::tie(left, right) = std::pair(left_.Item(frame, item), right_.Item(frame, item));
    if (is_transposed()) std::swap(left, right);
    const int rows = std::max(m_, n_), columns = std::min(m_, n_);
    return solver_.cusolverDnXgesvd(session.handle, session.general, job(), job(), rows, columns, kType, a, rows,
                                    CUDA_R_64F, Values(frame, item), kType, left, rows, kType, right, columns, kType,
                                    work, work_.bytes, host_work, host_bytes_, Outcome(frame, item));
  }

  const Cusolver& solver_;
  const Operand operand_;
  const std::vector<Operand> results_;
  const Linalg::Routine routine_;
  const int batch_, m_, n_;
  Staged a_, left_, right_;
  Place work_;
  size_t host_bytes_ = 0;
};

template <typename T>
OperationOr LoadAs(Loader& loader, Problem problem) {
  FERRY_ASSIGN_OR_RETURN(const Cusolver* solver, Load<Cusolver>());
  auto result = std::make_unique<Spectral<T>>(*solver, std::move(problem));
  FERRY_RETURN_IF_ERROR(result->Load(loader));
  return result;
}

}  // namespace

OperationOr LoadSpectral(Loader& loader, Problem problem) {
  const auto load = problem.spec.complex ? LoadAs<cuDoubleComplex> : LoadAs<double>;
  return load(loader, std::move(problem));
}

}  // namespace ferry::cuda
