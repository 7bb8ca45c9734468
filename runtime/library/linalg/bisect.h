// The singular values of a bidiagonal matrix by bisection, one in each lane. That is more arithmetic than QR steps are,
// but none of it waits for the rest, and small values are as accurate as large ones.

#ifndef FERRY_RUNTIME_LIBRARY_LINALG_BISECT_H_
#define FERRY_RUNTIME_LIBRARY_LINALG_BISECT_H_

#include <array>

#include "runtime/library/linalg/dense.h"

namespace ferry::library {
inline namespace FERRY_ISA {

inline constexpr int kBisectedVectors = 4;  // fewer wait for their divisions
using Shifts = std::array<Vec<double>, kBisectedVectors>;

// How many squared singular values are at most each shift: the pivots of b^T b - shift that are not positive, by the
// stationary qd recurrence. `d` and `e` hold squares, and `d` no zero.
inline Shifts CountUpTo(const Shifts& shifts, const double* d, const double* e, int64_t n) {
  Shifts counts = {}, rests;
  for (int k = 0; k < kBisectedVectors; ++k) rests[k] = -shifts[k];
  for (int64_t i = 0; i < n; ++i) {
    const Vec<double> just_below_zero = -DBL_EPSILON * d[i];
#pragma unroll
    for (int k = 0; k < kBisectedVectors; ++k) {
      const Vec<double> pivot = d[i] + rests[k];
      counts[k] = pivot <= 0 ? counts[k] + 1 : counts[k];
      rests[k] = rests[k] / (pivot == 0 ? just_below_zero : pivot) * e[i] - shifts[k];
    }
  }
  return counts;
}

// Writes them to `values`, largest first. Spoils the diagonal `d` and the `n` elements of `e` above it.
inline void BisectSingularValues(double* d, double* e, int64_t n, double* values, Team team) {
  constexpr int64_t kWidth = kLanes<double>;
  constexpr double kLeast = 4 * kTiny * kTiny;
  for (int64_t i = 0; i < n; ++i) d[i] = std::max(Square(d[i]), kTiny * kTiny), e[i] = Square(e[i]);
  team.ForPieces(n, kBisectedVectors * kWidth, [=](int64_t begin, int64_t end) {
    // Positive numbers are in the order of their bits. These become the largest that are below each square.
    std::array<Vec<int64_t>, kBisectedVectors> below = {};
    for (int64_t bit = int64_t{1} << 62; bit > 0; bit /= 2) {
      Shifts shifts;
      for (int k = 0; k < kBisectedVectors; ++k) shifts[k] = __builtin_bit_cast(Vec<double>, below[k] | bit);
      const Shifts counts = CountUpTo(shifts, d, e, n);
      for (int k = 0; k < kBisectedVectors; ++k) {
        const Vec<double> ranks = static_cast<double>(n - begin - k * kWidth) - Iota<double>();
        below[k] = ((counts[k] < ranks) | (shifts[k] < kLeast)) ? below[k] | bit : below[k];
      }
    }
    for (int64_t j = 0; j < end - begin; ++j) {
      const double square = __builtin_bit_cast(double, below[j / kWidth][j % kWidth] + 1);
      values[begin + j] = square > kLeast ? __builtin_sqrt(square) : 0;
    }
  });
}

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_LINALG_BISECT_H_
