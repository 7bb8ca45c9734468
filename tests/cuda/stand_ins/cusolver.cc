// A stand-in for cuSOLVER and for cuBLAS's solvers. It reads and writes column-major matrices as they do, and leaves
// the arithmetic to the CPU's routines.

#include <cublas_v2.h>
#include <cusolverDn.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "runtime/cuda/driver/host_linalg.h"
#include "tests/cuda/stand_ins/library.h"

struct cublasContext {
  CUstream stream = nullptr;
  bool has_workspace = false;
};

struct cusolverDnContext {
  CUstream stream = nullptr;
};

struct cusolverDnParams {};
struct syevjInfo {};
struct gesvdjInfo {};

namespace ferry::cuda::sim {
namespace {

using proto::cuda::Linalg;

constexpr int kWorkElements = 40;

// Where the library finds one array of a routine. Without `data` it is dropped.
struct Matrix {
  const void* data = nullptr;
  int64_t leading = 0;
  bool transposed = false, conjugated = false;
};

template <typename T>
LinalgSpec SpecOf(const T*, Linalg::Routine routine, int rows, int columns) {
  constexpr bool kIsComplex = !std::is_floating_point_v<T>;
  return {routine, sizeof(T) / (kIsComplex ? 2 : 1), kIsComplex, /*batch=*/1, rows, columns};
}

struct Routine {
  bool IsValid() const {
    const LinalgArrays arrays(spec);
    size_t i = 0;
    for (const std::vector<LinalgArray>& list : {arrays.operands, arrays.results}) {
      for (const LinalgArray& array : list) {
        const Matrix& matrix = matrices[i++];
        if (matrix.data && matrix.leading < (matrix.transposed ? array.columns : array.rows)) return false;
      }
    }
    return spec.rows >= 0 && spec.columns >= 0 && is_supported;
  }

  // `matrices[0]`, and for a solve the others, are lists of pointers if `item` is not negative.
  void Run(Access& access, int item) const {
    const LinalgArrays arrays(spec);
    std::vector<LinalgArray> all = arrays.operands;
    all.insert(all.end(), arrays.results.begin(), arrays.results.end());
    std::vector<std::vector<char>> parts;
    std::vector<size_t> first_parts;
    for (const LinalgArray& array : all) {
      first_parts.push_back(parts.size());
      parts.resize(parts.size() + array.parts, std::vector<char>(array.rows * array.columns * array.part_bytes));
    }
    const bool is_cholesky = spec.routine == Linalg::CHOLESKY;
    const auto copy = [&](size_t number, bool inwards) {
      const LinalgArray& array = all[number];
      const Matrix& matrix = matrices[number];
      const void* data = matrix.data;
      int64_t first = 0;
      if (item >= 0 && spec.routine == Linalg::LU && number >= 2) {
        first = item * array.rows;
      } else if (const char* entry = item >= 0 ? access.Bytes(data, item * sizeof(data), sizeof(data)) : nullptr) {
        std::memcpy(static_cast<void*>(&data), entry, sizeof(data));
      }
      for (int64_t i = 0; data != nullptr && i < array.rows * array.columns * array.parts; ++i) {
        const int64_t part = i % array.parts, element = i / array.parts;
        int64_t row = element / array.columns, column = element % array.columns;
        if (is_cholesky && row < column) continue;
        if (matrix.transposed) std::swap(row, column);
        const int64_t index = (first + row + column * matrix.leading) * array.parts + part;
        char* host = &parts[first_parts[number] + part][element * array.part_bytes];
        char* device = access.Bytes(data, index * array.part_bytes, array.part_bytes);
        if (device != nullptr) std::memcpy(inwards ? host : device, inwards ? device : host, array.part_bytes);
        if (device != nullptr && matrix.conjugated && part == 1)
          device[array.part_bytes - 1] ^= static_cast<char>(0x80);
      }
    };

    for (size_t i = 0; i < arrays.operands.size(); ++i) copy(i, true);
    std::vector<void*> buffers;
    buffers.reserve(parts.size());
    for (std::vector<char>& part : parts) buffers.push_back(part.data());
    RunOnHost(spec, buffers);
    // potrf leaves a matrix that it cannot factor half done, and only says so.
    uint64_t corner = 0;
    if (is_cholesky) std::memcpy(&corner, buffers[first_parts[1]], all[1].part_bytes);
    const int failed = is_cholesky && std::isnan(DecodeFloat(corner, all[1].part_bytes == 4 ? kF32 : kF64));
    if (spec.routine >= Linalg::SVD_VALUES) {
      access.Spoil(const_cast<void*>(matrices[0].data),
                   all[0].rows * all[0].columns * all[0].parts * all[0].part_bytes);
    }
    for (size_t i = arrays.operands.size(); i < all.size() && !failed; ++i) copy(i, false);
    if (char* code = info ? access.Bytes(info, std::max(item, 0) * sizeof(int), sizeof(int)) : nullptr) {
      std::memcpy(code, &failed, sizeof(int));
    }
  }

