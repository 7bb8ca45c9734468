// Real and complex arithmetic under the same names, on scalars and vectors, and arrays of such numbers.

#ifndef FERRY_RUNTIME_LIBRARY_COMMON_NUMBERS_H_
#define FERRY_RUNTIME_LIBRARY_COMMON_NUMBERS_H_

#include <type_traits>

#include "runtime/library/common/simd.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRY_INSTANTIATE_FOR_NUMBERS(Routine)                                              \
  template void Routine<kIsa, float>(abi::Context*, void* const*, const int64_t*);          \
  template void Routine<kIsa, double>(abi::Context*, void* const*, const int64_t*);         \
  template void Routine<kIsa, Complex<float>>(abi::Context*, void* const*, const int64_t*); \
  template void Routine<kIsa, Complex<double>>(abi::Context*, void* const*, const int64_t*);

// NOLINTEND(bugprone-macro-parentheses)

namespace ferry::library {
inline namespace FERRY_ISA {

template <typename S>
inline constexpr bool kIsComplex = false;
template <typename T>
inline constexpr bool kIsComplex<Complex<T>> = true;

template <typename A>
FERRY_INLINE Complex<A> operator+(Complex<A> a, Complex<A> b) {
  return {a.re + b.re, a.im + b.im};
}

template <typename A>
FERRY_INLINE Complex<A> operator-(Complex<A> a, Complex<A> b) {
  return {a.re - b.re, a.im - b.im};
}

// A second operand may be a scalar where the first is a vector.
template <typename A, typename B>
FERRY_INLINE Complex<A> operator*(Complex<A> a, B b) {
  if constexpr (kIsComplex<B>) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  } else {
    return {a.re * b, a.im * b};
  }
}

// Scaled so that no square overflows.
template <typename A, typename T>
FERRY_INLINE Complex<A> operator/(Complex<A> a, Complex<T> b) {
  const T size = __builtin_elementwise_abs(b.re) + __builtin_elementwise_abs(b.im);
  const T re = b.re / size, im = b.im / size;
  const Complex<A> product = a * Complex<T>{re, -im};
  const T divisor = re * b.re + im * b.im;
  return {product.re / divisor, product.im / divisor};
}

// c - a * b, as one chain of fused operations.
template <typename A, typename B>
FERRY_INLINE A MulSub(A c, A a, B b) {
  if constexpr (kIsComplex<A>) {
    return {c.re - a.re * b.re + a.im * b.im, c.im - a.re * b.im - a.im * b.re};
  } else {
    return c - a * b;
  }
}

template <typename A>
FERRY_INLINE A Conj(A a) {
  if constexpr (kIsComplex<A>) a.im = -a.im;
  return a;
}

template <typename A>
FERRY_INLINE Complex<A> TimesMinusI(Complex<A> a) {
  return {a.im, -a.re};
}

template <typename A>
FERRY_INLINE auto RealPart(A a) {
  if constexpr (kIsComplex<A>) {
    return a.re;
  } else {
    return a;
  }
}

template <typename S>
using RealOf = decltype(RealPart(S()));

// The number of type S whose part p is `part(p)`.
template <typename S, typename Part>
FERRY_INLINE S FromParts(Part part) {
  if constexpr (kIsComplex<S>) {
    return {part(0), part(1)};
  } else {
    return part(0);
  }
}

template <typename S>
FERRY_INLINE S FromReal(RealOf<S> value) {
  return FromParts<S>([&](int part) { return part == 0 ? value : RealOf<S>(0); });
}

// |re| + |im|, by which LAPACK picks pivots.
template <typename S>
FERRY_INLINE RealOf<S> Magnitude(S value) {
  if constexpr (kIsComplex<S>) {
    return __builtin_elementwise_abs(value.re) + __builtin_elementwise_abs(value.im);
  } else {
    return __builtin_elementwise_abs(value);
  }
}

template <typename S>
FERRY_INLINE RealOf<S> PartOf(S value, int part) {
  if constexpr (kIsComplex<S>) {
    return part == 0 ? value.re : value.im;
  } else {
    return value;
  }
}

// A choice that is stored where `other` came from would become a masked store, which AVX2 should not have: see Store.
template <typename Mask, typename V>
FERRY_INLINE V Where(Mask mask, V chosen, V other) {
  return FromParts<V>([&](int p) {
    auto part = mask ? PartOf(chosen, p) : PartOf(other, p);
#ifdef __x86_64__
    if constexpr (kIsa == Isa::avx2) asm("" : "+x"(part));
#endif
    return part;
  });
}

// Points into an array of S, which has one plane for each part. S may itself be a vector, for Get and Set.
template <typename S>
struct Array {
  using T = RealOf<S>;
  static constexpr int kParts = kIsComplex<S> ? 2 : 1;

  T* planes[kParts];

  static Array Of(void* const* buffers) {
    Array array;
    for (int p = 0; p < kParts; ++p) array.planes[p] = static_cast<T*>(buffers[p]);
    return array;
  }

  // Takes planes of `size` elements from the front of `memory`.
  static Array Carve(char*& memory, int64_t size) {
    Array array;
    for (int p = 0; p < kParts; ++p, memory += size * sizeof(T)) array.planes[p] = reinterpret_cast<T*>(memory);
    return array;
  }

  FERRY_INLINE Array operator+(int64_t offset) const {
    Array array = *this;
    for (int p = 0; p < kParts; ++p) array.planes[p] += offset;
    return array;
  }

  FERRY_INLINE S Get(int64_t i) const {
    return FromParts<S>([&](int p) { return planes[p][i]; });
  }

  FERRY_INLINE void Set(int64_t i, S value) const {
    for (int p = 0; p < kParts; ++p) planes[p][i] = PartOf(value, p);
  }
};

template <typename S>
using VectorOf = std::conditional_t<kIsComplex<S>, Complex<Vec<RealOf<S>>>, Vec<RealOf<S>>>;

template <typename S, typename V>
FERRY_INLINE S SumOfLanes(V vector) {
  return FromParts<S>([&](int p) { return Sum(PartOf(vector, p)); });
}

// `count` is as in simd.h, and may be left out.
template <typename S, typename... Count>
FERRY_INLINE VectorOf<S> Load(Array<S> from, Count... count) {
  return FromParts<VectorOf<S>>([&](int p) { return Load(from.planes[p], count...); });
}

template <typename S, typename... Count>
FERRY_INLINE void Store(Array<S> to, VectorOf<S> value, Count... count) {
  for (int p = 0; p < to.kParts; ++p) Store(to.planes[p], PartOf(value, p), count...);
}

// Walks through a routine's buffers.
class Buffers {
 public:
  explicit Buffers(void* const* buffers) : next_(buffers) {}

  template <typename S>
  Array<S> Take() {
    return Array<S>::Of(std::exchange(next_, next_ + Array<S>::kParts));
  }
  void* workspace() const { return *next_; }

 private:
  void* const* next_;
};

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_COMMON_NUMBERS_H_
