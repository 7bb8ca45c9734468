// The arrays of a proto::cuda::Linalg, and the CPU's routine for it.

#ifndef FERRY_RUNTIME_CUDA_DRIVER_HOST_LINALG_H_
#define FERRY_RUNTIME_CUDA_DRIVER_HOST_LINALG_H_

#include <cstdint>
#include <vector>

#include "proto/cuda.pb.h"

namespace ferry::cuda {

// The command without its slices.
struct LinalgSpec {
  proto::cuda::Linalg::Routine routine;
  int part_bytes;
  bool complex;
  int64_t batch, rows, columns, reflectors = 0;
  bool lower = false, transpose = false, unit_diagonal = false;
};

// One array of each item of the batch. It takes a slice for each part.
struct LinalgArray {
  int64_t rows, columns;
  int parts, part_bytes;
  bool is_integer;
};

struct LinalgArrays {
  explicit LinalgArrays(const LinalgSpec& linalg);

  std::vector<LinalgArray> operands, results;
};

// `buffers` is host memory for each part of each operand and result.
void RunOnHost(const LinalgSpec& linalg, std::vector<void*> buffers);

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_DRIVER_HOST_LINALG_H_