  LinalgSpec spec;
  std::vector<Matrix> matrices;  // For each operand and result
  int* info = nullptr;           // If it is none of the results
  bool is_supported = true;
};

// `batch` is negative for a routine that takes one matrix.
template <typename Code>
Code Start(CUstream stream, Code invalid, const Routine& routine, int batch, void* work = nullptr,
           size_t work_bytes = 0) {
  if (!routine.IsValid()) return Refuse(invalid, "a solver has a bad size, leading dimension, workspace or option");
  return EnqueueCall(stream, invalid, "a solver", [=](Access& access) {
    access.Spoil(work, work_bytes);
    if (batch < 0) routine.Run(access, -1);
    for (int item = 0; item < batch; ++item) routine.Run(access, item);
  });
}

template <typename T>
cusolverStatus_t Solve(cusolverDnHandle_t handle, Routine routine, T* work, int work_elements) {
  routine.is_supported = routine.is_supported && work_elements >= kWorkElements;
  const Linalg::Routine kind = routine.spec.routine;
  if (kind != Linalg::CHOLESKY && kind != Linalg::LU && Synchronize(handle->stream) != CUDA_SUCCESS) {
    return CUSOLVER_STATUS_EXECUTION_FAILED;
  }
  return Start(handle->stream, CUSOLVER_STATUS_INVALID_VALUE, routine, -1, work, work_elements * sizeof(T));
}

cusolverStatus_t SizeWork(int* elements) {
  *elements = kWorkElements;
  return CUSOLVER_STATUS_SUCCESS;
}

template <typename T>
Routine Cholesky(const T* type, cublasFillMode_t triangle, int n, Matrix a, int* info) {
  return {SpecOf(type, Linalg::CHOLESKY, n, n), {a, a}, info, triangle == CUBLAS_FILL_MODE_LOWER};
}

template <typename T>
Routine Lu(const T* type, int m, int n, Matrix a, int* pivots, int* info) {
  return {SpecOf(type, Linalg::LU, m, n), {a, a, {pivots, n}, {info, 1}}};
}

// x op(a) = b is op(a)^T x^T = b^T.
template <typename T>
cublasStatus_t Trsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t triangle, cublasOperation_t op,
                    cublasDiagType_t diagonal, int m, int n, const T* alpha, Matrix a, Matrix b, int batch) {
  b.transposed = side == CUBLAS_SIDE_RIGHT;
  Routine routine{SpecOf(alpha, Linalg::TRIANGULAR_SOLVE, b.transposed ? n : m, b.transposed ? m : n)};
  routine.spec.lower = triangle == CUBLAS_FILL_MODE_LOWER;
  routine.spec.transpose = (op == CUBLAS_OP_T) != b.transposed;
  routine.spec.unit_diagonal = diagonal == CUBLAS_DIAG_UNIT;
  routine.matrices = {a, b, b};
  const T one{1};
  routine.is_supported = op != CUBLAS_OP_C && handle->has_workspace &&
                         std::ranges::equal(std::as_bytes(std::span(alpha, 1)), std::as_bytes(std::span(&one, 1)));
  return Start(handle->stream, CUBLAS_STATUS_INVALID_VALUE, routine, batch);
}

template <typename T>
cusolverStatus_t Orgqr(cusolverDnHandle_t handle, int m, int n, int k, T* a, int lda, const T* tau, T* work, int lwork,
                       int* info) {
  Routine routine{SpecOf(a, Linalg::HOUSEHOLDER_PRODUCT, m, n), {{a, lda}, {tau, k}, {a, lda}}, info, m >= n && n >= k};
  routine.spec.reflectors = k;
  return Solve(handle, routine, work, lwork);
}

template <typename T>
cusolverStatus_t Syevd(cusolverDnHandle_t handle, cusolverEigMode_t job, cublasFillMode_t triangle, int n, T* a,
                       int lda, double* values, T* work, int lwork, int* info) {
  const bool is_supported = job == CUSOLVER_EIG_MODE_VECTOR && triangle == CUBLAS_FILL_MODE_LOWER;
  return Solve(handle,
               {SpecOf(a, Linalg::EIGH, n, n), {{a, lda}, {a, lda}, {values, n}, {info, 1}}, nullptr, is_supported},
               work, lwork);
}

// The batched routines of Jacobi's method, for small matrices.
template <typename Call>
cusolverStatus_t ForEachSmall(int order, int batch, Call call) {
  if (order > 32) return Refuse(CUSOLVER_STATUS_INVALID_VALUE, "a matrix is too large for a batched routine");
  cusolverStatus_t status = CUSOLVER_STATUS_SUCCESS;
  for (int64_t item = 0; item < batch && status == CUSOLVER_STATUS_SUCCESS; ++item) status = call(item);
  return status;
}

// The interface that counts in 64 bits takes a type in place of a letter. `call` gets a null pointer to that.
template <typename Call>
cusolverStatus_t WithType(std::initializer_list<cudaDataType> types, cudaDataType of_values, void* host_work,
                          size_t host_bytes, Call call) {
  const cudaDataType type = *types.begin();
  if (std::ranges::count(types, type) != std::ssize(types) || of_values != CUDA_R_64F || host_bytes < kWorkElements)
    return Refuse(CUSOLVER_STATUS_INVALID_VALUE, "a solver has bad types, or too little of the host's memory");
  std::memset(host_work, kPoison, host_bytes);
  return type == CUDA_C_64F ? call(static_cast<cuDoubleComplex*>(nullptr)) : call(static_cast<double*>(nullptr));
}

cusolverStatus_t SizeWork(size_t* bytes, size_t* host_bytes) {
  *bytes = kWorkElements * sizeof(cuDoubleComplex);
  *host_bytes = kWorkElements;
  return CUSOLVER_STATUS_SUCCESS;
}

template <typename T>
cusolverStatus_t Gesvd(cusolverDnHandle_t handle, int job, int other_job, int m, int n, T* a, int lda, double* values,
                       Matrix u, Matrix vt, T* work, int lwork, int* info) {
  const Linalg::Routine kind = job == 'A' ? Linalg::SVD_FULL : job == 'S' ? Linalg::SVD_THIN : Linalg::SVD_VALUES;
  Routine routine{
      SpecOf(a, kind, m, n), {{a, lda}, {values, n}, u, vt, {info, 1}}, nullptr, m >= n && job == other_job};
  if (job == 'N') routine.matrices = {{a, lda}, {values, n}, {info, 1}};
  return Solve(handle, routine, work, lwork);
}

}  // namespace
}  // namespace ferry::cuda::sim

