// A stand-in for cuBLASLt.

#include <cublasLt.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <vector>

#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/stand_ins/library.h"

struct cublasLtContext {};

namespace ferry::cuda::sim {
namespace {

constexpr uint64_t kWorkspaceBytes = 1024, kWorkspaceAlignment = 256;

struct Layout {
  cudaDataType type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batch_stride = 0;

  int64_t Index(int64_t item, int64_t row, int64_t column) const {
    return item * batch_stride + row + column * leading;
  }
  bool is_f8() const { return type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2; }
  Type float_type() const {
    return type == CUDA_R_16F ? kF16 : type == CUDA_R_16BF ? kBf16 : type == CUDA_R_32F ? kF32 : kF64;
  }

  double Get(Access& access, const void* data, int64_t index) const {
    if (type != CUDA_R_8I && !is_f8()) return access.Get(data, index, float_type());
    const char* found = access.Bytes(data, index, 1);
    const uint8_t byte = found ? *found : 0;
    if (type == CUDA_R_8I) return static_cast<int8_t>(byte);
    if (type == CUDA_R_8F_E5M2) return DecodeFloat(byte << 8, kF16);
    // It has no infinity, and its bias is 8 less than that of f16.
    return (byte & 127) == 127 ? NAN : 256 * DecodeFloat((byte & 128) << 8 | (byte & 127) << 7, kF16);
  }

