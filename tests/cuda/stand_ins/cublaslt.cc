// A stand-in for cuBLASLt.

#include <cublasLt.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <vector>

#include "tests/cuda/stand_ins/library.h"

struct cublasLtContext {};

namespace ferry::cuda::sim {
namespace {

constexpr uint64_t kWorkspaceBytes = 1024, kWorkspaceAlignment = 256;

struct Layout {
  Type type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batch_stride = 0;

  int64_t Index(int64_t item, int64_t row, int64_t column) const {
    return item * batch_stride + row + column * leading;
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

cublasStatus_t Check(const Product& product, const Layout& a, const Layout& b, const Layout& c, const Layout& d) {
  const auto shape = [](const Layout& layout, bool transposed) {
    return transposed ? std::pair(layout.columns, layout.rows) : std::pair(layout.rows, layout.columns);
  };
  const auto [m, k] = shape(a, product.transpose_a);
  if (shape(b, product.transpose_b) != std::pair(k, d.columns) || m != d.rows || shape(c, false) != shape(d, false) ||
      a.batch != d.batch || b.batch != d.batch || c.batch != d.batch) {
    return Refuse(CUBLAS_STATUS_INVALID_VALUE, "the matrices of a product do not fit");
  }
  const auto same = [](Type x, Type y) { return x.kind == y.kind && x.bits == y.bits; };
  const bool wide = a.type.bits == 64;
  if (!same(a.type, b.type) || !same(c.type, d.type) ||
      !(same(a.type, d.type) || (a.type.bits == 16 && d.type.bits == 32)) ||
      wide != (product.compute == CUBLAS_COMPUTE_64F) || product.scale != (wide ? CUDA_R_64F : CUDA_R_32F) ||
      (product.compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a.type.bits != 32) ||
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
      const double value = access.Get(data, columns ? layout.Index(item, j, i) : layout.Index(item, i, j), layout.type);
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
  const Type element = type == CUDA_R_16F ? kF16 : type == CUDA_R_16BF ? kBf16 : type == CUDA_R_32F ? kF32 : kF64;
  return Create(layout, Layout{element, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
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
          if (beta != 0) sum += beta * access.Get(c, layouts[2].Index(item, row, column), result.type);
          if (product.epilogue & CUBLASLT_EPILOGUE_BIAS) sum += access.Get(product.bias, row, result.type);
          access.Set(d, result.Index(item, row, column), result.type, Activate(product.epilogue, sum));
        }
      }
    }
  });
}
