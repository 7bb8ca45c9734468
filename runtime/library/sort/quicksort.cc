#include "runtime/library/sort/quicksort.h"

#include <algorithm>
#include <numeric>

#include "runtime/library/common/simd.h"

namespace ferry::library {
inline namespace FERRY_ISA {
namespace {

using Records = Vec<Record>;
constexpr int kWidth = kLanes<Record>;
constexpr int kNetworkVectors = kRegisters / 2;
constexpr Record kAboveAll = 2 * kRecordMark;

//===--- Sorting networks ---===//

using Comparable = std::conditional_t<kIsa == Isa::avx512, Records, Vec<double>>;

FERRY_INLINE Comparable Min(Comparable a, Comparable b) { return a < b ? a : b; }
FERRY_INLINE Comparable Max(Comparable a, Comparable b) { return b < a ? a : b; }

// Orders each element e with element e ^ kMask. Element e is in lane e / kCount of vector e % kCount, so that the
// frequent short distances need no shuffles.
template <int kMask, int kCount>
FERRY_INLINE void CompareExchange(Comparable (&v)[kCount]) {
  constexpr int kLaneMask = kMask / kCount;
  const auto partners = [](Comparable x) { return Shuffle<[](int lane) { return lane ^ kLaneMask; }>(x, x); };
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const int j = i ^ (kMask % kCount);
    if (j < i) continue;
    const Comparable other = partners(v[j]), low = Min(v[i], other), high = Max(v[i], other);
    constexpr auto kPick = [](int lane) { return (lane ^ kLaneMask) < lane ? kWidth + lane : lane; };
    v[j] = partners(Shuffle<kPick>(high, low));
    v[i] = Shuffle<kPick>(low, high);
  }
}

// Batcher's bitonic sort, from the step at `kDistance` of the merge into runs of `kRun`.
template <int kRun, int kDistance, int kCount>
FERRY_INLINE void BitonicSort(Comparable (&v)[kCount]) {
  CompareExchange<kDistance == kRun / 2 ? kRun - 1 : kDistance>(v);
  if constexpr (kDistance > 1) {
    BitonicSort<kRun, kDistance / 2>(v);
  } else if constexpr (kRun < kCount * kWidth) {
    BitonicSort<2 * kRun, kRun>(v);
  }
}

template <int kCount = kNetworkVectors>
[[gnu::noinline]] void SortByNetwork(const Record* from, Record* to, int64_t count) {
  if constexpr (kCount > 1) {
    if (count <= kCount / 2 * kWidth) return SortByNetwork<kCount / 2>(from, to, count);
  }
  Comparable v[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const Record* at = from + i * kWidth;
    v[i] = __builtin_bit_cast(Comparable, i < kCount / 2 ? Load(at) : Load(at, count - i * kWidth, kAboveAll));
  }
  BitonicSort<2, 1>(v);
#pragma unroll
  for (int round = 1; round < kCount; round *= 2) {
    Comparable zipped[kCount];
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      zipped[2 * i] = Zip<0>(v[i], v[i + kCount / 2]);
      zipped[2 * i + 1] = Zip<1>(v[i], v[i + kCount / 2]);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) v[i] = zipped[i];
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    Store(to + i * kWidth, __builtin_bit_cast(Records, v[i]), i < kCount / 2 ? kWidth : count - i * kWidth);
  }
}

//===--- Partitioning ---===//

// For each set of lanes, the permutation of 32-bit halves that puts those lanes first and keeps the order otherwise.
struct Permutations {
  uint8_t halves[1 << kWidth][2 * kWidth];
};
constexpr Permutations kPermutations = [] {
  Permutations table = {};
  for (int set = 0; set < 1 << kWidth; ++set) {
    int next = 0;
    for (const int member : {1, 0}) {
      for (int half = 0; half < 2 * kWidth; ++half) {
        if ((set >> half / 2 & 1) == member) table.halves[set][next++] = half;
      }
    }
  }
  return table;
}();

FERRY_INLINE Records MoveToFront(Records records, unsigned set) {
  Vec<uint8_t, 2 * kWidth> halves;
  __builtin_memcpy(&halves, kPermutations.halves[set], sizeof(halves));
  return __builtin_bit_cast(Records, __builtin_shufflevector(__builtin_bit_cast(Vec<int32_t>, records),
                                                             __builtin_convertvector(halves, Vec<int32_t>)));
}

// Returns how many records are less than the pivot, and puts those first. There are at least two vectors of them.
int64_t Partition(const Record* from, Record* to, int64_t count, Record pivot) {
  Record *left = to, *right = to + count;
  if constexpr (kIsa == Isa::baseline) {
    for (int64_t i = 0; i < count; ++i) {
      const Record record = from[i];
      *left = right[-1] = record;
      left += record < pivot;
      right -= record >= pivot;
    }
  } else {
    // Whole vectors go to both ends of the gap. With the odd records done first, the two coincide or do not overlap.
    const auto distribute = [&](const Record* at, int valid) {
      const Records records = Load(at);
      const unsigned front = Bits(records < pivot) | ((1U << kWidth) - (1U << valid));
      const Records parted = MoveToFront(records, front);
      Store(left, parted);
      Store(right - kWidth, parted);
      const int64_t greater = kWidth - __builtin_popcount(front);
      left += valid - greater;
      right -= greater;
    };
    distribute(from, count % kWidth);
#pragma unroll 2
    for (int64_t i = count % kWidth; i < count; i += kWidth) distribute(from + i, kWidth);
  }
  return left - to;
}

Record Median(Record a, Record b, Record c) { return std::max(std::min(a, b), std::min(std::max(a, b), c)); }

Record SampledPivot(const Record* records, int64_t count) {
  const int64_t step = count / 9;
  const auto median = [&](const Record* at) { return Median(at[0], at[step], at[2 * step]); };
  records += step / 2;
  return Median(median(records), median(records + 3 * step), median(records + 6 * step));
}

// Halves the range of the values, so that no input takes more than kPayloadBits further levels.
Record MiddlePivot(const Record* records, int64_t count) {
  Record low = kAboveAll, high = 0;
  for (int64_t i = 0; i < count; ++i) {
    low = std::min(low, records[i]);
    high = std::max(high, records[i]);
  }
  return low + (high - low + 1) / 2;
}

struct Piece {
  int64_t begin, count;
  int depth;
};

constexpr int64_t kLeastPiece = 4096;  // for a task

struct Quicksort {
  Record* arrays[2];  // a piece is in the one that the parity of its depth names, and ends in the first
  int64_t k;
  int sampled_depth;

