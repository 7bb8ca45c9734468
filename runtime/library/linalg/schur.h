// The Schur form of a general matrix, by the implicit QR algorithm: with one shift at a time for a complex matrix, and
// with Francis's conjugate pair for a real one.

#ifndef FERRY_RUNTIME_LIBRARY_LINALG_SCHUR_H_
#define FERRY_RUNTIME_LIBRARY_LINALG_SCHUR_H_

#include <algorithm>

#include "runtime/library/linalg/dense.h"

namespace ferry::library {
inline namespace FERRY_ISA {

using Number = Complex<double>;

template <typename S>
FERRY_INLINE Number ToNumber(S value) {
  return {RealPart(value), kIsComplex<S> ? PartOf(value, 1) : 0};
}

// The matrix is u t u^H throughout.
template <typename S>
struct SchurForm {
  // Makes `t` upper triangular, but for blocks of 2 by 2 that hold the complex eigenvalues of a real matrix. Those have
  // equal elements on their diagonals. `u` starts as zeros. Takes n + 2 columns of `memory`.
  bool Find(char* memory) const {
    ReduceToHessenberg(t, u, memory);
    const int64_t most_sweeps = 30 * std::max<int64_t>(t.rows, 10);
    for (int64_t last = t.rows - 1, sweeps = 0; last > 0;) {
      int64_t first = last;
      while (first > 0 && !IsNegligible(t(first, first - 1), t(first - 1, first - 1), t(first, first))) --first;
      if (first > 0) t.Set(first, first - 1, S{});
      if (last - first >= kOrder - 1) {
        if (++sweeps > most_sweeps) return false;
        Sweep(first, last, sweeps % 10 == 0 ? ExceptionalShift(last) : WilkinsonShift(last));
        continue;
      }
      if constexpr (!kIsComplex<S>) {
        if (first < last) StandardizeBlock(first);
      }
      last = first - 1;
      sweeps = 0;
    }
    return true;
  }

  // Of a block, the one with the positive imaginary part comes first.
  Number Eigenvalue(int64_t i) const {
    if constexpr (!kIsComplex<S>) {
      const auto imaginary = [&](int64_t k) { return __builtin_sqrt(-t(k, k + 1) * t(k + 1, k)); };
      if (i + 1 < t.rows && t(i + 1, i) != 0) return {t(i, i), imaginary(i)};
      if (i > 0 && t(i, i - 1) != 0) return {t(i, i), -imaginary(i - 1)};
    }
    return ToNumber(t(i, i));
  }

  // Applies the reflector that takes `x` to its first axis, at rows and columns from `k` on. In those rows, the columns
  // before `k` are left alone. Returns what becomes of the first element of `x`.
  template <int kCount>
  double Reflect(int64_t k, const S* x) const {
    double storage[Array<S>::kParts * kCount];
    char* memory = reinterpret_cast<char*>(storage);
    const Array<S> v = Array<S>::Carve(memory, kCount);
    for (int i = 0; i < kCount; ++i) v.Set(i, x[i]);
    const auto [tau, beta] = Reflector<S>::For(v, kCount);

    // Multiplies a row by I - tau v v^H. For a column, which takes the adjoint, all is conjugated.
    S plain[kCount], scaled[kCount];
    for (int i = 0; i < kCount; ++i) plain[i] = v.Get(i), scaled[i] = tau * Conj(v.Get(i));
    const auto reflect = [&](auto get, auto set) {
      auto sum = get(0);
      for (int i = 1; i < kCount; ++i) sum = sum + get(i) * plain[i];
      for (int i = 0; i < kCount; ++i) set(i, MulSub(get(i), sum, scaled[i]));
    };
    for (int64_t j = k; j < t.columns; ++j) {
      const Array<S> column = t.Column(j) + k;
      reflect([=](int i) { return Conj(column.Get(i)); }, [=](int i, S value) { column.Set(i, Conj(value)); });
    }
    const auto reflect_rows = [&](Matrix<S> a, int64_t bottom) {
      for (int64_t row = 0; row < bottom; row += a.kWidth) {
        reflect([=](int i) { return Load(a.Column(k + i) + row); },
                [=](int i, VectorOf<S> value) { Store(a.Column(k + i) + row, value); });
      }
    };
    reflect_rows(t, std::min(k + kCount + 1, t.rows));
    reflect_rows(u, u.columns);
    return beta;
  }

  Matrix<S> t, u;

 private:
  static constexpr int kOrder = kIsComplex<S> ? 2 : 3;  // Of the reflectors that chase the bulge

  // The eigenvalue of the last 2 by 2 block that is nearer to its last element.
  Number WilkinsonShift(int64_t last) const {
    const Number corner = ToNumber(t(last, last)), half_gap = (ToNumber(t(last - 1, last - 1)) - corner) * 0.5;
    const Number product = ToNumber(t(last - 1, last) * t(last, last - 1)), square = half_gap * half_gap + product;
    const double major = __builtin_sqrt((Hypot(square.re, square.im) + Magnitude(square.re)) / 2);
    const double minor = major == 0 ? 0 : square.im / (2 * major);
    const Number root = square.re >= 0 ? Number{major, minor} : Number{minor, major};
    const Number sum = RealPart(Conj(half_gap) * root) >= 0 ? half_gap + root : half_gap - root;
    return Magnitude(sum) < kTiny * kTiny ? corner : corner - product / sum;
  }

  // Breaks a symmetry that keeps the usual shift from converging.
  Number ExceptionalShift(int64_t last) const {
    const double size = Magnitude(t(last, last - 1)) + (last > 1 ? Magnitude(t(last - 1, last - 2)) : 0);
    return ToNumber(t(last, last)) + Number{0.75, 0.66} * size;
  }

  void Sweep(int64_t first, int64_t last, Number shift) const {
    const Number gap = ToNumber(t(first, first)) - shift;
    S x[kOrder];
    if constexpr (kIsComplex<S>) {
      x[0] = gap;
      x[1] = t(first + 1, first);
    } else {
      const double below = t(first + 1, first);
      x[0] = Square(gap) + t(first, first + 1) * below;
      x[1] = (gap.re + (t(first + 1, first + 1) - shift.re)) * below;
      x[2] = t(first + 2, first + 1) * below;
    }
    Reflect<kOrder>(first, x);
    for (int64_t k = first + 1; k < last; ++k) {
      const int count = std::min<int64_t>(kOrder, last - k + 1);
      for (int i = 0; i < count; ++i) {
        x[i] = t(k + i, k - 1);
        t.Set(k + i, k - 1, S{});
      }
      t.Set(k, k - 1, FromReal<S>(count == kOrder ? Reflect<kOrder>(k, x) : Reflect<2>(k, x)));
    }
  }

  // Makes a real block triangular if its eigenvalues are real, and otherwise makes its diagonal equal.
  void StandardizeBlock(int64_t k) const {
    const auto half_gap = [&] { return (t(k, k) - t(k + 1, k + 1)) / 2; };
    const auto discriminant = [&] { return half_gap() * half_gap() + t(k, k + 1) * t(k + 1, k); };
    if (discriminant() < 0) {
      const double half_sum = (t(k, k + 1) + t(k + 1, k)) / 2;
      const double axis[] = {half_sum + __builtin_copysign(Hypot(half_sum, half_gap()), half_sum), -half_gap()};
      Reflect<2>(k, axis);
      t.Set(k, k, t(k + 1, k + 1) + half_gap());
      t.Set(k + 1, k + 1, t(k, k));
      if (discriminant() < 0) return;
    }
    const double vector[] = {half_gap() + __builtin_copysign(__builtin_sqrt(discriminant()), half_gap()), t(k + 1, k)};
    Reflect<2>(k, vector);
    t.Set(k + 1, k, 0);
  }
};

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_LINALG_SCHUR_H_