using namespace ferry::cuda::sim;

cublasStatus_t cublasCreate(cublasHandle_t* handle) { return CreateHandle(handle, CUBLAS_STATUS_NOT_INITIALIZED); }
cublasStatus_t cublasDestroy(cublasHandle_t handle) { return Destroy<cublasStatus_t>(handle); }
cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  return CreateHandle(handle, CUSOLVER_STATUS_NOT_INITIALIZED);
}
cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) { return Destroy<cusolverStatus_t>(handle); }

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {stream, /*has_workspace=*/false};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  handle->has_workspace = IsAligned(workspace, 256) && Access().Bytes(workspace, 0, bytes) != nullptr;
  return handle->has_workspace ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUSOLVER_STATUS_SUCCESS;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRY_DEFINE_SOLVERS(S, T, orgqr)                                                                              \
  cublasStatus_t cublas##S##trsm_v2(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t triangle,           \
                                    cublasOperation_t op, cublasDiagType_t diagonal, int m, int n, const T* alpha,     \
                                    const T* a, int lda, T* b, int ldb) {                                              \
    return Trsm(handle, side, triangle, op, diagonal, m, n, alpha, {a, lda}, {b, ldb}, -1);                            \
  }                                                                                                                    \
  cublasStatus_t cublas##S##trsmBatched(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t triangle,       \
                                        cublasOperation_t op, cublasDiagType_t diagonal, int m, int n, const T* alpha, \
                                        const T* const a[], int lda, T* const b[], int ldb, int batch) {               \
    return Trsm(handle, side, triangle, op, diagonal, m, n, alpha, {a, lda}, {b, ldb}, batch);                         \
  }                                                                                                                    \
  cublasStatus_t cublas##S##getrfBatched(cublasHandle_t handle, int n, T* const a[], int lda, int* pivots, int* info,  \
                                         int batch) {                                                                  \
    return Start(handle->stream, CUBLAS_STATUS_INVALID_VALUE, Lu<T>(nullptr, n, n, {a, lda}, pivots, info), batch);    \
  }                                                                                                                    \
  cublasStatus_t cublas##S##geqrfBatched(cublasHandle_t handle, int m, int n, T* const a[], int lda, T* const tau[],   \
                                         int* info, int batch) {                                                       \
    *info = 0;                                                                                                         \
    return Start(handle->stream, CUBLAS_STATUS_INVALID_VALUE,                                                          \
                 {SpecOf<T>(nullptr, Linalg::QR, m, n), {{a, lda}, {a, lda}, {tau, n}}}, batch);                       \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##S##potrfBatched(cusolverDnHandle_t handle, cublasFillMode_t triangle, int n, T* a[],    \
                                               int lda, int* info, int batch) {                                        \
    return Start(handle->stream, CUSOLVER_STATUS_INVALID_VALUE, Cholesky<T>(nullptr, triangle, n, {a, lda}, info),     \
                 batch);                                                                                               \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##S##potrf(cusolverDnHandle_t handle, cublasFillMode_t triangle, int n, T* a, int lda,    \
                                        T* work, int lwork, int* info) {                                               \
    return Solve(handle, Cholesky(a, triangle, n, {a, lda}, info), work, lwork);                                       \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##S##getrf(cusolverDnHandle_t handle, int m, int n, T* a, int lda, T* work, int* pivots,  \
                                        int* info) {                                                                   \
    return Solve(handle, Lu(a, m, n, {a, lda}, pivots, info), work, kWorkElements);                                    \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##S##geqrf(cusolverDnHandle_t handle, int m, int n, T* a, int lda, T* tau, T* work,       \
                                        int lwork, int* info) {                                                        \
    return Solve(handle, {SpecOf(a, Linalg::QR, m, n), {{a, lda}, {a, lda}, {tau, n}}, info}, work, lwork);            \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##S##orgqr(cusolverDnHandle_t handle, int m, int n, int k, T* a, int lda, const T* tau,   \
                                        T* work, int lwork, int* info) {                                               \
    return Orgqr(handle, m, n, k, a, lda, tau, work, lwork, info);                                                     \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##S##potrf_bufferSize(cusolverDnHandle_t, cublasFillMode_t, int, T*, int, int* size) {    \
    return SizeWork(size);                                                                                             \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##S##getrf_bufferSize(cusolverDnHandle_t, int, int, T*, int, int* size) {                 \
    return SizeWork(size);                                                                                             \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##S##geqrf_bufferSize(cusolverDnHandle_t, int, int, T*, int, int* size) {                 \
    return SizeWork(size);                                                                                             \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##S##orgqr##_bufferSize(cusolverDnHandle_t, int, int, int, const T*, int, const T*,       \
                                                     int* size) {                                                      \
    return SizeWork(size);                                                                                             \
  }

