// The arguments of the runtime's own kernels, which kernels.cc defines. Each kernel takes the struct of its name.

#ifndef FERRY_RUNTIME_CUDA_DRIVER_KERNELS_H_
#define FERRY_RUNTIME_CUDA_DRIVER_KERNELS_H_

#include <stdint.h>

namespace ferry::cuda::kernels {

using Address = uint64_t;

// Whether a loop goes on: its flag is set and the run is not cancelled.
struct TestLoop {
  static constexpr char kName[] = "ferry_test_loop";
  uint64_t condition;  // A CUgraphConditionalHandle
  Address flag, stop;
  Address last_poll;  // When `stop` was last found clear
};

struct TestBranch {
  static constexpr char kName[] = "ferry_test_branch";
  uint64_t condition;
  Address index;
  uint32_t branch, last_branch;
};

inline constexpr int kMaxCopyRank = 5;

struct StridedCopy {
  static constexpr char kName[] = "ferry_strided_copy";
  struct Dimension {
    int64_t size;
    int64_t from_stride, to_stride;  // In bytes
  };
  Address from, to;
  int64_t count;
  int32_t element_bytes;  // 2, 4 or 8
  int32_t rank;
  Dimension dims[kMaxCopyRank];  // From the one whose index changes fastest
  double scale;                  // Unless it is 1, the elements are f32 or f64
};

// pointers[i] = first + i * stride, for batched library calls.
struct ListPointers {
  static constexpr char kName[] = "ferry_list_pointers";
  Address pointers, first;
  int64_t stride, count;
};

// Zeros above the diagonal of column-major factors, and NaN throughout those that failed.
struct FinishCholesky {
  static constexpr char kName[] = "ferry_finish_cholesky";
  Address factors, infos;
  int64_t n, count;  // `count` is of parts
  int32_t parts, part_bytes;
};

// The first columns of a product of Householder reflectors, as LAPACK's orgqr gives them. The matrices are
// column-major.
struct MultiplyReflectors {
  static constexpr char kName[] = "ferry_multiply_reflectors";
  Address reflectors, scales, product;
  int64_t batch, rows, columns, count;  // `count` is of reflectors
  int32_t parts, part_bytes;
};

// Replaces the columns of a half spectrum that mirror themselves by their Hermitian part. NumPy ignores the rest, and
// cuFFT's result is undefined if there is any.
struct MakeHermitian {
  static constexpr char kName[] = "ferry_make_hermitian";
  Address spectrum;
  int64_t lengths[3];
  int64_t count;  // Of rows
  int64_t part_bytes;
};

}  // namespace ferry::cuda::kernels

#endif  // FERRY_RUNTIME_CUDA_DRIVER_KERNELS_H_
