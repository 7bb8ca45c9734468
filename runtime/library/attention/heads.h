// The operands of attention, and the workspace in which each head's keys and values lie together.

#ifndef FERRY_RUNTIME_LIBRARY_ATTENTION_HEADS_H_
#define FERRY_RUNTIME_LIBRARY_ATTENTION_HEADS_H_

#include "runtime/library/attention/tiles.h"
#include "runtime/library/common/team.h"

namespace ferry::library {
inline namespace FERRY_ISA {

// A magnitude is below 2 to this power, which is over kFiniteExponent for an infinity or a NaN.
FERRY_INLINE int ExponentOf(int32_t magnitude) { return (magnitude >> 23) - 126; }
inline constexpr int kFiniteExponent = 128;
FERRY_INLINE int BitsOf(int64_t count) { return 64 - __builtin_clzll(count); }

// Of the weights. With this, their products are normal for all but tiny values.
inline constexpr int kMaxGain = 48;

// Heads of keys are numbered through the whole batch, and so are heads of queries.
struct Heads {
  Heads(const int64_t* parameters, void* const* buffers) : plan(*reinterpret_cast<const AttentionPlan*>(parameters)) {
    const auto next = [&](bool is_given = true) { return is_given ? static_cast<float*>(*buffers++) : nullptr; };
    const bool of_gradients = plan.wanted == AttentionResults::kGradients;
    queries = next(), keys = next(), values = next();
    if (of_gradients) result = next(), statistics = next(), gradients = next();
    mask = reinterpret_cast<const int8_t*>(next(plan.mask.is_given != 0));
    bias = next(plan.bias.is_given != 0);
    if (of_gradients) {
      query_gradients = next(), key_gradients = next(), value_gradients = next();
    } else {
      result = next(), statistics = next(plan.wanted == AttentionResults::kWithStatistics);
    }
    workspace = next(), count = plan.batch * plan.heads;
  }

  int64_t strips() const { return plan.group * CeilDiv(plan.queries, kLine); }

  // Calls `body(heads, team)` for all heads at once or, if there are enough for the threads, for each alone. Then what
  // it packs stays in its thread's cache.
  template <typename Body>
  void Share(abi::Context* context, Body body) const {
    const Team team = Team{context, context->scratch}.If(plan.is_parallel != 0);
    if (plan.most_threads == 0 || count / kAttentionHeadsPerThread < std::min(context->threads, plan.most_threads))
      return body(*this, team);
    team.ForEach(count, [&](int64_t head, char* scratch) {
      Heads one = *this;
      one.first = head, one.count = 1, one.workspace = reinterpret_cast<float*>(scratch + plan.strip_bytes);
      body(one, Team{nullptr, scratch});
    });
  }

  // Calls `body(head, index, scratch)` for each index below `each`.
  template <typename Body>
  void ForEach(const Team& team, int64_t each, Body body) const {
    team.ForEach(count * each, [&](int64_t task, char* scratch) {
      body(first + task / each, task % each, reinterpret_cast<float*>(scratch));
    });
  }

  // At most `most` rows from `row` on.
  template <typename T>
  Rows<T> OfKeys(T* array, int64_t length, int64_t head, int64_t row, int64_t most) const {
    return RowsOf(array, plan.keys, plan.heads, length, head, row, most);
  }
  template <typename T>
  Rows<T> OfQueries(T* array, int64_t length, int64_t query_head, int64_t row, int64_t most) const {
    return RowsOf(array, plan.queries, plan.heads * plan.group, length, query_head, row, most);
  }

  // Copy 0 is of the operands, and the others are the shares' sums of their gradients.
  float* Keys(int64_t head, int64_t copy = 0) const {
    return workspace +
           ((head - first) * (1 + plan.shares) + copy) * plan.rows * (plan.padded_depth + plan.padded_width);
  }
  float* Values(int64_t head, int64_t copy = 0) const { return Keys(head, copy) + plan.rows * plan.padded_depth; }

  // Fills copy 0, and measures the operands.
  void Pack(const Team& team) const {
    ForEach(team, plan.pieces, [this](int64_t head, int64_t piece, float*) {
      const int64_t row = piece * kAttentionPiece;
      Magnitudes found = {.keys = Pack(keys, plan.depth, head, row, Keys(head), plan.padded_depth),
                          .values = Pack(values, plan.width, head, row, Values(head), plan.padded_width)};
      const bool needs_all = gradients || bias || plan.adds_fill;
      for (int64_t i = head * plan.group; needs_all && i < (head + 1) * plan.group; ++i) {
        found.queries = Measure(OfQueries(queries, plan.depth, i, row, kAttentionPiece), found.queries);
        if (gradients)
          found.gradients = Measure(OfQueries(gradients, plan.width, i, row, kAttentionPiece), found.gradients);
      }
      PiecesOf(head)[piece] = found;
    });
  }

  Magnitudes MagnitudesOf(int64_t head) const {
    Vec<int32_t, 4> largest = 0;
    for (int64_t piece = 0; piece < plan.pieces; ++piece)
      largest = __builtin_elementwise_max(largest, __builtin_bit_cast(decltype(largest), PiecesOf(head)[piece]));
    return __builtin_bit_cast(Magnitudes, largest);
  }

  const AttentionPlan& plan;
  const float *queries, *keys, *values, *gradients = nullptr, *bias;
  const int8_t* mask;
  float *result, *statistics, *query_gradients = nullptr, *key_gradients = nullptr, *value_gradients = nullptr;
  float* workspace;
  int64_t first = 0, count;  // of the heads that it holds

 private:
  template <typename T>
  static Rows<T> RowsOf(T* array, int64_t rows, int64_t heads, int64_t length, int64_t head, int64_t row,
                        int64_t most) {
    row = std::min(row, rows);
    return {array + ((head / heads * rows + row) * heads + head % heads) * length, std::min(most, rows - row),
            heads * length, length};
  }

  [[gnu::noinline]] static int32_t Measure(const Rows<const float> rows, int32_t least) {
    Ints largest = least;
    for (int64_t r = 0; r < rows.count; ++r) {
      for (int64_t i = 0; i < rows.length; i += kStep) {
        const Floats given = Load(rows.data + r * rows.stride + i, rows.length - i);
        largest = __builtin_elementwise_max(largest, __builtin_bit_cast(Ints, given) & INT32_MAX);
      }
    }
    return __builtin_reduce_max(largest);
  }

  int32_t Pack(const float* array, int64_t length, int64_t head, int64_t row, float* packed, int64_t padded) const {
    const Rows<const float> rows = OfKeys(array, length, head, row, kAttentionPiece);
    if (rows.count == 0) return 0;
    Copy(rows, packed + row * padded, padded);
    if (row + rows.count == plan.keys) Fill(packed + plan.keys * padded, (plan.rows - plan.keys) * padded, 0);
    return Measure({packed + row * padded, 1, 0, rows.count * padded}, 0);
  }

  Magnitudes* PiecesOf(int64_t head) const {
    return reinterpret_cast<Magnitudes*>(Keys(first + count)) + (head - first) * plan.pieces;
  }
};

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_ATTENTION_HEADS_H_