// NOLINTBEGIN(bugprone-multi-level-implicit-pointer-conversion): lists of pointers are device memory too
FERRY_DEFINE_SOLVERS(S, float, orgqr)
FERRY_DEFINE_SOLVERS(D, double, orgqr)
FERRY_DEFINE_SOLVERS(C, cuComplex, ungqr)
FERRY_DEFINE_SOLVERS(Z, cuDoubleComplex, ungqr)
// NOLINTEND(bugprone-multi-level-implicit-pointer-conversion)

#define FERRY_DEFINE_JACOBI(S, T, syevj)                                                                               \
  cusolverStatus_t cusolverDn##S##syevj##Batched(cusolverDnHandle_t handle, cusolverEigMode_t job,                     \
                                                 cublasFillMode_t triangle, int n, T* a, int lda, double* values,      \
                                                 T* work, int lwork, int* info, syevjInfo_t, int batch) {              \
    return ForEachSmall(n, batch, [&](int64_t i) {                                                                     \
      return Syevd(handle, job, triangle, n, a + i * lda * n, lda, values + i * n, work, lwork, info + i);             \
    });                                                                                                                \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##S##gesvdjBatched(cusolverDnHandle_t handle, cusolverEigMode_t job, int m, int n, T* a,  \
                                                int lda, double* values, T* u, int ldu, T* v, int ldv, T* work,        \
                                                int lwork, int* info, gesvdjInfo_t, int batch) {                       \
    return ForEachSmall(std::max(m, n), batch, [&](int64_t i) {                                                        \
      const bool has_vectors = job == CUSOLVER_EIG_MODE_VECTOR;                                                        \
      const Matrix adjoint{v + i * ldv * n, ldv, /*transposed=*/true, /*conjugated=*/true};                            \
      Routine routine{SpecOf(a, has_vectors ? Linalg::SVD_FULL : Linalg::SVD_VALUES, m, n),                            \
                      {{a + i * lda * n, lda}, {values + i * std::min(m, n), n}, {info + i, 1}}};                      \
      if (has_vectors) routine.matrices.insert(routine.matrices.begin() + 2, {{u + i * ldu * m, ldu}, adjoint});       \
      return Solve(handle, routine, work, lwork);                                                                      \
    });                                                                                                                \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##S##syevj##Batched_bufferSize(cusolverDnHandle_t, cusolverEigMode_t, cublasFillMode_t,   \
                                                            int, const T*, int, const double*, int* size, syevjInfo_t, \
                                                            int) {                                                     \
    return SizeWork(size);                                                                                             \
  }                                                                                                                    \
  cusolverStatus_t cusolverDn##S##gesvdjBatched_bufferSize(cusolverDnHandle_t, cusolverEigMode_t, int, int, const T*,  \
                                                           int, const double*, const T*, int, const T*, int,           \
                                                           int* size, gesvdjInfo_t, int) {                             \
    return SizeWork(size);                                                                                             \
  }

