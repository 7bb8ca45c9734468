// Forward substitution on a strip: a packed matrix, a few vectors wide. The core of blocked solves and factorizations.

#ifndef FERRY_RUNTIME_LIBRARY_LINALG_STRIP_H_
#define FERRY_RUNTIME_LIBRARY_LINALG_STRIP_H_

#include <algorithm>

#include "runtime/library/common/numbers.h"
#include "runtime/library/common/routines.h"

namespace ferry::library {
inline namespace FERRY_ISA {

// The lower triangle of a system. Strides may be negative.
template <typename S, bool kConjugate = false>
struct Triangle {
  Array<S> data;
  int64_t row_stride, column_stride;
  bool unit_diagonal;

  FERRY_INLINE S operator()(int64_t row, int64_t column) const {
    const S value = data.Get(row * row_stride + column * column_stride);
    return kConjugate ? Conj(value) : value;
  }
};

template <typename S>
struct Strip {
  // The tile of accumulators.
  static constexpr int kTileRows = kRegisters == 32 ? (kIsComplex<S> ? 4 : 8) : (kIsComplex<S> ? 2 : 6);
  static constexpr int kTileVectors = kRegisters == 32 ? 3 : 2;

  static constexpr int kVectors = kStripBytes / kVectorBytes;
  static constexpr int64_t kLanesPerVector = kLanes<RealOf<S>>, kWidth = kVectors * kLanesPerVector;

  Array<S> data;  // rows of kWidth elements
  int vectors;    // how many of each row are in use

  FERRY_INLINE Array<S> At(int64_t row, int vector = 0) const {
    return data + (row * kWidth + vector * kLanesPerVector);
  }

  // From each of up to kTileRows rows i in [row, end), subtracts a(i, k) times row k for k in [k_begin, k_end). With
  // `solve`, k_end is `row`, and the rows are then solved with the triangle of `a` that they span.
  template <typename Coefficients>
  void UpdateRows(const Coefficients& a, int64_t row, int64_t end, int64_t k_begin, int64_t k_end, bool solve) const {
    for (int v = 0; v < vectors; v += kTileVectors) {
      Strip{At(0, v), vectors - v}.template UpdateTile<kTileVectors>(a, row, end, k_begin, k_end, solve);
    }
  }

  // Solves rows [begin, end), given that those before them are solved, and that those before `k` are subtracted
  // already. Their part of `a` should fit the cache.
  template <typename Coefficients>
  void SolveRows(const Coefficients& a, int64_t begin, int64_t end, int64_t k = 0) const {
    constexpr int64_t kDepth = 256;
    for (; k + kDepth < begin; k += kDepth) {
      for (int64_t row = begin; row < end; row += kTileRows) UpdateRows(a, row, end, k, k + kDepth, false);
    }
    for (int64_t row = begin; row < end; row += kTileRows) UpdateRows(a, row, end, k, row, true);
  }

 private:
  // UpdateRows for the first kCount vectors.
  template <int kCount, typename Coefficients>
  [[gnu::noinline]] void UpdateTile(const Coefficients& coefficients, int64_t row, int64_t end, int64_t k_begin,
                                    int64_t k_end, bool solve) const {
    if constexpr (kCount > 1) {
      if (vectors < kCount) return UpdateTile<kCount - 1>(coefficients, row, end, k_begin, k_end, solve);
    }
    const Coefficients a = coefficients;
    const Strip strip = *this;
    int64_t rows[kTileRows];  // the last one repeats in a short tile
    VectorOf<S> tile[kTileRows][kCount];
#pragma unroll
    for (int r = 0; r < kTileRows; ++r) {
      rows[r] = std::min(row + r, end - 1);
#pragma unroll
      for (int v = 0; v < kCount; ++v) tile[r][v] = Load(strip.At(rows[r], v));
    }
    for (int64_t k = k_begin; k < k_end; ++k) {
      VectorOf<S> solved[kCount];
#pragma unroll
      for (int v = 0; v < kCount; ++v) solved[v] = Load(strip.At(k, v));
#pragma unroll
      for (int r = 0; r < kTileRows; ++r) {
        const S factor = a(rows[r], k);
#pragma unroll
        for (int v = 0; v < kCount; ++v) tile[r][v] = MulSub(tile[r][v], solved[v], factor);
      }
    }
#pragma unroll
    for (int r = 0; r < kTileRows; ++r) {
      if (row + r >= end) break;
      if (solve) {
#pragma unroll
        for (int k = 0; k < r; ++k) {
          const S factor = a(row + r, row + k);
#pragma unroll
          for (int v = 0; v < kCount; ++v) tile[r][v] = MulSub(tile[r][v], tile[k][v], factor);
        }
        if (!a.unit_diagonal) {
          const S diagonal = a(row + r, row + r);
#pragma unroll
          for (int v = 0; v < kCount; ++v) tile[r][v] = tile[r][v] / diagonal;
        }
      }
#pragma unroll
      for (int v = 0; v < kCount; ++v) Store(strip.At(row + r, v), tile[r][v]);
    }
  }
};

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_LINALG_STRIP_H_
