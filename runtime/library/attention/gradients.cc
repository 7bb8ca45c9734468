// Makes each tile's probabilities again from the statistics, and takes all three gradients from it.
//
// A head's strips are dealt among shares. Each adds to its own gradients of the keys and values, which are then summed
// in order, so threads never change a bit.

#include "runtime/library/attention/strip.h"

namespace ferry::library {
namespace {

// Of the probabilities, and so of all the sums. They must not overflow for it.
int GainFor(const AttentionPlan& plan, const Magnitudes& magnitudes) {
  const auto above_one = [](int32_t magnitude) { return std::max(ExponentOf(magnitude), 0); };
  const int factor = std::max(magnitudes.queries, magnitudes.keys);
  if (ExponentOf(std::max(factor, std::max(magnitudes.values, magnitudes.gradients))) > kFiniteExponent)
    return Weigher::kNormalGain;
  const int used = above_one(magnitudes.gradients) + above_one(magnitudes.values) + BitsOf(2 * plan.width) +
                   above_one(__builtin_bit_cast(int32_t, plan.scale)) + above_one(factor) +
                   BitsOf(plan.queries * plan.group);
  return std::clamp(kFiniteExponent - 1 - used, 0, kMaxGain);
}

// Whether a probability of zero makes zeros of all that it multiplies.
bool AreTame(const AttentionPlan& plan, const Magnitudes& magnitudes) {
  const int gradients = ExponentOf(magnitudes.gradients), values = ExponentOf(magnitudes.values);
  return std::max(ExponentOf(std::max(magnitudes.queries, magnitudes.keys)), std::max(gradients, values)) <=
             kFiniteExponent &&
         gradients + values + BitsOf(2 * plan.width) < kFiniteExponent;
}

class StripGradients {
 public:
  StripGradients(const Heads& heads, int64_t head, int64_t share, int64_t number, float* scratch)
      : heads_(heads),
        plan_(heads.plan),
        head_(head),
        share_(share),
        magnitudes_(heads.MagnitudesOf(head)),
        gain_(GainFor(plan_, magnitudes_)),
        probabilities_(scratch),
        slopes_(probabilities_ + kLine * kLine),
        query_rows_(slopes_ + kLine * kLine),
        gradient_rows_(query_rows_ + plan_.padded_depth * kLine),
        gradient_lines_(gradient_rows_ + plan_.padded_width * kLine),
        sums_(gradient_lines_ + plan_.padded_width * kLine),
        strip_(heads, head, number, magnitudes_, sums_ + plan_.padded_depth * kLine) {}

  void Run() {
    const bool may_skip = Prepare() && AreTame(plan_, magnitudes_);
    const float least_peak = strip_.LeastOf(peaks_);
    for (int64_t first = 0; first < plan_.keys; first += kLine) {
      if (const Tile tile = strip_.TileAt(first); !may_skip || !tile.IsWeightless(least_peak)) Add(tile);
    }
    Fill(inverses_, kLine, PowerOfTwo(gain_));
    FromLines(sums_, inverses_, strip_.RowsOf(heads_.query_gradients, plan_.depth));
  }

 private:
  // Returns whether every softmax was finite.
  bool Prepare() {
    const Rows<const float> gradients = strip_.RowsOf(heads_.gradients, plan_.width);
    float* const result_lines = gradient_rows_;
    ToLines(gradients, gradient_lines_);
    ToLines(strip_.RowsOf<const float>(heads_.result, plan_.width), result_lines);
    bool is_finite = true;
    for (int64_t query = 0; query < strip_.count(); query += kStep) {
      // In the order of Multiply, so that the slope is exactly zero where a key has all the weight.
      Floats mean = 0;
      for (int64_t i = query; i < plan_.width * kLine; i += kLine)
        mean += Load(result_lines + i) * Load(gradient_lines_ + i);
      const Floats totals = Load(strip_.totals() + query, strip_.count() - query, 1.0F);
      Store(means_ + query, mean), Store(inverses_ + query, 1 / totals);
      Store(peaks_ + query, Load(strip_.peaks() + query, strip_.count() - query, __builtin_inff()));
      is_finite &= Bits(!(totals > 0)) == 0;
    }
    Copy(gradients, gradient_rows_, plan_.padded_width);
    Copy(strip_.RowsOf(heads_.queries, plan_.depth), query_rows_, plan_.padded_depth);
    Fill(sums_, plan_.padded_depth * kLine, 0);
    return is_finite;
  }

