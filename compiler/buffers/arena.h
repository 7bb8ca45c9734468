// Packs blocks of known lifetimes into one arena.

#ifndef FERRY_COMPILER_BUFFERS_ARENA_H_
#define FERRY_COMPILER_BUFFERS_ARENA_H_

#include <cstdint>
#include <span>
#include <vector>

namespace ferry {

struct ArenaBlock {
  int first_use;
  int last_use;  // inclusive
  int64_t bytes;
  int64_t offset = 0;
  int64_t element_bytes = 1;
};

// `hosts` are blocks outside the arena, aligned at least like their elements. Lodges blocks at the start of those that
// are not yet in use, as far as that lowers the arena's peak by a fair part. Gives each block's host, or -1.
std::vector<int> FindHosts(std::span<const ArenaBlock> blocks, std::span<const ArenaBlock> hosts);

// Sets aligned offsets such that blocks that are live together do not overlap, and returns the arena's size.
int64_t PackArena(std::span<ArenaBlock> blocks, int64_t alignment);

// The parts of the arena that no live block has.
struct FreeRoom {
  int64_t gap = 0, gap_bytes = 0;  // the largest
  int64_t top = 0;                 // where the highest live block ends

  int64_t OffsetFor(int64_t bytes) const { return bytes <= gap_bytes ? gap : top; }
};

// For each time up to the last use of these packed blocks.
std::vector<FreeRoom> FindFreeRoom(std::span<const ArenaBlock> blocks, int64_t arena_bytes, int64_t alignment);

}  // namespace ferry

#endif  // FERRY_COMPILER_BUFFERS_ARENA_H_
