// Stable argsort and top-k. A key and its position become one record, so that no two records are equal.

#include <algorithm>
#include <limits>
#include <tuple>
#include <type_traits>

#include "runtime/library/common/routines.h"
#include "runtime/library/common/simd.h"
#include "runtime/library/common/team.h"
#include "runtime/library/sort/quicksort.h"

namespace ferry::library {
namespace {

constexpr int kWidth = kLanes<Record>;
constexpr int64_t kPiece = 16384;  // keys for a thread at a time

int BitWidth(uint64_t value) { return 64 - __builtin_clzg(value, 64); }

// Reads keys as signed integers that ascend in the wanted order.
template <typename Key>
struct Keys {
  static constexpr Key kLast = std::numeric_limits<Key>::max();

  const Key* bits;
  Key flip, flip_if_negative;

  template <typename V>
  FERRY_INLINE V Ordered(V x) const {
    return x ^ flip ^ (x >> (8 * sizeof(Key) - 1) & flip_if_negative);
  }

  Key operator[](int64_t i) const { return Ordered(bits[i]); }

  // Lanes from `end` on repeat the key at `i`.
  FERRY_INLINE Vec<Key> Vector(int64_t i, int64_t end) const { return Ordered(Load(bits + i, end - i, bits[i])); }

  template <typename Visit>
  FERRY_INLINE void ForVectors(int64_t begin, int64_t end, Visit visit) const {
    for (; begin + kLanes<Key> <= end; begin += kLanes<Key>) visit(Ordered(Load(bits + begin)));
    if (begin < end) visit(Vector(begin, end));
  }

  // The least and the greatest of the first `count`.
  FERRY_INLINE std::pair<Key, Key> Bounds(int64_t count) const {
    Vec<Key> lows = kLast, highs = ~kLast;
    ForVectors(0, count, [&](Vec<Key> keys) {
      lows = __builtin_elementwise_min(lows, keys);
      highs = __builtin_elementwise_max(highs, keys);
    });
    return {__builtin_reduce_min(lows), __builtin_reduce_max(highs)};
  }
};

// Sorts positions of keys. A record's payload is the key's distance from the least one, above its position. Where that
// is too long its low bits are dropped, and the runs that then seem equal are sorted again.
template <typename Key>
class PositionSorter {
 public:
  PositionSorter(Keys<Key> keys, int64_t length, Record* records, Record* spare)
      : keys_(keys), length_(length), position_bits_(BitWidth(length - 1)), records_(records), spare_(spare) {}

  void SortAll(Team team, int64_t k) const {
    Key low = ~Keys<Key>::kLast, high = Keys<Key>::kLast;
    if (DroppedBits(low, high) > 0) std::tie(low, high) = keys_.Bounds(length_);
    const int dropped = DroppedBits(low, high);
    ForPieces(team, length_, [=, *this](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; i += kWidth) {
        using Narrow = Vec<Key, kWidth>;
        const Narrow bits = __builtin_masked_load(FirstLanes<kWidth>(end - i), keys_.bits + i, Narrow(0));
        const Vec<uint64_t> keys = __builtin_convertvector(keys_.Ordered(bits), Vec<uint64_t>);
        Store(records_ + i, Pack(keys, Iota<uint64_t>() + static_cast<uint64_t>(i), low, dropped));
      }
    });
    Sort(team, 0, length_, k, dropped);
  }

  // Sorts the positions that records [begin, end) hold, as far as record `k`.
  void SortListed(Team team, int64_t begin, int64_t end, int64_t k) const {
    Key low = Keys<Key>::kLast, high = ~low;
    for (int64_t i = begin; i < end; ++i) {
      const Key key = keys_[PositionOf(records_[i])];
      spare_[i] = key;
      low = std::min(low, key);
      high = std::max(high, key);
    }
    const int dropped = DroppedBits(low, high);
    for (int64_t i = begin; i < end; ++i)
      records_[i] = Pack<uint64_t>(spare_[i], PositionOf(records_[i]), low, dropped);
    Sort(team.If(end - begin > kPiece), begin, end, k, dropped);
  }

