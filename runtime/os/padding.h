// An array whose sizes are known only at run time. The caller holds it densely, and compiled code in the leading corner
// of an array that has the bounds' shape.

#ifndef FERRY_RUNTIME_OS_PADDING_H_
#define FERRY_RUNTIME_OS_PADDING_H_

#include <cstdint>
#include <cstring>
#include <span>

namespace ferry {

struct PaddedDim {
  int64_t ExtentFor(const int64_t* sizes) const { return size < 0 ? bound : sizes[size]; }

  int64_t bound;
  int64_t size;  // Its place among the program's sizes, or -1 if it always has its bound
};

enum class Padding { kAdd, kRemove };

// To remove padding, `to` may be `from`.
inline void CopyCorner(Padding padding, std::span<const PaddedDim> dims, const int64_t* sizes, int64_t element_bytes,
                       const char* from, char* to) {
  int64_t dense_row = element_bytes, padded_row = element_bytes;
  for (const PaddedDim& dim : dims.subspan(1)) {
    dense_row *= dim.ExtentFor(sizes);
    padded_row *= dim.bound;
  }
  const int64_t rows = dims[0].ExtentFor(sizes);
  if (rows == 0 || dense_row == 0) return;
  if (dense_row == padded_row) {
    std::memmove(to, from, rows * dense_row);
    return;
  }
  const bool adds = padding == Padding::kAdd;
  for (int64_t row = 0; row < rows; ++row) {
    CopyCorner(padding, dims.subspan(1), sizes, element_bytes, from + row * (adds ? dense_row : padded_row),
               to + row * (adds ? padded_row : dense_row));
  }
}

}  // namespace ferry

#endif  // FERRY_RUNTIME_OS_PADDING_H_