  bool IsLeaf(Piece piece) const { return piece.count <= kNetworkVectors * kWidth || piece.begin >= k; }

  // Leaves the lesser records in `piece`, and returns the others.
  Piece Split(Piece& piece) const {
    const Record* from = arrays[piece.depth % 2] + piece.begin;
    const Record pivot = piece.depth < sampled_depth ? SampledPivot(from, piece.count) : MiddlePivot(from, piece.count);
    ++piece.depth;
    const int64_t less = Partition(from, arrays[piece.depth % 2] + piece.begin, piece.count, pivot);
    return {piece.begin + less, std::exchange(piece.count, less) - less, piece.depth};
  }

  void Sort(Piece piece) const {
    while (!IsLeaf(piece)) {
      const Piece greater = Split(piece);
      Sort(piece);
      piece = greater;
    }
    const Record* from = arrays[piece.depth % 2] + piece.begin;
    Record* to = arrays[0] + piece.begin;
    if (piece.begin < k) {
      SortByNetwork(from, to, piece.count);
    } else if (from != to) {
      __builtin_memcpy(to, from, piece.count * sizeof(Record));
    }
  }

  // The same with all threads, in two passes: they partition parts of the piece, and then bring the sides together.
  Piece SplitTogether(Team team, Piece& piece) const {
    constexpr int64_t kMaxParts = 256;
    const int64_t parts = std::min(piece.count / kLeastPiece, kMaxParts);
    Record *own = arrays[piece.depth % 2] + piece.begin, *other = arrays[1 - piece.depth % 2] + piece.begin;
    const Record pivot = SampledPivot(own, piece.count);
    const auto start = [&](int64_t part) { return piece.count * part / parts; };
    int64_t less_before[kMaxParts + 1] = {};
    team.ForEach(parts, [&](int64_t i, char*) {
      less_before[i + 1] = Partition(own + start(i), other + start(i), start(i + 1) - start(i), pivot);
    });
    std::partial_sum(less_before, less_before + parts + 1, less_before);
    const int64_t less = less_before[parts];
    team.ForEach(parts, [&](int64_t i, char*) {
      const Record* middle = other + start(i) + (less_before[i + 1] - less_before[i]);
      std::copy<const Record*>(other + start(i), middle, own + less_before[i]);
      std::copy<const Record*>(middle, other + start(i + 1), own + less + start(i) - less_before[i]);
    });
    return {piece.begin + less, std::exchange(piece.count, less) - less, piece.depth};
  }

  // Splits level by level until there are pieces for all threads. No two records are equal, so any cut gives one order.
  void Sort(Team team, Piece whole) const {
    constexpr int64_t kMaxPieces = 1024, kPiecesPerThread = 32, kMinSharedPiece = 8 * kLeastPiece;
    const int64_t threads = team.context->threads;
    Piece pieces[kMaxPieces] = {whole};
    int64_t count = 1;
    for (; count < std::min(kPiecesPerThread * threads, kMaxPieces) && count * kLeastPiece < whole.count; count *= 2) {
      const auto is_large = [&](Piece piece) {
        return piece.count >= kMinSharedPiece && piece.count * threads > 2 * whole.count;
      };
      team.ForEach(count, [&](int64_t i, char*) {
        if (!IsLeaf(pieces[i]) && !is_large(pieces[i])) pieces[count + i] = Split(pieces[i]);
      });
      for (int64_t i = 0; i < count; ++i) {
        if (!IsLeaf(pieces[i]) && is_large(pieces[i])) pieces[count + i] = SplitTogether(team, pieces[i]);
      }
    }
    team.ForEach(count, [&](int64_t i, char*) { Sort(pieces[i]); });
  }
};

}  // namespace

void SortRecords(Team team, Record* records, Record* spare, int64_t count, int64_t k) {
  if (count <= kNetworkVectors * kWidth) return SortByNetwork(records, records, count);
  const int levels = 64 - __builtin_clzll(count);
  const Quicksort quicksort = {{records, spare}, k, levels + levels / 2};
  const Piece whole = {0, count, 0};
  team.context ? quicksort.Sort(team, whole) : quicksort.Sort(whole);
}

}  // namespace FERRY_ISA
}  // namespace ferry::library
