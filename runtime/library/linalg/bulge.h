// The small reflectors that chase a bulge down a Hessenberg matrix. Away from the diagonal, a chain of them is applied
// in one pass, with the elements in registers.

#ifndef FERRY_RUNTIME_LIBRARY_LINALG_BULGE_H_
#define FERRY_RUNTIME_LIBRARY_LINALG_BULGE_H_

#include "runtime/library/common/lines.h"
#include "runtime/library/linalg/dense.h"

namespace ferry::library {
inline namespace FERRY_ISA {

// I - tau v v^H, of order kOrder.
template <typename S, int kOrder>
struct SmallReflector {
  // The one that takes `x` to its first axis.
  FERRY_INLINE static SmallReflector For(const S* x) {
    double storage[Array<S>::kParts * kOrder];
    char* memory = reinterpret_cast<char*>(storage);
    const Array<S> v = Array<S>::Carve(memory, kOrder);
    for (int i = 0; i < kOrder; ++i) v.Set(i, x[i]);
    const auto [tau, beta] = Reflector<S>::For(v, kOrder);
    SmallReflector made = {.beta = beta};
    for (int i = 0; i < kOrder; ++i) made.plain[i] = v.Get(i), made.scaled[i] = tau * Conj(v.Get(i));
    return made;
  }

  // Multiplies a row. For a column, which takes the adjoint, all is conjugated.
  template <typename Element>
  FERRY_INLINE void Apply(Element (&row)[kOrder]) const {
    Element sum = row[0];
    for (int i = 1; i < kOrder; ++i) sum = MulSub(sum, row[i], S{} - plain[i]);
    for (int i = 0; i < kOrder; ++i) row[i] = MulSub(row[i], sum, scaled[i]);
  }

  S plain[kOrder], scaled[kOrder];
  double beta;  // what becomes of the first element of x
};

// Reflector i works on the rows or columns from `first + i` on.
template <typename S, int kOrder>
struct BulgeChain {
  // A longer chain leaves more to the scalar code near the diagonal, and a shorter one transposes more.
  static constexpr int64_t kMaxSpan = 32, kMaxLength = kMaxSpan + 1 - kOrder;

  int64_t span() const { return length + kOrder - 1; }

  // From the right, in rows [top, bottom).
  void ApplyToRows(const Matrix<S>& a, int64_t top, int64_t bottom) const {
    int64_t row = top / kWidth * kWidth;
    for (; row + kTileRows <= bottom; row += kTileRows) Apply<kTileVectors>(a.Column(first) + row, a.stride);
    for (; row < bottom; row += kWidth) Apply<1>(a.Column(first) + row, a.stride);
  }

  // From the left, in columns [begin, end), which are the rows of a small adjoint meanwhile.
  void ApplyToColumns(const Matrix<S>& a, int64_t begin, int64_t end) const {
    constexpr int kParts = Array<S>::kParts;
    constexpr int64_t kVectors = kMaxSpan * kTileVectors;
    Vec<double> adjoint[kParts][kVectors] = {};
    char* memory = reinterpret_cast<char*>(adjoint);
    const Array<S> tile = Array<S>::Carve(memory, kVectors * kWidth);
    for (; begin < end; begin += kTileRows) {
      // The columns lie too far apart for the processor to foresee them.
      for (int64_t column = begin + kTileRows; column < std::min(begin + 2 * kTileRows, end); ++column) {
        for (const double* plane : a.Column(column).planes) {
          for (int64_t row = 0; row <= kMaxSpan; row += kMaxVectorBytes / 8) __builtin_prefetch(plane + first + row);
        }
      }
      const auto for_vectors = [&](auto move) {
        for (int64_t v = 0, column = begin; v < kTileVectors && column < end; ++v, column += kWidth) {
          const Lines lines = {std::min(kWidth, end - column), span(), a.stride, 1};
          for (int p = 0; p < kParts; ++p) move(a.Column(column).planes[p] + first, lines, adjoint[p] + v, 1 - 2.0 * p);
        }
      };
      for_vectors(
          [](double* at, Lines lines, Vec<double>* to, double sign) { ReadLines(at, lines, to, kTileVectors, sign); });
      Apply<kTileVectors>(tile, kTileRows);
      for_vectors([](double* at, Lines lines, Vec<double>* from, double sign) {
        WriteLines(at, lines, from, kTileVectors, sign);
      });
    }
  }

  int64_t first, length;
  SmallReflector<S, kOrder> reflectors[kMaxLength];

 private:
  static constexpr int64_t kWidth = kLanes<double>;
  static constexpr int kTileVectors = kIsComplex<S> ? 2 : 4;  // that hide the latency of a reflection
  static constexpr int64_t kTileRows = kTileVectors * kWidth;

  template <int kVectors>
  [[gnu::noinline]] void Apply(Array<S> columns, int64_t stride) const {
    VectorOf<S> rows[kVectors][kOrder];
    const auto at = [=](int v, int64_t column) { return columns + (column * stride + v * kWidth); };
    for (int v = 0; v < kVectors; ++v) {
      for (int i = 1; i < kOrder; ++i) rows[v][i] = Load(at(v, i - 1));
    }
    const int64_t count = length;
    for (int64_t k = 0; k < count; ++k) {
      const SmallReflector<S, kOrder> reflector = reflectors[k];
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        for (int i = 0; i + 1 < kOrder; ++i) rows[v][i] = rows[v][i + 1];
        rows[v][kOrder - 1] = Load(at(v, k + kOrder - 1));
        if (v % 2 == 0) __builtin_prefetch(at(v + kVectors, k).planes[0]);
        reflector.Apply(rows[v]);
        Store(at(v, k), rows[v][0]);
      }
    }
    for (int v = 0; v < kVectors; ++v) {
      for (int i = 1; i < kOrder; ++i) Store(at(v, count + i - 1), rows[v][i]);
    }
  }
};

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_LINALG_BULGE_H_
