// The logits of a strip of queries, one tile of keys at a time.

#ifndef FERRY_RUNTIME_LIBRARY_ATTENTION_STRIP_H_
#define FERRY_RUNTIME_LIBRARY_ATTENTION_STRIP_H_

#include "runtime/library/attention/heads.h"

namespace ferry::library {
inline namespace FERRY_ISA {

struct Tile {
  int64_t first, count;  // of its keys
  bool hides_any;
  float ceiling;  // No logit is higher. It may be infinite or NaN

  // Whether all weights are zero, for queries that have a logit of `peak` or more.
  bool IsWeightless(float peak) const { return ceiling - peak < kUnderflow - 1; }
};

class Strip {
 public:
  // Keeps the queries in `lines`.
  Strip(const Heads& heads, int64_t head, int64_t number, const Magnitudes& magnitudes, float* lines)
      : heads_(heads), plan_(heads.plan), head_(head), lines_(lines) {
    // Under a causal mask, the first and last strips in turn make any run of them about equal work.
    const int64_t of_head = CeilDiv(plan_.queries, kLine), turn = number % of_head;
    query_head_ = head * plan_.group + number / of_head;
    first_ = (turn % 2 == 0 ? of_head - 1 - turn / 2 : turn / 2) * kLine;
    count_ = std::min(kLine, plan_.queries - first_);
    mask_ = StartIn(heads.mask, plan_.mask), bias_ = StartIn(heads.bias, plan_.bias);
    constexpr float kForRounding = 2;
    largest_score_ = __builtin_bit_cast(float, magnitudes.queries) * __builtin_bit_cast(float, magnitudes.keys) *
                     static_cast<float>(plan_.depth) * kForRounding * plan_.scale;
    ToLines(RowsOf(heads.queries, plan_.depth), lines);
  }

  int64_t count() const { return count_; }
  template <typename T>
  Rows<T> RowsOf(T* array, int64_t length) const {
    return heads_.OfQueries(array, length, query_head_, first_, kLine);
  }
  float* peaks() const { return heads_.statistics + kAttentionStatistics * query_head_ * plan_.queries + first_; }
  float* totals() const { return peaks() + plan_.queries; }

  float LeastOf(const float* line) const {
    float least = line[0];
    for (int64_t i = 1; i < count_; ++i) least = line[i] < least ? line[i] : least;
    return least;
  }

  Tile TileAt(int64_t first) const {
    Tile tile = {first, std::min(kLine, plan_.keys - first), false, __builtin_inff()};
    bool hides_all = false;
    if (plan_.is_causal) tile.hides_any = first + tile.count - 1 > first_, hides_all = first >= first_ + count_;
    if (mask_) {
      Ints any = 0, all = -1;
      ForEachVector(tile, [&](int64_t key, int64_t query) {
        const Ints is_seen = IsSeen(key, query), is_absent = Iota<int32_t>() >= static_cast<int32_t>(count_ - query);
        any |= is_seen & ~is_absent, all &= is_seen | is_absent;
      });
      tile.hides_any = __builtin_reduce_and(all) == 0, hides_all = __builtin_reduce_or(any) == 0;
    }
    if (hides_all && !plan_.adds_fill) {
      tile.ceiling = plan_.fill;
    } else if (hides_all || (bias_ && !tile.hides_any)) {
      tile.ceiling = largest_score_ + LargestBias(tile) + (hides_all ? plan_.fill : 0);
    }
    return tile;
  }

  // Not inlined, since the gradients need the very same bits as the result.
  [[gnu::noinline]] void WriteLogits(const Tile& tile, float* logits) const {
    Multiply({heads_.Keys(head_) + tile.first * plan_.padded_depth, tile.count, plan_.padded_depth, plan_.depth, 1},
             {lines_, logits, count_, kLine, plan_.scale});
    if (bias_) {
      ForEachVector(tile, [&](int64_t key, int64_t query) {
        float* place = logits + (key - tile.first) * kLine + query;
        Store(place, Load(place) + BiasAt(key, query));
      });
    }
    Hide(tile, logits, plan_.fill, plan_.adds_fill != 0);
  }

  void Hide(const Tile& tile, float* lines, float fill, bool adds) const {
    if (!tile.hides_any) return;
    ForEachVector(tile, [&](int64_t key, int64_t query) {
      float* place = lines + (key - tile.first) * kLine + query;
      const Floats old = Load(place);
      Store(place, IsSeen(key, query) ? old : adds ? old + fill : Floats(fill));
    });
  }

 private:
  template <typename Body>
  FERRY_INLINE void ForEachVector(const Tile& tile, Body body) const {
    for (int64_t key = tile.first; key < tile.first + tile.count; ++key) {
      for (int64_t query = 0; query < count_; query += kStep) body(key, query);
    }
  }

  template <typename T>
  const T* StartIn(const T* array, const ScoreStrides& strides) const {
    const int64_t heads = plan_.heads * plan_.group;
    return array + query_head_ / heads * strides.batch + query_head_ % heads * strides.head + first_ * strides.query;
  }

  FERRY_INLINE Ints IsSeen(int64_t key, int64_t query) const {
    if (!mask_) return Iota<int32_t>() >= static_cast<int32_t>(key - first_ - query);
    const int8_t* place = mask_ + key * plan_.mask.key + query * plan_.mask.query;
    Vec<int8_t, kStep> flags = *place;
    if (plan_.mask.query != 0 && count_ - query >= kStep) {
      __builtin_memcpy(&flags, place, sizeof(flags));
    } else if (plan_.mask.query != 0) {
      flags = __builtin_masked_load(FirstLanes<kStep>(count_ - query), place, flags);
    }
    return __builtin_convertvector(flags, Ints) != 0;
  }

  FERRY_INLINE Floats BiasAt(int64_t key, int64_t query) const {
    const float* place = bias_ + key * plan_.bias.key + query * plan_.bias.query;
    return plan_.bias.query == 0 ? Floats(*place) : Load(place, count_ - query, *place);
  }

  // Infinite if one is NaN.
  float LargestBias(const Tile& tile) const {
    if (!bias_) return 0;
    Floats largest = -__builtin_inff();
    Ints has_nan = 0;
    ForEachVector(tile, [&](int64_t key, int64_t query) {
      const Floats bias = BiasAt(key, query);
      largest = bias > largest ? bias : largest, has_nan |= bias != bias;  // NOLINT(misc-redundant-expression)
    });
    return __builtin_reduce_or(has_nan) != 0 ? __builtin_inff() : __builtin_reduce_max(largest);
  }

  const Heads& heads_;
  const AttentionPlan& plan_;
  const int64_t head_;
  const float* const lines_;
  int64_t query_head_, first_, count_;
  const int8_t* mask_;  // at the first query and key
  const float* bias_;
  float largest_score_;  // in size
};

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_ATTENTION_STRIP_H_
