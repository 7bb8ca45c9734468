// Replays the program's allocations against a best-fit allocator, which takes n log n steps and tends to hand out
// memory that is still in cache. Where that leaves large gaps, the largest blocks are placed first instead.

#include "compiler/buffers/arena.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>
#include <vector>

namespace ferry {
namespace {

constexpr int64_t kWorthwhileFraction = 16;  // of the arena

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

bool IsLiveTogether(const ArenaBlock& a, const ArenaBlock& b) {
  return a.first_use <= b.last_use && b.first_use <= a.last_use;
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
      if (IsLiveTogether(*other, *block))
        block->offset = std::max(block->offset, other->offset + PaddedSize(other->bytes, alignment));
    }
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &ArenaBlock::offset), block);
    size = std::max(size, block->offset + bytes);
  }
  return size;
}

}  // namespace

std::vector<int> FindHosts(std::span<const ArenaBlock> blocks, std::span<const ArenaBlock> hosts) {
  constexpr size_t kMaxGuests = 64, kMaxTries = 8;  // keep the search linear
  std::vector<int> host_of(blocks.size(), -1);
  if (blocks.empty()) return host_of;
  std::vector<int64_t> live(std::ranges::max(blocks, {}, &ArenaBlock::last_use).last_use + 2);
  for (const ArenaBlock& block : blocks) live[block.first_use] += block.bytes, live[block.last_use + 1] -= block.bytes;
  std::partial_sum(live.begin(), live.end(), live.begin());
  std::vector<size_t> largest_first(blocks.size()), guests;
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::sort(largest_first, {}, [&](size_t i) { return std::pair(-blocks[i].bytes, i); });

  const auto smallest_host = [&](const ArenaBlock& block) {
    int best = -1;
    for (int i = 0; i < std::ssize(hosts); ++i) {
      const auto is_in_the_way = [&](size_t guest) {
        return host_of[guest] == i && IsLiveTogether(blocks[guest], block);
      };
      if (block.last_use < hosts[i].first_use && block.bytes <= hosts[i].bytes &&
          block.element_bytes <= hosts[i].element_bytes && (best < 0 || hosts[i].bytes < hosts[best].bytes) &&
          std::ranges::none_of(guests, is_in_the_way)) {
        best = i;
      }
    }
    return best;
  };
  const auto lodge_one_of = [&](int time) {
    for (size_t tries = 0; const size_t i : largest_first) {
      const ArenaBlock& block = blocks[i];
      if (host_of[i] >= 0 || !IsLiveTogether(block, {time, time})) continue;
      if (++tries > kMaxTries) break;
      host_of[i] = smallest_host(block);
      if (host_of[i] < 0) continue;
      for (int at = block.first_use; at <= block.last_use; ++at) live[at] -= block.bytes;
      guests.push_back(i);
      return true;
    }
    return false;
  };
  int64_t peak = std::ranges::max(live);
  size_t worthwhile = 0;
  while (guests.size() < kMaxGuests && lodge_one_of(static_cast<int>(std::ranges::max_element(live) - live.begin()))) {
    const int64_t lower = std::ranges::max(live);
    if (lower < peak - peak / kWorthwhileFraction) peak = lower, worthwhile = guests.size();
  }
  for (const size_t guest : std::span(guests).subspan(worthwhile)) host_of[guest] = -1;
  return host_of;
}

int64_t PackArena(std::span<ArenaBlock> blocks, int64_t alignment) {
  constexpr size_t kMaxSortedBlocks = 4096;  // the time grows with their square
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
