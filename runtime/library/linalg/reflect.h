// Applies Householder reflectors to columns that zeros pad to whole vectors.

#ifndef FERRY_RUNTIME_LIBRARY_LINALG_REFLECT_H_
#define FERRY_RUNTIME_LIBRARY_LINALG_REFLECT_H_

#include "runtime/library/common/numbers.h"

namespace ferry::library {
inline namespace FERRY_ISA {

// Columns that share each load of a reflector, and those that are best given to ApplyInTurn at once.
inline constexpr int kReflectedTogether = 4, kReflectedPanel = 16;

// Calls `body<count>(first)` for groups of columns that cover [begin, end).
template <typename Body>
FERRY_INLINE void InGroups(int64_t begin, int64_t end, Body body) {
  for (; begin + kReflectedTogether <= end; begin += kReflectedTogether)
    body.template operator()<kReflectedTogether>(begin);
  for (; begin < end; ++begin) body.template operator()<1>(begin);
}

// I - tau v v^H, where v is zero above row `top` and from row `bottom` on.
template <typename S>
struct Reflection {
  static constexpr int64_t kWidth = kLanes<RealOf<S>>;

  int64_t first_row() const { return top / kWidth * kWidth; }

  // Multiplies `count` columns that lie `stride` apart.
  void ApplyTo(Array<S> columns, int64_t stride, int64_t count) const;

  Array<S> v;
  S tau;
  int64_t top, bottom;
};

// Reflections that start in the same vector, and are applied in one pass over the columns.
template <typename S, int kLength>
class ReflectionChain {
 public:
  template <typename At>
  FERRY_INLINE explicit ReflectionChain(At at) : first_(at(0).first_row()), end_(at(0).bottom) {
    for (int r = 0; r < kLength; ++r) v_[r] = at(r).v, taus_[r] = at(r).tau;
    VectorOf<S> minus_overlaps[kLength][kLength] = {};
    for (int64_t i = first_; i < end_; i += kWidth) {
      ForEach<kLength, kLength>([&](int r, int q) {
        if (q < r) minus_overlaps[r][q] = MulSub(minus_overlaps[r][q], Load(v_[q] + i), Conj(Load(v_[r] + i)));
      });
    }
    ForEach<kLength, kLength>([&](int r, int q) { minus_overlaps_[r][q] = SumOfLanes<S>(minus_overlaps[r][q]); });
  }

  FERRY_INLINE void ApplyTo(Array<S> columns, int64_t stride, int64_t count) const {
    InGroups(0, count, [&]<int kCount>(int64_t first) { ApplyTo<kCount>(columns + first * stride, stride); });
  }

 private:
  static constexpr int64_t kWidth = Reflection<S>::kWidth;

  template <int kOuter, int kInner, typename Body>
  FERRY_INLINE static void ForEach(Body body) {
#pragma unroll
    for (int i = 0; i < kOuter * kInner; ++i) [[clang::always_inline]]
      body(i / kInner, i % kInner);
  }

  template <int kCount>
  FERRY_INLINE void ApplyTo(Array<S> columns, int64_t stride) const {
    VectorOf<S> minus_dots[kCount][kLength] = {};
    for (int64_t i = first_; i < end_; i += kWidth) {
      ForEach<kCount, kLength>([&](int c, int r) {
        minus_dots[c][r] = MulSub(minus_dots[c][r], Load(columns + (c * stride + i)), Conj(Load(v_[r] + i)));
      });
    }
    // Each reflection sees the column as those before it will have left it.
    S factors[kCount][kLength];
    ForEach<kCount, kLength>([&](int c, int r) {
      S minus_dot = SumOfLanes<S>(minus_dots[c][r]);
      for (int q = 0; q < r; ++q) minus_dot = MulSub(minus_dot, minus_overlaps_[r][q], factors[c][q]);
      factors[c][r] = MulSub(S{}, minus_dot, taus_[r]);
    });
    for (int64_t i = first_; i < end_; i += kWidth) {
      VectorOf<S> parts[kCount];
      ForEach<kCount, kLength>([&](int c, int r) {
        parts[c] = MulSub(r == 0 ? Load(columns + (c * stride + i)) : parts[c], Load(v_[r] + i), factors[c][r]);
      });
      ForEach<kCount, 1>([&](int c, int) { Store(columns + (c * stride + i), parts[c]); });
    }
  }

  int64_t first_, end_;
  Array<S> v_[kLength];
  S taus_[kLength], minus_overlaps_[kLength][kLength];
};

template <typename S>
void Reflection<S>::ApplyTo(Array<S> columns, int64_t stride, int64_t count) const {
  if (Magnitude(tau) != 0) ReflectionChain<S, 1>([&](int) { return *this; }).ApplyTo(columns, stride, count);
}

// Applies the reflections `at(0)` to `at(length - 1)`, whose tops only rise or only fall.
template <typename S, typename At>
void ApplyInTurn(int64_t length, At at, Array<S> columns, int64_t stride, int64_t count) {
  constexpr int kChain = kRegisters == 32 && !kIsComplex<S> ? 4 : 2;
  for (int64_t done = 0; done < length;) {
    const auto next = [&](int r) -> Reflection<S> { return at(done + r); };
    bool chains = count > kReflectedTogether && done + kChain <= length;
    // A tau of zero must leave a column alone, even one with an infinity.
    for (int r = 0; r < kChain && chains; ++r)
      chains = next(r).first_row() == next(0).first_row() && Magnitude(next(r).tau) != 0;
    chains ? ReflectionChain<S, kChain>(next).ApplyTo(columns, stride, count) : next(0).ApplyTo(columns, stride, count);
    done += chains ? kChain : 1;
  }
}

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_LINALG_REFLECT_H_
