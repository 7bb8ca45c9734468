// The seeds of runs that draw from stablehlo.rng. Generated libraries hold this too, so it needs only libc.

#ifndef FERRY_RUNTIME_OS_SEED_H_
#define FERRY_RUNTIME_OS_SEED_H_

#include <cstdint>
#include <optional>
#include <string_view>

namespace ferry {

inline constexpr char kSeedVariable[] = "FERRY_SEED";

// A whole number from 0 to 2^64 - 1.
std::optional<uint64_t> ToSeed(std::string_view text);

// For a run whose caller gives no seed. It follows from that variable and `run`, a number that no other run has.
// Without the variable it comes from the kernel, so that forked processes differ too. Nothing if the variable is no
// seed.
std::optional<uint64_t> DefaultSeed(uint64_t run);

}  // namespace ferry

#endif  // FERRY_RUNTIME_OS_SEED_H_
