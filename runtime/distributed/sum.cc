#include "runtime/distributed/sum.h"

#include <algorithm>
#include <cstring>

namespace ferry {
namespace {

// A piece of the first total is still in the cache when it is added to again, and when it is copied.
constexpr int64_t kPieceBytes = 16 << 10;

template <typename T>
void Add(const char* a, const char* b, char* total, int64_t bytes) {
  const auto *x = reinterpret_cast<const T*>(a), *y = reinterpret_cast<const T*>(b);
  auto* z = reinterpret_cast<T*>(total);
#pragma clang loop vectorize(assume_safety)
  for (size_t i = 0; i < bytes / sizeof(T); ++i) z[i] = x[i] + y[i];
}

}  // namespace

void AddArrays(ElementType type, std::span<const char* const> terms, std::span<char* const> totals, int64_t begin,
               int64_t end) {
  const auto add = type == ElementType::kF32   ? Add<float>
                   : type == ElementType::kF64 ? Add<double>
                   : Info(type).bytes() == 4   ? Add<uint32_t>
                                               : Add<uint64_t>;
  for (int64_t at = begin; at < end; at += kPieceBytes) {
    const int64_t bytes = std::min(kPieceBytes, end - at);
    char* const total = totals[0] + at;
    add(terms[0] + at, terms[1] + at, total, bytes);
    for (const char* term : terms.subspan(2)) add(total, term + at, total, bytes);
    for (char* copy : totals.subspan(1)) std::memcpy(copy + at, total, bytes);
  }
}

}  // namespace ferry