  void Add(const Tile& tile) {
    const int64_t depth = plan_.padded_depth, width = plan_.padded_width, queries = strip_.count(), keys = tile.count;
    strip_.WriteLogits(tile, probabilities_);
    Multiply({heads_.Values(head_) + tile.first * width, keys, width, plan_.width, 1},
             {gradient_lines_, slopes_, queries, kLine, 1});
    const Weigher weigh(gain_);
    const float scale = plan_.scale;
    float *const probabilities = probabilities_, *const slopes = slopes_;
    for (int64_t query = 0; query < queries; query += kStep) {
      const Floats peak = Load(peaks_ + query), inverse = Load(inverses_ + query), mean = Load(means_ + query);
#pragma unroll 2
      for (int64_t i = query; i < keys * kLine; i += kLine) {
        const Floats probability = weigh(Load(probabilities + i) - peak) * inverse;
        Store(probabilities + i, probability);
        Store(slopes + i, probability * (Load(slopes + i) - mean) * scale);
      }
    }
    if (!plan_.adds_fill) strip_.Hide(tile, slopes_, 0, /*adds=*/false);

    Multiply({probabilities_, keys, kLine, queries, 1},
             {gradient_rows_, heads_.Values(head_, 1 + share_) + tile.first * width, plan_.width, width, 0});
    Multiply({slopes_, keys, kLine, queries, 1},
             {query_rows_, heads_.Keys(head_, 1 + share_) + tile.first * depth, plan_.depth, depth, 0});
    Multiply({heads_.Keys(head_) + tile.first * depth, plan_.depth, 1, keys, depth},
             {slopes_, sums_, queries, kLine, 0});
  }

  const Heads& heads_;
  const AttentionPlan& plan_;
  const int64_t head_, share_;
  const Magnitudes magnitudes_;
  const int gain_;
  // Slopes are the gradients of the scores, and sums those of the queries.
  float *const probabilities_, *const slopes_, *const query_rows_, *const gradient_rows_, *const gradient_lines_,
                                                                                              *const sums_;
  const Strip strip_;
  alignas(kVectorBytes) float peaks_[kLine], inverses_[kLine], means_[kLine];
};

// Of `shares` arrays that lie `distance` apart.
void StoreSums(const float* first, int64_t padded, int64_t shares, int64_t distance, float factor,
               const Rows<float> to) {
  for (int64_t row = 0; row < to.count; ++row) {
    for (int64_t i = 0; i < to.length; i += kStep) {
      Floats sum = 0;
      for (int64_t share = 0; share < shares; ++share) sum += Load(first + share * distance + row * padded + i);
      Store(to.data + row * to.stride + i, sum * factor, to.length - i);
    }
  }
}

void SumShares(const Heads& heads, int64_t head, int64_t first) {
  const AttentionPlan& plan = heads.plan;
  const int64_t distance = heads.Keys(head, 1) - heads.Keys(head);
  const float factor = PowerOfTwo(-GainFor(plan, heads.MagnitudesOf(head)));
  StoreSums(heads.Keys(head, 1) + first * plan.padded_depth, plan.padded_depth, plan.shares, distance, factor,
            heads.OfKeys(heads.key_gradients, plan.depth, head, first, kAttentionPiece));
  StoreSums(heads.Values(head, 1) + first * plan.padded_width, plan.padded_width, plan.shares, distance, factor,
            heads.OfKeys(heads.value_gradients, plan.width, head, first, kAttentionPiece));
}

void WriteGradients(const Heads& heads, const Team& team) {
  const int64_t shares = heads.plan.shares;
  heads.Pack(team);
  heads.ForEach(team, shares, [&](int64_t head, int64_t share, float* scratch) {
    Fill(heads.Keys(head, 1 + share), heads.Keys(head, 1) - heads.Keys(head), 0);
    for (int64_t strip = heads.strips() * share / shares; strip < heads.strips() * (share + 1) / shares; ++strip)
      StripGradients(heads, head, share, strip, scratch).Run();
  });
  heads.ForEach(team, CeilDiv(heads.plan.keys, kAttentionPiece),
                [&](int64_t head, int64_t piece, float*) { SumShares(heads, head, piece * kAttentionPiece); });
}

}  // namespace

template <Isa, typename T>
void AttentionGradients(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  Heads(parameters, buffers).Share(context, WriteGradients);
}

template void AttentionGradients<kIsa, float>(abi::Context*, void* const*, const int64_t*);

}  // namespace ferry::library
