// What the stand-ins for cuDNN's convolutions and graphs share.

#ifndef FERRY_TESTS_CUDA_STAND_INS_CUDNN_H_
#define FERRY_TESTS_CUDA_STAND_INS_CUDNN_H_

#include <cudnn.h>

#include <vector>

#include "tests/cuda/stand_ins/library.h"

struct cudnnContext {
  CUstream stream = nullptr;
};

namespace ferry::cuda::sim {

// An f64 holds the integers and truth values too.
inline Type TypeOf(cudnnDataType_t type) {
  return type == CUDNN_DATA_HALF ? kF16 : type == CUDNN_DATA_BFLOAT16 ? kBf16 : type == CUDNN_DATA_FLOAT ? kF32 : kF64;
}

// Steps an index through `dims`, from dimension `first` on. False after the last.
template <typename Integer>
bool Advance(std::vector<Integer>& index, const std::vector<Integer>& dims, int first) {
  for (int d = static_cast<int>(dims.size()) - 1; d >= first; --d) {
    if (++index[d] < dims[d]) return true;
    index[d] = 0;
  }
  return false;
}

}  // namespace ferry::cuda::sim

#endif  // FERRY_TESTS_CUDA_STAND_INS_CUDNN_H_