  void Set(Access& access, void* data, int64_t index, double value) const {
    if (type != CUDA_R_32I) return access.Set(data, index, float_type(), value);
    const auto number = static_cast<int32_t>(static_cast<int64_t>(value));
    if (char* bytes = access.Bytes(data, index * sizeof(number), sizeof(number)))
      std::memcpy(bytes, &number, sizeof(number));
  }
};

struct Product {
  cublasComputeType_t compute;
  cudaDataType scale;
  int32_t transpose_a = CUBLAS_OP_N, transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  uint32_t alignments[4] = {256, 256, 256, 256};
};

template <typename T, typename Opaque>
T& As(Opaque* opaque) {
  return *reinterpret_cast<T*>(opaque);
}

template <typename Opaque, typename T>
cublasStatus_t Create(Opaque** opaque, T value) {
  *opaque = reinterpret_cast<Opaque*>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
cublasStatus_t Assign(T& attribute, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return Refuse(CUBLAS_STATUS_INVALID_VALUE, "an attribute of cuBLASLt has the wrong size");
  std::memcpy(static_cast<void*>(&attribute), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t CheckBytes(const Product& product, const Layout& a, const Layout& b, const Layout& d) {
  const bool has_types = a.type == CUDA_R_8I
                             ? b.type == CUDA_R_8I && d.type == CUDA_R_32I && product.compute == CUBLAS_COMPUTE_32I &&
                                   product.scale == CUDA_R_32I && product.epilogue == CUBLASLT_EPILOGUE_DEFAULT
                             : b.is_f8() && (a.type == CUDA_R_8F_E4M3 || b.type == CUDA_R_8F_E4M3) &&
                                   d.type == CUDA_R_32F && product.compute == CUBLAS_COMPUTE_32F &&
                                   product.scale == CUDA_R_32F && Setting("FERRY_SIMULATED_SM", kArchitecture) >= 89;
  const int64_t sizes = a.rows | a.columns | a.leading | b.leading | d.leading | a.batch_stride | b.batch_stride;
  if (has_types && product.transpose_a == CUBLAS_OP_T && product.transpose_b == CUBLAS_OP_N &&
      sizes % (a.is_f8() ? 16 : 4) == 0) {
    return CUBLAS_STATUS_SUCCESS;
  }
  return Refuse(CUBLAS_STATUS_NOT_SUPPORTED, "cuBLASLt has no product of bytes with these types, layouts or sizes");
}

cublasStatus_t Check(const Product& product, const Layout& a, const Layout& b, const Layout& c, const Layout& d) {
  const auto shape = [](const Layout& layout, bool transposed) {
    return transposed ? std::pair(layout.columns, layout.rows) : std::pair(layout.rows, layout.columns);
  };
  const auto [m, k] = shape(a, product.transpose_a);
  if (shape(b, product.transpose_b) != std::pair(k, d.columns) || m != d.rows || shape(c, false) != shape(d, false) ||
      a.batch != d.batch || b.batch != d.batch || c.batch != d.batch) {
    return Refuse(CUBLAS_STATUS_INVALID_VALUE, "the matrices of a product do not fit");
  }
  if (d.batch > 65535) return Refuse(CUBLAS_STATUS_NOT_SUPPORTED, "a batch is too large for a grid");
  if (a.type == CUDA_R_8I || a.is_f8()) return CheckBytes(product, a, b, d);
  const bool wide = a.type == CUDA_R_64F;
  if (a.type != b.type || c.type != d.type || (a.type != d.type && (wide || d.type != CUDA_R_32F)) ||
      wide != (product.compute == CUBLAS_COMPUTE_64F) || product.scale != (wide ? CUDA_R_64F : CUDA_R_32F) ||
      (product.compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a.type != CUDA_R_32F) ||
      (wide && product.epilogue != CUBLASLT_EPILOGUE_DEFAULT)) {
    return Refuse(CUBLAS_STATUS_NOT_SUPPORTED, "cuBLASLt has no product of these types");
  }
  return CUBLAS_STATUS_SUCCESS;
}

double Activate(uint32_t epilogue, double x) {
  if (epilogue & CUBLASLT_EPILOGUE_RELU) return std::fmax(x, 0);
  if (!(epilogue & CUBLASLT_EPILOGUE_GELU)) return x;
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

// `count` vectors of length `k`: a matrix's columns, or its rows.
std::vector<double> ReadVectors(Access& access, const void* data, const Layout& layout, int64_t item, bool columns,
                                bool tf32) {
  std::vector<double> values;
  for (int64_t i = 0; i < (columns ? layout.columns : layout.rows); ++i) {
    for (int64_t j = 0; j < (columns ? layout.rows : layout.columns); ++j) {
      const double value = layout.Get(access, data, columns ? layout.Index(item, j, i) : layout.Index(item, i, j));
      values.push_back(tf32 ? RoundToTf32(value) : value);
    }
  }
  return values;
}

}  // namespace
}  // namespace ferry::cuda::sim

using namespace ferry::cuda::sim;

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return CreateHandle(handle, CUBLAS_STATUS_NOT_INITIALIZED); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return Destroy<cublasStatus_t>(handle); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) {
  return Destroy<cublasStatus_t>(&As<Product>(product));
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return Destroy<cublasStatus_t>(&As<Layout>(layout));
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* wishes) {
  return Create(wishes, Preference());
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t wishes) {
  return Destroy<cublasStatus_t>(&As<Preference>(wishes));
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t compute,
                                        cudaDataType scale) {
  return Create(product, Product{compute, scale});
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  if (leading < static_cast<int64_t>(rows))
    return Refuse(CUBLAS_STATUS_INVALID_VALUE, "a leading dimension is too small");
  return Create(layout, Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t opaque, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  Product& product = As<Product>(opaque);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return Assign(product.transpose_a, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSB) return Assign(product.transpose_b, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) return Assign(product.epilogue, value, bytes);
  return attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER ? Assign(product.bias, value, bytes)
                                                        : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t opaque,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                size_t bytes) {
  Layout& layout = As<Layout>(opaque);
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return Assign(layout.batch, value, bytes);
  if (attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) return Assign(layout.batch_stride, value, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t opaque,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t bytes) {
  Preference& wishes = As<Preference>(opaque);
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return Assign(wishes.workspace_bytes, value, bytes);
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return Assign(wishes.reductions, value, bytes);
  const unsigned matrix = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  return matrix < 4 ? Assign(wishes.alignments[matrix], value, bytes) : CUBLAS_STATUS_NOT_SUPPORTED;
}

// The algorithm needs all the alignment that was promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t product, cublasLtMatrixLayout_t a,
                                              cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c,
                                              cublasLtMatrixLayout_t d, cublasLtMatmulPreference_t opaque, int,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  const Preference& wishes = As<Preference>(opaque);
  results[0] = {.workspaceSize = std::min(wishes.workspace_bytes, kWorkspaceBytes)};
  std::ranges::copy(wishes.alignments, results[0].algo.data);
  results[0].algo.data[4] = results[0].workspaceSize;
  *count = 1;
  return Check(As<Product>(product), As<Layout>(a), As<Layout>(b), As<Layout>(c), As<Layout>(d));
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t opaque, const void* alpha_pointer, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta_pointer, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const Product product = As<Product>(opaque);
  const Layout layouts[] = {As<Layout>(a_layout), As<Layout>(b_layout), As<Layout>(c_layout), As<Layout>(d_layout)};
  if (const cublasStatus_t failure = Check(product, layouts[0], layouts[1], layouts[2], layouts[3])) return failure;
  const void* pointers[] = {a, b, c, d};
  for (int i = 0; i < 4; ++i) {
    if (!IsAligned(pointers[i], algorithm->data[i]))
      return Refuse(CUBLAS_STATUS_NOT_SUPPORTED, "a matrix is misaligned");
  }
  if (workspace_bytes < algorithm->data[4] || !IsAligned(workspace, kWorkspaceAlignment)) {
    return Refuse(CUBLAS_STATUS_INVALID_VALUE, "the workspace of a product is too small or misaligned");
  }
  const auto scalar = [&](const void* value) -> double {
    if (product.scale == CUDA_R_32I) return *static_cast<const int32_t*>(value);
    return product.scale == CUDA_R_64F ? *static_cast<const double*>(value) : *static_cast<const float*>(value);
  };
  const double alpha = scalar(alpha_pointer), beta = scalar(beta_pointer);
  return EnqueueCall(stream, CUBLAS_STATUS_EXECUTION_FAILED, "cublasLtMatmul", [=](Access& access) {
    access.Spoil(workspace, workspace_bytes);
    const Layout& result = layouts[3];
    const bool tf32 = product.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    for (int64_t item = 0; item < result.batch; ++item) {
      const std::vector<double> rows = ReadVectors(access, a, layouts[0], item, product.transpose_a, tf32);
      const std::vector<double> columns = ReadVectors(access, b, layouts[1], item, !product.transpose_b, tf32);
      const int64_t k = std::ssize(rows) / result.rows;
      for (int64_t column = 0; column < result.columns; ++column) {
        for (int64_t row = 0; row < result.rows; ++row) {
          double sum = 0;
          for (int64_t i = 0; i < k; ++i) sum += rows[row * k + i] * columns[column * k + i];
          sum *= alpha;
          if (beta != 0) sum += beta * result.Get(access, c, layouts[2].Index(item, row, column));
          if (product.epilogue & CUBLASLT_EPILOGUE_BIAS) sum += result.Get(access, product.bias, row);
          result.Set(access, d, result.Index(item, row, column), Activate(product.epilogue, sum));
        }
      }
    }
  });
}