  void WritePositions(Team team, int32_t* positions, int64_t k) const {
    ForPieces(team, k, [=, *this](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; i += kWidth) {
        Store(positions + i, __builtin_convertvector(PositionOf(Load(records_ + i)), Vec<int32_t, kWidth>), end - i);
      }
    });
  }

 private:
  // Spares short rows the calls.
  template <typename Body>
  FERRY_INLINE static void ForPieces(Team team, int64_t count, Body body) {
    team.context ? team.ForPieces(count, kPiece, body) : body(0, count);
  }

  int DroppedBits(int64_t low, int64_t high) const {
    return std::max(0, BitWidth(static_cast<uint64_t>(high) - low) + position_bits_ - kPayloadBits);
  }

  template <typename V>
  FERRY_INLINE V Pack(V key, V position, int64_t low, int dropped) const {
    return (key - static_cast<uint64_t>(low)) >> dropped << position_bits_ | position | uint64_t{kRecordMark};
  }

  template <typename V>
  FERRY_INLINE V PositionOf(V record) const {
    return record & ((Record{1} << position_bits_) - 1);
  }

  FERRY_INLINE void Sort(Team team, int64_t begin, int64_t end, int64_t k, int dropped) const {
    SortRecords(team, records_ + begin, spare_ + begin, end - begin, k - begin);
    if (dropped > 0) SortRuns(team, begin, end, std::min(k, end));
  }

  void SortRuns(Team team, int64_t begin, int64_t end, int64_t k) const {
    const auto tie = [&](int64_t i, int64_t j) { return (records_[i] ^ records_[j]) >> position_bits_ == 0; };
    for (int64_t next; begin < k; begin = next) {
      for (next = begin + 1; next < k && tie(begin, next);) ++next;
      if (next == k) {
        // The last run may go on anywhere among the unsorted records.
        for (int64_t i = k; i < end; ++i) {
          if (tie(begin, i)) std::swap(records_[next++], records_[i]);
        }
      }
      if (next - begin > 1 && (next > k || !AreEqual(begin, next))) SortListed(team, begin, next, k);
    }
  }

  bool AreEqual(int64_t begin, int64_t end) const {
    const Key first = keys_.bits[PositionOf(records_[begin])];
    while (begin < end && keys_.bits[PositionOf(records_[begin])] == first) ++begin;
    return begin == end;
  }

  Keys<Key> keys_;
  int64_t length_;
  int position_bits_;
  Record *records_, *spare_;
};

// For a row that fits a vector: counts the keys that precede each.
template <typename Key>
FERRY_INLINE void SortByRanks(Keys<Key> keys, int64_t length, int32_t* positions, int64_t k) {
  const Vec<Key> row = keys.Vector(0, length);
  int32_t unwanted;
  for (int32_t i = 0; i < length; ++i) {
    const unsigned before = Bits(row < keys[i]) | (Bits(row == keys[i]) & ((1U << i) - 1));
    const int rank = __builtin_popcount(before & ((1U << length) - 1));
    *(__builtin_unpredictable(rank < k) ? positions + rank : &unwanted) = i;
  }
}

// For keys of few values, such as bytes and labels: each piece counts its own, and then knows where they go. False if
// the values are too many. `counts` is room for twice as many numbers as keys.
template <typename Key>
bool SortByCounting(Team team, Keys<Key> keys, int64_t length, int32_t* positions, int32_t* counts) {
  constexpr int64_t kMaxValues = 2048;  // each is a stream of stores
  constexpr int64_t kMinLength = 512;   // shorter rows sort in registers
  constexpr int64_t kMaxPieces = 256;
  const auto are_few = [&](std::pair<Key, Key> bounds) {
    return static_cast<uint64_t>(bounds.second) - bounds.first < static_cast<uint64_t>(std::min(kMaxValues, length));
  };
  if (length < kMinLength || !are_few(keys.Bounds(kLanes<Key>))) return false;
  const auto [low, high] = keys.Bounds(length);
  if (!are_few({low, high})) return false;

  const int64_t values = high - low + 1, piece = team.context ? std::max(kPiece, length / kMaxPieces) : length;
  const int64_t pitch = RoundUp(values, kLanes<int32_t>);
  team.ForPieces(length, piece, [=](int64_t begin, int64_t end) {
    int32_t* own = counts + begin / piece * pitch;
    std::fill_n(own, values, 0);
    const Keys<Key> local = keys;
    for (int64_t i = begin, least = low; i < end; ++i) ++own[local[i] - least];
  });
  const int64_t all = CeilDiv(length, piece) * pitch;
  for (int64_t value = 0, next = 0; value < values; ++value) {
    for (int64_t i = value; i < all; i += pitch) next += std::exchange(counts[i], next);
  }
  team.ForPieces(length, piece, [=](int64_t begin, int64_t end) {
    int32_t* own = counts + begin / piece * pitch;
    const Keys<Key> local = keys;
    for (int64_t i = begin, least = low; i < end; ++i) positions[own[local[i] - least]++] = static_cast<int32_t>(i);
  });
  return true;
}

