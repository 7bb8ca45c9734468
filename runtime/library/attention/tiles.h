// Arithmetic on tiles. A line of a tile has one element for each query of a strip, so a softmax never crosses lanes.

#ifndef FERRY_RUNTIME_LIBRARY_ATTENTION_TILES_H_
#define FERRY_RUNTIME_LIBRARY_ATTENTION_TILES_H_

#include <algorithm>
#include <numbers>

#include "runtime/library/common/simd.h"

namespace ferry::library {
inline namespace FERRY_ISA {

using Floats = Vec<float>;
using Ints = Vec<int32_t, kLanes<float>>;
inline constexpr int64_t kStep = kLanes<float>, kLine = kAttentionTile;

// Element (i, j) is `data[i * row_stride + j * step_stride]`. Rows are read and written in fours, so they need padding.
struct LeftFactor {
  const float* data;
  int64_t rows, row_stride, steps, step_stride;
};

// Rows of `columns` elements, padded to whole vectors.
struct Product {
  const float* right;
  float* result;
  int64_t columns, stride;
  float factor;  // of the sums, which replace the result; or zero, and they are added to it
};

inline constexpr int kTileRows = 4, kTileVectors = kRegisters >= 32 ? 4 : 3;

template <int kVectors>
FERRY_INLINE void MultiplyPanel(const LeftFactor left, const Product product, int64_t column) {
  for (int64_t row = 0; row < left.rows; row += kTileRows) {
    Floats sums[kTileRows][kVectors] = {};
    const float *a = left.data + row * left.row_stride, *b = product.right + column;
#pragma unroll 2
    for (int64_t step = 0; step < left.steps; ++step, a += left.step_stride, b += product.stride) {
#pragma unroll
      for (int i = 0; i < kTileRows; ++i) {
#pragma unroll
        for (int v = 0; v < kVectors; ++v) sums[i][v] += a[i * left.row_stride] * Load(b + v * kStep);
      }
    }
#pragma unroll
    for (int i = 0; i < kTileRows; ++i) {
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        float* to = product.result + (row + i) * product.stride + column + v * kStep;
        Store(to, product.factor != 0 ? sums[i][v] * product.factor : Load(to) + sums[i][v]);
      }
    }
  }
}

[[gnu::noinline]] inline void Multiply(const LeftFactor& left, const Product& product) {
  for (int64_t column = 0; column < product.columns; column += kTileVectors * kStep) {
    const int64_t vectors = CeilDiv(product.columns - column, kStep);
    if (vectors == 1) return MultiplyPanel<1>(left, product, column);
    if (vectors == 2) return MultiplyPanel<2>(left, product, column);
    if (vectors < kTileVectors) return MultiplyPanel<3>(left, product, column);
    MultiplyPanel<kTileVectors>(left, product, column);
  }
}

// Rows of an operand or a result.
template <typename T>
struct Rows {
  T* data;
  int64_t count, stride, length;
};

// Into rows of `padded` elements, which zeros fill.
[[gnu::noinline]] inline void Copy(const Rows<const float> from, float* to, int64_t padded) {
  for (int64_t row = 0; row < from.count; ++row) {
    for (int64_t i = 0; i < padded; i += kStep)
      Store(to + row * padded + i, Load(from.data + row * from.stride + i, from.length - i));
  }
}

// Row i becomes element i of each line. Zeros fill the last vector of both.
[[gnu::noinline]] inline void ToLines(const Rows<const float> from, float* lines) {
  for (int64_t row = 0; row < from.count; row += kStep) {
    for (int64_t line = 0; line < from.length; line += kStep) {
      Floats square[kStep];
#pragma unroll
      for (int i = 0; i < kStep; ++i)
        square[i] = row + i < from.count ? Load(from.data + (row + i) * from.stride + line, from.length - line) : 0;
      Transpose(square);
#pragma unroll
      for (int i = 0; i < kStep; ++i) Store(lines + (line + i) * kLine + row, square[i]);
    }
  }
}

// The converse, with row i divided by `divisors[i]`.
[[gnu::noinline]] inline void FromLines(const float* lines, const float* divisors, const Rows<float> to) {
  for (int64_t row = 0; row < to.count; row += kStep) {
    for (int64_t line = 0; line < to.length; line += kStep) {
      Floats square[kStep];
#pragma unroll
      for (int i = 0; i < kStep; ++i) square[i] = Load(lines + (line + i) * kLine + row) / Load(divisors + row);
      Transpose(square);
      for (int64_t i = 0; i < kStep && row + i < to.count; ++i)
        Store(to.data + (row + i) * to.stride + line, square[i], to.length - line);
    }
  }
}

FERRY_INLINE void Fill(float* to, int64_t count, float value) {
  for (int64_t i = 0; i < count; i += kStep) Store(to + i, Floats(value));
}

FERRY_INLINE float PowerOfTwo(int exponent) { return __builtin_bit_cast(float, (exponent + 127) << 23); }

// Below this, an exponential rounds to zero.
inline constexpr float kUnderflow = -103.972084F;

// exp(x) * 2^gain for x <= 0. From kNormalGain on it is never subnormal, which would make Intel's products some 40
// times slower.
class Weigher {
 public:
  static constexpr int kNormalGain = 25;

  explicit Weigher(int gain) : gain_(gain < kNormalGain ? kNormalGain : gain), loss_(PowerOfTwo(gain - gain_)) {}

  [[gnu::always_inline]] Floats operator()(Floats x) const {
    constexpr float kRounder = 0x1.8p23F, kLn2High = 0.693359375F, kLn2Low = -2.12194440e-4F;
    const Floats rounded = x * std::numbers::log2e_v<float> + kRounder, n = rounded - kRounder;
    const Floats r = (x - n * kLn2High) - n * kLn2Low;
    Floats series = loss_ * (1.0F / 5040);
    for (const float divisor : {720.0F, 120.0F, 24.0F, 6.0F, 2.0F, 1.0F, 1.0F})
      series = series * r + loss_ * (1 / divisor);
    using Words = Vec<uint32_t, kStep>;
    const Words power = (__builtin_bit_cast(Words, rounded) + static_cast<uint32_t>(gain_ + 127)) << 23;
    return (x < kUnderflow ? 0 : series) * (x < kUnderflow ? 0 : __builtin_bit_cast(Floats, power));
  }

 private:
  int gain_;
  float loss_;
};

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_ATTENTION_TILES_H_
