#include "runtime/os/seed.h"

#include <sys/random.h>

#include <charconv>
#include <cstdlib>

namespace ferry {

std::optional<uint64_t> ToSeed(std::string_view text) {
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seed);
  return end == text.end() && error == std::errc() ? std::optional(seed) : std::nullopt;
}

std::optional<uint64_t> DefaultSeed(uint64_t run) {
  // 2^64 over the golden ratio: no two runs of nearby seeds meet.
  constexpr uint64_t kStride = 0x9E3779B97F4A7C15;
  const char* fixed = std::getenv(kSeedVariable);
  if (fixed && *fixed) {
    const std::optional<uint64_t> first = ToSeed(fixed);
    return first ? std::optional(*first + run * kStride) : std::nullopt;
  }
  uint64_t seed = run;
  getrandom(&seed, sizeof(seed), 0);
  return seed;
}

}  // namespace ferry