// The first k keys lie in the k groups with the least minima, and none is above the last of those minima. Lists the
// positions of such keys in `records`, and returns their number. `groups` is room for k numbers.
template <typename Key>
int64_t ListCandidates(const ArgsortPlan& plan, Team team, Keys<Key> keys, Record* records, int32_t* groups) {
  const int64_t group_count = CeilDiv(plan.length, plan.group);
  Key* minima = reinterpret_cast<Key*>(records + 2 * plan.capacity);
  team.ForPieces(group_count, CeilDiv(kPiece, plan.group), [&](int64_t begin, int64_t end) {
    const Keys<Key> local = keys;
    for (int64_t g = begin; g < end; ++g) {
      Vec<Key> least = Keys<Key>::kLast;
      local.ForVectors(g * plan.group, std::min(plan.length, (g + 1) * plan.group),
                       [&](Vec<Key> vector) { least = __builtin_elementwise_min(least, vector); });
      minima[g] = __builtin_reduce_min(least);
    }
  });

  const PositionSorter<Key> sorter({minima, 0, 0}, group_count, records, records + plan.capacity);
  sorter.SortAll(team.If(group_count > kPiece), plan.k);
  sorter.WritePositions(team, groups, plan.k);

  const Key threshold = minima[groups[plan.k - 1]];
  int64_t count = 0;
  for (int64_t g = 0; g < plan.k; ++g) {
    const int64_t begin = groups[g] * plan.group, end = std::min(plan.length, begin + plan.group);
    // One mask for many vectors, because the loop over its bits is hard to predict.
    for (int64_t i = begin; i < end; i += 64) {
      const int64_t size = std::min<int64_t>(64, end - i);
      uint64_t hits = 0;
      for (int64_t j = 0; j < size; j += kLanes<Key>) hits |= uint64_t{Bits(keys.Vector(i + j, end) <= threshold)} << j;
      for (hits &= ~uint64_t{0} >> (64 - size); hits; hits &= hits - 1) records[count++] = i + __builtin_ctzll(hits);
    }
  }
  return count;
}

}  // namespace

template <Isa, typename Key>
void Argsort(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const ArgsortPlan*>(parameters);
  if (plan.k == 0) return;
  ForEachItem(context, plan.sharing, plan.rows, buffers[2], [&](int64_t row, Team team, char* memory) {
    const Keys<Key> keys = {static_cast<const Key*>(buffers[0]) + row * plan.length, static_cast<Key>(plan.flip),
                            static_cast<Key>(plan.flip_if_negative)};
    int32_t* positions = static_cast<int32_t*>(buffers[1]) + row * plan.k;
    if (plan.length <= kLanes<Key>) return SortByRanks(keys, plan.length, positions, plan.k);
    if (plan.k == plan.length && SortByCounting(team, keys, plan.k, positions, reinterpret_cast<int32_t*>(memory)))
      return;
    Record* records = reinterpret_cast<Record*>(memory);
    const PositionSorter<Key> sorter(keys, plan.length, records, records + plan.capacity);
    if (plan.group > 0) {
      sorter.SortListed(team, 0, ListCandidates(plan, team, keys, records, positions), plan.k);
    } else {
      sorter.SortAll(team, plan.k);
    }
    sorter.WritePositions(team, positions, plan.k);
  });
}

template void Argsort<kIsa, int32_t>(abi::Context*, void* const*, const int64_t*);
template void Argsort<kIsa, int64_t>(abi::Context*, void* const*, const int64_t*);

}  // namespace ferry::library