FERRY_DEFINE_JACOBI(D, double, syevj)
FERRY_DEFINE_JACOBI(Z, cuDoubleComplex, heevj)

#define FERRY_DEFINE_SETTINGS(Name, T)                              \
  cusolverStatus_t cusolverDnCreate##Name(T* settings) {            \
    return CreateHandle(settings, CUSOLVER_STATUS_NOT_INITIALIZED); \
  }                                                                 \
  cusolverStatus_t cusolverDnDestroy##Name(T settings) { return Destroy<cusolverStatus_t>(settings); }

FERRY_DEFINE_SETTINGS(Params, cusolverDnParams_t)
FERRY_DEFINE_SETTINGS(SyevjInfo, syevjInfo_t)
FERRY_DEFINE_SETTINGS(GesvdjInfo, gesvdjInfo_t)
// NOLINTEND(bugprone-macro-parentheses)

cusolverStatus_t cusolverDnXsyevd_bufferSize(cusolverDnHandle_t, cusolverDnParams_t, cusolverEigMode_t,
                                             cublasFillMode_t, int64_t, cudaDataType, const void*, int64_t,
                                             cudaDataType, const void*, cudaDataType, size_t* bytes,
                                             size_t* host_bytes) {
  return SizeWork(bytes, host_bytes);
}

cusolverStatus_t cusolverDnXgesvd_bufferSize(cusolverDnHandle_t, cusolverDnParams_t, signed char, signed char, int64_t,
                                             int64_t, cudaDataType, const void*, int64_t, cudaDataType, const void*,
                                             cudaDataType, const void*, int64_t, cudaDataType, const void*, int64_t,
                                             cudaDataType, size_t* bytes, size_t* host_bytes) {
  return SizeWork(bytes, host_bytes);
}

cusolverStatus_t cusolverDnXsyevd(cusolverDnHandle_t handle, cusolverDnParams_t, cusolverEigMode_t job,
                                  cublasFillMode_t triangle, int64_t n, cudaDataType type, void* a, int64_t lda,
                                  cudaDataType of_values, void* values, cudaDataType compute, void* work, size_t bytes,
                                  void* host_work, size_t host_bytes, int* info) {
  return WithType({type, compute}, of_values, host_work, host_bytes, [&]<typename T>(T*) {
    return Syevd(handle, job, triangle, n, static_cast<T*>(a), lda, static_cast<double*>(values), static_cast<T*>(work),
                 bytes / sizeof(T), info);
  });
}

cusolverStatus_t cusolverDnXgesvd(cusolverDnHandle_t handle, cusolverDnParams_t, signed char job_u, signed char job_vt,
                                  int64_t m, int64_t n, cudaDataType type, void* a, int64_t lda, cudaDataType of_values,
                                  void* values, cudaDataType of_u, void* u, int64_t ldu, cudaDataType of_vt, void* vt,
                                  int64_t ldvt, cudaDataType compute, void* work, size_t bytes, void* host_work,
                                  size_t host_bytes, int* info) {
  return WithType({type, of_u, of_vt, compute}, of_values, host_work, host_bytes, [&]<typename T>(T*) {
    return Gesvd(handle, job_u, job_vt, m, n, static_cast<T*>(a), lda, static_cast<double*>(values), {u, ldu},
                 {vt, ldvt}, static_cast<T*>(work), bytes / sizeof(T), info);
  });
}
