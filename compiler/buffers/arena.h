// Packs blocks of known lifetimes into one arena.

#ifndef FERRY_COMPILER_BUFFERS_ARENA_H_
#define FERRY_COMPILER_BUFFERS_ARENA_H_

#include <cstdint>
#include <span>

namespace ferry {

struct ArenaBlock {
  int first_use;
  int last_use;  // inclusive
  int64_t bytes;
  int64_t offset = 0;
};

// Sets aligned offsets such that blocks that are live together do not overlap, and returns the arena's size.
int64_t PackArena(std::span<ArenaBlock> blocks, int64_t alignment);

}  // namespace ferry

#endif  // FERRY_COMPILER_BUFFERS_ARENA_H_
