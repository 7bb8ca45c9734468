// A lookup reads a small table at indices that differ from lane to lane. It loads the whole table and permutes it,
// which takes a fraction of a gather's time. Narrow elements are widened to 32 bits for that. Indices that turn
// out to lie close together, as sorted ones and those of a crop or a shift do, are looked up in a stretch of any array.

#ifndef FERRY_COMPILER_CPU_TARGET_LOOKUPS_H_
#define FERRY_COMPILER_CPU_TARGET_LOOKUPS_H_

#include <algorithm>
#include <optional>

#include "compiler/cpu/target/target.h"
#include "compiler/cpu/target/tuning.h"

namespace ferry::cpu {

// How many permutes each vector of results takes, if the table is small enough. One of AVX-512 reads two registers.
inline std::optional<int64_t> PermutesOfLookup(int64_t elements, int element_bytes, const Target& target) {
  if (!target.has_avx512 && target.vector_bytes != 32) return std::nullopt;
  const int64_t lanes = target.vector_bytes / std::max(element_bytes, 4), reach = target.has_avx512 ? 2 * lanes : lanes;
  const int64_t permutes = (elements + reach - 1) / reach;
  return permutes <= lanes / kLanesPerLookupPermute ? std::optional(permutes) : std::nullopt;
}

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_TARGET_LOOKUPS_H_
