// The reduction of a general matrix to Hessenberg form, in one pass over it for each column.

#ifndef FERRY_RUNTIME_LIBRARY_LINALG_HESSENBERG_H_
#define FERRY_RUNTIME_LIBRARY_LINALG_HESSENBERG_H_

#include "runtime/library/linalg/dense.h"

namespace ferry::library {
inline namespace FERRY_ISA {

// Multiplies a matrix by the reflector I - tau v v^H from the right, and by its adjoint from the left.
template <typename S>
struct TwoSidedReflection {
  // Does that in some columns, and adds them to `sum`, times their elements of `next`.
  template <int kCount>
  FERRY_INLINE void ApplyTo(const Matrix<S> a, int64_t k, Array<S> next, Array<S> sum) const {
    const TwoSidedReflection self = *this;  // which the stores cannot change
    S from_right[kCount], from_left[kCount], minus_next[kCount];
    for (int c = 0; c < kCount; ++c) from_right[c] = tau * Conj(v.Get(k + c)), minus_next[c] = S{} - next.Get(k + c);
    VectorOf<S> minus_dots[kCount] = {};
    for (int64_t i = top / a.kWidth * a.kWidth; i < a.rows; i += a.kWidth) {
      const VectorOf<S> x = Load(self.product + i), y = Conj(Load(self.v + i));
#pragma unroll
      for (int c = 0; c < kCount; ++c)
        minus_dots[c] = MulSub(minus_dots[c], MulSub(Load(a.Column(k + c) + i), x, from_right[c]), y);
    }
    for (int c = 0; c < kCount; ++c) from_left[c] = MulSub(S{}, SumOfLanes<S>(minus_dots[c]), Conj(tau));
    for (int64_t i = 0; i < a.rows; i += a.kWidth) {
      const VectorOf<S> x = Load(self.product + i), y = Load(self.v + i);
      VectorOf<S> total = Load(sum + i);
#pragma unroll
      for (int c = 0; c < kCount; ++c) {
        const VectorOf<S> part = MulSub(MulSub(Load(a.Column(k + c) + i), x, from_right[c]), y, from_left[c]);
        Store(a.Column(k + c) + i, part);
        total = MulSub(total, part, minus_next[c]);
      }
      Store(sum + i, total);
    }
  }

  Array<S> v, product;  // the latter is the matrix times v
  S tau;
  int64_t top;  // above which v is zero
};

// Replaces `a` by q^H a q, which is zero below its real subdiagonal. `q` starts as zeros. Each step's update waits for
// the next step's pass. Takes n + 2 columns of `memory`.
template <typename S>
void ReduceToHessenberg(const Matrix<S>& a, const Matrix<S>& q, Team team, char* memory) {
  const int64_t n = a.rows;
  const Matrix<S> reflectors = Matrix<S>::Carve(memory, n, n);
  const Array<S> taus = Matrix<S>::Carve(memory, n, 1).data;
  Array<S> product = reflectors.Column(n - 1);  // which holds no reflector
  TwoSidedReflection<S> pending = {reflectors.data, Matrix<S>::Carve(memory, n, 1).data, S{}, 0};
  for (int64_t j = 0; j < n; ++j) {
    const Array<S> v = reflectors.Column(j);
    a.Clear(product);
    pending.template ApplyTo<1>(a, j, product, product);  // adds nothing
    if (j + 1 == n) break;
    taus.Set(j, ReflectBelowSubdiagonal(a, j, v));
    SumOverColumns(team, reflectors, j + 1, product, [&](int64_t first, int64_t last, Array<S> sum) {
      InGroups(first, last, [&]<int kCount>(int64_t k) { pending.template ApplyTo<kCount>(a, k, v, sum); });
    });
    pending = {v, std::exchange(product, pending.product), taus.Get(j), j + 1};
  }
  q.IdentityBlock(0, n).ReflectBack(reflectors, taus, 1, team);
}

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_LINALG_HESSENBERG_H_
