// Moves lines of an array into and out of the lanes of vectors, so that scalar algorithms run on many lines at once.

#ifndef FERRY_RUNTIME_LIBRARY_COMMON_LINES_H_
#define FERRY_RUNTIME_LIBRARY_COMMON_LINES_H_

#include <algorithm>

#include "runtime/library/common/simd.h"

namespace ferry::library {
inline namespace FERRY_ISA {

// Element j of line l is at `l * stride + j * step`.
struct Lines {
  int64_t count;  // from 1 to the number of lanes
  int64_t length, stride, step;
};

// Calls `put(j, vector)` with element j of all lines. Spare lanes hold zeros or repeat a line.
template <typename T, typename Put>
[[gnu::noinline]] void ReadLines(const T* from, Lines lines, Put put) {
  constexpr int kCount = kLanes<T>;
  if (lines.stride == 1) {
    for (int64_t j = 0; j < lines.length; ++j) put(j, Load(from + j * lines.step, lines.count));
  } else if (lines.step == 1) {
    for (int64_t j = 0; j < lines.length; j += kCount) {
      const int64_t rest = lines.length - j;
      Vec<T> square[kCount];
      const T* line = from + j;
#pragma unroll
      for (int l = 0; l < kCount; ++l) {
        square[l] = Load(line, rest);
        line += l + 1 < lines.count ? lines.stride : 0;
      }
      Transpose(square);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (i < rest) put(j + i, square[i]);
      }
    }
  } else {
    for (int64_t j = 0; j < lines.length; ++j) {
      Vec<T> value;
#pragma unroll
      for (int l = 0; l < kCount; ++l)
        value[l] = from[std::min<int64_t>(l, lines.count - 1) * lines.stride + j * lines.step];
      put(j, value);
    }
  }
}

// Sets element j of all lines from `from[j * from_step] * scale`.
template <typename T>
[[gnu::noinline]] void WriteLines(T* to, Lines lines, const Vec<T>* from, int64_t from_step, T scale = 1) {
  constexpr int kCount = kLanes<T>;
  if (lines.stride == 1) {
    for (int64_t j = 0; j < lines.length; ++j) Store(to + j * lines.step, from[j * from_step] * scale, lines.count);
  } else if (lines.step == 1) {
    for (int64_t j = 0; j < lines.length; j += kCount) {
      const int64_t rest = lines.length - j;
      Vec<T> square[kCount];
      const Vec<T>* element = from + j * from_step;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        square[i] = *element * scale;
        element += i + 1 < rest ? from_step : 0;
      }
      Transpose(square);
#pragma unroll
      for (int l = 0; l < kCount; ++l) {
        if (l < lines.count) Store(to + l * lines.stride + j, square[l], rest);
      }
    }
  } else {
    for (int64_t j = 0; j < lines.length; ++j) {
      const T* lanes = reinterpret_cast<const T*>(from + j * from_step);
      for (int64_t l = 0; l < lines.count; ++l) to[l * lines.stride + j * lines.step] = lanes[l] * scale;
    }
  }
}

// The mirror of WriteLines.
template <typename T>
void ReadLines(const T* from, Lines lines, Vec<T>* to, int64_t to_step, T scale = 1) {
  ReadLines(from, lines, [=](int64_t j, Vec<T> value) { to[j * to_step] = value * scale; });
}

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_COMMON_LINES_H_
