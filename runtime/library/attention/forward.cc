// An online softmax: each tile of keys updates every query's largest logit, sum of weights and weighted sum of values.
//
// Tiles that a mask hides come last, and only if they would change something: if a query sees no key at all, or if a
// value is not finite, so that a weight of zero makes a NaN of it.

#include <cfloat>

#include "runtime/library/attention/strip.h"

namespace ferry::library {
namespace {

// Tiles whose logits are all lower are likely to have no weight.
constexpr float kLowLogit = -1000;

class OnlineSoftmax {
 public:
  OnlineSoftmax(const Heads& heads, int64_t head, int64_t number, float* scratch)
      : heads_(heads),
        plan_(heads.plan),
        values_(heads.Values(head)),
        magnitudes_(heads.MagnitudesOf(head)),
        weights_(scratch),
        sums_(weights_ + kLine * kLine),
        strip_(heads, head, number, magnitudes_, sums_ + plan_.padded_width * kLine) {}

  void Run() {
    const int exponent = ExponentOf(magnitudes_.values);
    const bool is_finite = exponent <= kFiniteExponent;
    // Sums that are not yet divided must not overflow.
    gain_ = is_finite ? std::min(kMaxGain, kFiniteExponent - 1 - exponent - BitsOf(plan_.keys)) : Weigher::kNormalGain;
    Fill(peaks_, kLine, -FLT_MAX), Fill(totals_, kLine, 0), Fill(sums_, plan_.padded_width * kLine, 0);

    Tile highest = {.ceiling = -__builtin_inff()};  // of those that wait
    for (int64_t first = 0; first < plan_.keys; first += kLine) {
      const Tile tile = strip_.TileAt(first);
      if (!is_finite || !(tile.ceiling < kLowLogit)) {
        Add(tile);
      } else if (tile.ceiling > highest.ceiling) {
        highest = tile;
      }
    }
    const bool is_done = highest.IsWeightless(strip_.LeastOf(peaks_));
    for (int64_t first = 0; !is_done && first < plan_.keys; first += kLine) {
      if (const Tile tile = strip_.TileAt(first); tile.ceiling < kLowLogit) Add(tile);
    }

    for (int64_t i = 0; plan_.is_safe && i < strip_.count(); ++i) totals_[i] = totals_[i] == 0 ? 1 : totals_[i];
    FromLines(sums_, totals_, strip_.RowsOf(heads_.result, plan_.width));
    for (int64_t i = 0; heads_.statistics && i < strip_.count(); ++i)
      strip_.peaks()[i] = peaks_[i], strip_.totals()[i] = totals_[i] * PowerOfTwo(-gain_);
  }

 private:
  void Add(const Tile& tile) {
    strip_.WriteLogits(tile, weights_);
    const Weigher weigh(gain_);
    const int64_t keys = tile.count;
    for (int64_t query = 0; query < strip_.count(); query += kStep) {
      float* const column = weights_ + query;
      const Floats before = Load(peaks_ + query);
      Floats peak = before, other = before, total = 0;
      for (int64_t key = 0; key < keys; key += 2) {
        const Floats a = Load(column + key * kLine), b = Load(column + std::min(key + 1, keys - 1) * kLine);
        peak = a > peak ? a : peak, other = b > other ? b : other;
      }
      peak = other > peak ? other : peak;
#pragma unroll 2
      for (int64_t key = 0; key < keys; ++key) {
        const Floats weight = weigh(Load(column + key * kLine) - peak);
        Store(column + key * kLine, weight);
        total += weight;
      }
      if (Bits(peak != before) != 0) Shrink(query, before - peak);
      Store(peaks_ + query, peak), Store(totals_ + query, Load(totals_ + query) + total);
    }
    Multiply({values_ + tile.first * plan_.padded_width, plan_.width, 1, keys, plan_.padded_width},
             {weights_, sums_, strip_.count(), kLine, 0});
  }

  // Multiplies what a vector of queries has so far by exp(x), in two steps of which neither has a subnormal factor.
  void Shrink(int64_t query, Floats x) {
    const Floats gained = Weigher(Weigher::kNormalGain)(x);
    const float loss = PowerOfTwo(-Weigher::kNormalGain);
    const Floats first = gained < 1 ? loss : 1, second = gained < 1 ? gained : gained * loss;
    Store(totals_ + query, Load(totals_ + query) * first * second);
    float* const end = sums_ + plan_.width * kLine;
    for (float* sum = sums_ + query; sum < end; sum += kLine) Store(sum, Load(sum) * first * second);
  }

  const Heads& heads_;
  const AttentionPlan& plan_;
  const float* const values_;
  const Magnitudes magnitudes_;
  float *const weights_, *const sums_;
  const Strip strip_;
  int gain_ = 0;
  alignas(kVectorBytes) float peaks_[kLine], totals_[kLine];
};

}  // namespace

template <Isa, typename T>
void Attention(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  Heads(parameters, buffers).Share(context, [](const Heads& heads, const Team& team) {
    heads.Pack(team);
    heads.ForEach(team, heads.strips(), [&](int64_t head, int64_t strip, float* scratch) {
      OnlineSoftmax(heads, head, strip, scratch).Run();
    });
  });
}

template void Attention<kIsa, float>(abi::Context*, void* const*, const int64_t*);

}  // namespace ferry::library
