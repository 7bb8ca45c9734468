// Vectors of the instruction set that the build names in FERRY_ISA.
//
// Code that is compiled once for each instruction set stands in an anonymous namespace or in namespace FERRY_ISA, and
// uses nothing of the standard library that might not be inlined. Otherwise a linker could mix the variants.

#ifndef FERRY_RUNTIME_LIBRARY_COMMON_SIMD_H_
#define FERRY_RUNTIME_LIBRARY_COMMON_SIMD_H_

#include <cstdint>
#include <utility>

#include "runtime/library/common/routines.h"

#define FERRY_INLINE [[gnu::always_inline]] inline

namespace ferry::library {
inline namespace FERRY_ISA {

inline constexpr Isa kIsa = Isa::FERRY_ISA;
inline constexpr int kVectorBytes = kIsa == Isa::avx512 ? 64 : kIsa == Isa::avx2 ? 32 : 16;
inline constexpr int kRegisters = kIsa == Isa::avx512 ? 32 : 16;

template <typename T>
inline constexpr int64_t kLanes = kVectorBytes / sizeof(T);

template <typename T, int kCount = kLanes<T>>
using Vec = T __attribute__((ext_vector_type(kCount)));

template <typename V>
inline constexpr int kLanesOf = __builtin_vectorelements(V);

template <typename T>
FERRY_INLINE Vec<T> Load(const T* from) {
  Vec<T> value;
  __builtin_memcpy(&value, from, sizeof(value));
  return value;
}

template <typename T, typename V>
FERRY_INLINE void Store(T* to, V value) {
  __builtin_memcpy(to, &value, sizeof(value));
}

template <typename T, int kCount = kLanes<T>>
FERRY_INLINE Vec<T, kCount> Iota() {
  return []<int... kLane>(std::integer_sequence<int, kLane...>) {
    return Vec<T, kCount>{kLane...};
  }(std::make_integer_sequence<int, kCount>());
}

// Bit i is lane i of the comparison.
template <typename V>
FERRY_INLINE unsigned Bits(V comparison) {
  using Mask = Vec<bool, kLanesOf<V>>;
  using Word = std::conditional_t<sizeof(Mask) == 1, uint8_t, uint16_t>;
  return __builtin_bit_cast(Word, __builtin_convertvector(comparison, Mask)) & ((1U << kLanesOf<V>)-1);
}

template <int kCount>
FERRY_INLINE Vec<bool, kCount> FirstLanes(int64_t count) {
  const int32_t clamped = count < kCount ? count : kCount;
  return __builtin_convertvector(Iota<int32_t, kCount>() < clamped, Vec<bool, kCount>);
}

// These touch only the first `count` elements, which may be none or more than a vector has.
template <typename T>
FERRY_INLINE Vec<T> Load(const T* from, int64_t count, T fill = 0) {
  if (kIsa != Isa::avx512 && count >= kLanes<T>) return Load(from);
  return __builtin_masked_load(FirstLanes<kLanes<T>>(count), from, Vec<T>(fill));
}

template <typename T, typename V>
FERRY_INLINE void Store(T* to, V value, int64_t count) {
  if (kIsa == Isa::avx512) return __builtin_masked_store(FirstLanes<kLanesOf<V>>(count), value, to);
  if (count >= kLanesOf<V>) return Store(to, value);
  if (count <= 0) return;
  // In pieces, since AVX2's masked store takes dozens of cycles on AMD's CPUs.
  const T* from = reinterpret_cast<const T*>(&value);
  for (int piece = kLanesOf<V> / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    __builtin_memcpy(to, from, piece * sizeof(T));
    to += piece;
    from += piece;
  }
}

// Lane i of the result is lane `kSource(i)` of `a` followed by `b`.
template <auto kSource, typename V>
FERRY_INLINE V Shuffle(V a, V b) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(a, b, kSource(kLane)...);
  }(std::make_integer_sequence<int, kLanesOf<V>>());
}

template <typename V>
FERRY_INLINE V Reverse(V value) {
  return Shuffle<[](int lane) { return kLanesOf<V> - 1 - lane; }>(value, value);
}

// The first or second half of a0 b0 a1 b1 ...
template <int kHalf, typename V>
FERRY_INLINE V Zip(V a, V b) {
  return Shuffle<[](int lane) { return (kHalf * kLanesOf<V> + lane) / 2 + lane % 2 * kLanesOf<V>; }>(a, b);
}

// The even or odd lanes of `a` followed by `b`.
template <int kParity, typename V>
FERRY_INLINE V Unzip(V a, V b) {
  return Shuffle<[](int lane) { return 2 * lane + kParity; }>(a, b);
}

template <typename V, int kStep = kLanesOf<V> / 2>
FERRY_INLINE auto Sum(V value) {
  if constexpr (kStep == 0) {
    return +value[0];
  } else {
    return Sum<V, kStep / 2>(value + Shuffle<[](int lane) { return lane ^ kStep; }>(value, value));
  }
}

// Of a square: swaps the blocks off the diagonal, for each size of block.
template <typename V, int kCount, int kBlock = kCount / 2>
FERRY_INLINE void Transpose(V (&rows)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (i & kBlock) continue;
    const V a = rows[i], b = rows[i | kBlock];
    rows[i] = Shuffle<[](int lane) { return lane & kBlock ? kCount + lane - kBlock : lane; }>(a, b);
    rows[i | kBlock] = Shuffle<[](int lane) { return lane & kBlock ? kCount + lane : lane + kBlock; }>(a, b);
  }
  if constexpr (kBlock > 1) Transpose<V, kCount, kBlock / 2>(rows);
}

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_COMMON_SIMD_H_
