#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>
#include <limits>
#include <numeric>
#include <random>

#include "runtime/library/testing.h"

namespace ferry::library {
namespace {

enum class Pattern { kAnyBits, kFewValues, kClusters, kAscending, kDescending, kOrganPipe, kConstant };
constexpr Pattern kPatterns[] = {Pattern::kAnyBits,    Pattern::kFewValues, Pattern::kClusters, Pattern::kAscending,
                                 Pattern::kDescending, Pattern::kOrganPipe, Pattern::kConstant};

uint64_t KeyBits(Pattern pattern, int64_t i, int64_t length, std::mt19937_64& random) {
  switch (pattern) {
    case Pattern::kAnyBits:
      return random();
    case Pattern::kFewValues:
      return random() % 5 - 2;
    case Pattern::kClusters:  // far apart, and within them only the lowest bits differ
      return random() % 4 * 0x5000000050000000 + random() % 64;
    case Pattern::kAscending:
      return i;
    case Pattern::kDescending:
      return -i;
    case Pattern::kOrganPipe:
      return std::min(i, length - i);
    case Pattern::kConstant:
      return 7;
  }
}

template <typename T>
std::vector<int32_t> Argsorted(const std::vector<T>& keys, int64_t rows, int64_t length, int64_t k, bool descending) {
  const KeyKind kind = std::is_floating_point_v<T> ? KeyKind::kFloat
                       : std::is_signed_v<T>       ? KeyKind::kSigned
                                                   : KeyKind::kUnsigned;
  const char* bytes = reinterpret_cast<const char*>(keys.data());
  const Bytes result = RunCall(PlanArgsort({kind, sizeof(T), rows, length, k, descending}),
                               {Bytes(bytes, bytes + keys.size() * sizeof(T))}, {rows * k * 4})[0];
  std::vector<int32_t> positions(rows * k);
  std::ranges::copy(result, reinterpret_cast<char*>(positions.data()));
  return positions;
}

template <typename T>
void Check(Pattern pattern, int64_t rows, int64_t length, int64_t k, bool descending) {
  std::mt19937_64 random(length);
  std::vector<T> keys(rows * length);
  for (int64_t i = 0; i < rows * length; ++i) {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    keys[i] = std::bit_cast<T>(static_cast<Bits>(KeyBits(pattern, i, length, random)));
  }
  std::vector<int32_t> expected, order(length);
  for (int64_t row = 0; row < rows; ++row) {
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](int32_t a, int32_t b) {
      const std::strong_ordering by_key = std::strong_order(keys[row * length + a], keys[row * length + b]);
      return by_key == 0 ? a < b : (by_key > 0) == descending;
    });
    expected.insert(expected.end(), order.begin(), order.begin() + k);
  }
  EXPECT_TRUE(Argsorted(keys, rows, length, k, descending) == expected)
      << typeid(T).name() << " pattern " << static_cast<int>(pattern) << ": " << k << " of " << rows << "x" << length;
}

using ArgsortTest = IsaTest;

TEST_P(ArgsortTest, SortsEveryShortLength) {
  for (int64_t length = 0; length <= 270; ++length) {
    Check<float>(Pattern::kAnyBits, 2, length, length, length % 2);
    Check<int64_t>(Pattern::kClusters, 2, length, length, length % 3);
  }
}

TEST_P(ArgsortTest, OrdersEveryTypeAndPatternStably) {
  for (const auto check :
       {Check<float>, Check<double>, Check<int32_t>, Check<uint32_t>, Check<int64_t>, Check<uint64_t>}) {
    for (const Pattern pattern : kPatterns) {
      for (const int64_t k : {1, 7, 45, 700, 1501}) check(pattern, 2, 1501, k, k % 7 == 0);
    }
  }
}

TEST_P(ArgsortTest, SharesLongRowsAndManyRows) {
  for (const auto check : {Check<float>, Check<int64_t>}) {
    for (const Pattern pattern : {Pattern::kAnyBits, Pattern::kClusters, Pattern::kOrganPipe}) {
      check(pattern, 1, 70001, 70001, false);
      check(pattern, 1, 70001, 20000, true);
      check(pattern, 3000, 5, 3, true);
      check(pattern, 40, 4099, 10, true);
    }
    check(Pattern::kAscending, 1, 700001, 300, true);
  }
}

TEST_P(ArgsortTest, CountsKeysOfFewValues) {
  for (const auto check : {Check<float>, Check<uint32_t>, Check<int32_t>, Check<int64_t>}) {
    for (const Pattern pattern : {Pattern::kFewValues, Pattern::kConstant, Pattern::kOrganPipe, Pattern::kAscending}) {
      for (const int64_t length : {513, 2048, 2049, 4094, 70001}) check(pattern, 1, length, length, length % 2);
    }
  }
}

TEST_P(ArgsortTest, TakesNothing) {
  Check<float>(Pattern::kAnyBits, 0, 1000, 5, false);
  Check<float>(Pattern::kAnyBits, 3, 1000, 0, false);
}

TEST_P(ArgsortTest, UsesTheTotalOrderOfFloats) {
  const float tiny = std::numeric_limits<float>::denorm_min();
  const std::vector<float> keys = {NAN, 0.0F, -INFINITY, -0.0F, tiny, -NAN, INFINITY, -tiny};
  EXPECT_EQ(Argsorted(keys, 1, 8, 8, false), (std::vector<int32_t>{5, 2, 7, 3, 1, 4, 6, 0}));
}

INSTANTIATE_TEST_SUITE_P(Host, ArgsortTest, testing::ValuesIn(HostIsas()));

}  // namespace
}  // namespace ferry::library
