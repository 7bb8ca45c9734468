// Applies a Householder reflector to columns that zeros pad to whole vectors.

#ifndef FERRY_RUNTIME_LIBRARY_REFLECT_H_
#define FERRY_RUNTIME_LIBRARY_REFLECT_H_

#include "runtime/library/numbers.h"

namespace ferry::library {
inline namespace FERRY_ISA {

// Columns that share each load of a reflector.
inline constexpr int kReflectedTogether = 4;

// I - tau v v^H, where v is zero above row `top` and from row `bottom` on.
template <typename S>
struct Reflection {
  // Multiplies `count` columns that lie `stride` apart.
  void ApplyTo(Array<S> columns, int64_t stride, int64_t count) const {
    if (Magnitude(tau) == 0) return;
    int64_t done = 0;
    for (; done + kReflectedTogether <= count; done += kReflectedTogether)
      ApplyTo<kReflectedTogether>(columns + done * stride, stride);
    for (; done < count; ++done) ApplyTo<1>(columns + done * stride, stride);
  }

  template <int kCount>
  FERRY_INLINE void ApplyTo(Array<S> columns, int64_t stride) const {
    constexpr int64_t kWidth = kLanes<RealOf<S>>;
    const Array<S> reflector = v;
    const int64_t first = top / kWidth * kWidth, end = bottom;
    VectorOf<S> minus_dots[kCount] = {};
    for (int64_t i = first; i < end; i += kWidth) {
      const VectorOf<S> part = Conj(Load(reflector + i));
#pragma unroll
      for (int c = 0; c < kCount; ++c) minus_dots[c] = MulSub(minus_dots[c], Load(columns + (c * stride + i)), part);
    }
    S factors[kCount];
#pragma unroll
    for (int c = 0; c < kCount; ++c) factors[c] = MulSub(S{}, SumOfLanes<S>(minus_dots[c]), tau);
    for (int64_t i = first; i < end; i += kWidth) {
      const VectorOf<S> part = Load(reflector + i);
#pragma unroll
      for (int c = 0; c < kCount; ++c) {
        const Array<S> at = columns + (c * stride + i);
        Store(at, MulSub(Load(at), part, factors[c]));
      }
    }
  }

  Array<S> v;
  S tau;
  int64_t top, bottom;
};

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_REFLECT_H_
