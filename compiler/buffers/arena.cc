// Replays the program's allocations against a best-fit allocator, which takes n log n steps and tends to hand out
// memory that is still in cache. Where that leaves large gaps, the largest blocks are placed first instead.

#include "compiler/buffers/arena.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <vector>

namespace ferry {
namespace {

// Arrays whose addresses are a multiple of a page apart compete for the same cache sets, so each large one is followed
// by a few spare lines.
int64_t PaddedSize(int64_t bytes, int64_t alignment) {
  constexpr int64_t kPage = 4096, kSpareLines = 5;
  const int64_t aligned = (std::max<int64_t>(bytes, 1) + alignment - 1) / alignment * alignment;
  return aligned + (aligned % kPage == 0 ? kSpareLines * alignment : 0);
}

class Heap {
 public:
  int64_t Allocate(int64_t bytes) {
    if (auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const int64_t offset = fit->second;
      Take(offset, bytes);
      return offset;
    }
    int64_t offset = size_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == size_) {
      offset = by_offset_.rbegin()->first;
      Remove(std::prev(by_offset_.end()));
    }
    size_ = offset + bytes;
    return offset;
  }

  // Out of a gap.
  void Take(int64_t offset, int64_t bytes) {
    const auto gap = std::prev(by_offset_.upper_bound(offset));
    const int64_t start = gap->first, end = start + gap->second;
    Remove(gap);
    if (start < offset) Insert(start, offset - start);
    if (offset + bytes < end) Insert(offset + bytes, end - offset - bytes);
  }

  void Free(int64_t offset, int64_t bytes) {
    if (auto next = by_offset_.find(offset + bytes); next != by_offset_.end()) {
      bytes += next->second;
      Remove(next);
    }
    if (auto next = by_offset_.lower_bound(offset); next != by_offset_.begin()) {
      if (auto previous = std::prev(next); previous->first + previous->second == offset) {
        offset = previous->first;
        bytes += previous->second;
        Remove(previous);
      }
    }
    Insert(offset, bytes);
  }

  int64_t size() const { return size_; }
  FreeRoom room() const { return {by_size_.rbegin()->second, by_size_.rbegin()->first, by_offset_.rbegin()->first}; }

 private:
  void Insert(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  void Remove(std::map<int64_t, int64_t>::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    by_offset_.erase(gap);
  }

  // The gaps, twice.
  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

struct Packing {
  int64_t bytes = 0;
  int64_t least = 0;  // that any packing needs
};

// In order, as (time, is a release, block).
std::vector<std::tuple<int, bool, size_t>> EventsOf(std::span<const ArenaBlock> blocks) {
  std::vector<std::tuple<int, bool, size_t>> events;
  for (size_t i = 0; i < blocks.size(); ++i) {
    events.emplace_back(blocks[i].first_use, false, i);
    events.emplace_back(blocks[i].last_use, true, i);
  }
  std::ranges::sort(events);
  return events;
}

Packing Replay(std::span<ArenaBlock> blocks, int64_t alignment) {
  Heap heap;
  int64_t live = 0, peak = 0;
  for (auto [time, is_release, index] : EventsOf(blocks)) {
    ArenaBlock& block = blocks[index];
    const int64_t bytes = PaddedSize(block.bytes, alignment);
    if (is_release) {
      heap.Free(block.offset, bytes);
    } else {
      block.offset = heap.Allocate(bytes);
    }
    peak = std::max(peak, live += is_release ? -bytes : bytes);
  }
  return {heap.size(), peak};
}

// Each at the lowest offset where it meets none of the larger ones.
int64_t PlaceLargestFirst(std::span<ArenaBlock> blocks, int64_t alignment) {
  std::vector<ArenaBlock*> waiting, placed;  // the latter by offset
  for (ArenaBlock& block : blocks) waiting.push_back(&block);
  std::ranges::sort(waiting, {}, [](const ArenaBlock* block) { return std::pair(-block->bytes, block); });
  int64_t size = 0;
  for (ArenaBlock* block : waiting) {
    const int64_t bytes = PaddedSize(block->bytes, alignment);
    block->offset = 0;
    for (const ArenaBlock* other : placed) {
      if (other->offset >= block->offset + bytes) break;
      if (other->first_use <= block->last_use && block->first_use <= other->last_use)
        block->offset = std::max(block->offset, other->offset + PaddedSize(other->bytes, alignment));
    }
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &ArenaBlock::offset), block);
    size = std::max(size, block->offset + bytes);
  }
  return size;
}

}  // namespace

int64_t PackArena(std::span<ArenaBlock> blocks, int64_t alignment) {
  constexpr size_t kMaxSortedBlocks = 4096;  // the time grows with their square
  constexpr int64_t kWorthwhileFraction = 16;
  const Packing replayed = Replay(blocks, alignment);
  const int64_t wanted = replayed.bytes - replayed.bytes / kWorthwhileFraction;
  if (replayed.least >= wanted || blocks.size() > kMaxSortedBlocks) return replayed.bytes;
  const int64_t sorted = PlaceLargestFirst(blocks, alignment);
  return sorted < wanted ? sorted : Replay(blocks, alignment).bytes;
}

std::vector<FreeRoom> FindFreeRoom(std::span<const ArenaBlock> blocks, int64_t arena_bytes, int64_t alignment) {
  Heap heap;
  heap.Free(0, arena_bytes + 1);  // so that there is always a gap at the top
  std::vector<FreeRoom> rooms;
  for (auto [time, is_release, index] : EventsOf(blocks)) {
    rooms.resize(time + is_release, heap.room());
    const int64_t offset = blocks[index].offset, bytes = PaddedSize(blocks[index].bytes, alignment);
    is_release ? heap.Free(offset, bytes) : heap.Take(offset, bytes);
  }
  return rooms;
}

}  // namespace ferry
