// Plans Fourier transforms: factors the lengths and tabulates the roots of unity.

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <numbers>
#include <optional>

#include "runtime/library/plan.h"

namespace ferry::library {
namespace {

// exp(-2 pi i power / order), exact on the axes.
template <typename T>
Complex<T> UnitRoot(int64_t power, int64_t order) {
  const int64_t quarters = (8 * power + order) / (2 * order);
  const double angle = std::numbers::pi / 2 * (4 * power - quarters * order) / order;
  Complex<T> root = {static_cast<T>(std::cos(angle)), static_cast<T>(-std::sin(angle))};
  for (int64_t i = 0; i < quarters % 4; ++i) root = {root.im, -root.re};
  return root;
}

// The convolution for a larger prime leaves the cache, and its tables would make programs large.
constexpr int64_t kMaxChirpedRadix = 4096;

// The radices of the stages, or nothing if a prime factor is too large for one. The largest odd one is last.
std::optional<std::vector<int64_t>> Radices(int64_t length) {
  std::vector<int64_t> radices;
  for (int twos = std::countr_zero<uint64_t>(length); twos > 0;) {
    const int taken = twos == 4 ? 2 : std::min(twos, 3);
    radices.push_back(1 << taken);
    length >>= taken;
    twos -= taken;
  }
  for (int64_t radix = 3; radix <= std::min(length, kMaxChirpedRadix); radix += 2) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? std::optional(radices) : std::nullopt;
}

// Of a length with small factors. For tables, which must not depend on the processor's vectors.
std::vector<std::complex<double>> Transformed(std::span<const std::complex<double>> line) {
  const int64_t length = std::ssize(line);
  if (length == 1) return {line[0]};
  const int64_t radix = length % 2 == 0 ? 2 : length % 3 == 0 ? 3 : 5, span = length / radix;
  std::vector<std::complex<double>> part(span), sums(length);
  for (int64_t q = 0; q < radix; ++q) {
    for (int64_t j = 0; j < span; ++j) part[j] = line[j * radix + q];
    part = Transformed(part);
    for (int64_t k = 0; k < length; ++k) {
      const auto [re, im] = q == 0 ? Complex<double>{1, 0} : UnitRoot<double>(q * k % length, length);
      sums[k] += part[k % span] * std::complex(re, im);
    }
  }
  return sums;
}

// The lengths with small factors that are worth trying for a convolution of two lines of `length`.
std::vector<int64_t> PaddedLengths(int64_t length) {
  std::vector<int64_t> lengths;
  for (const int64_t odd : {1, 3, 5, 9, 15, 25})
    lengths.push_back(odd * std::bit_ceil<uint64_t>(CeilDiv(2 * length - 1, odd)));
  return lengths;
}

template <typename T>
class FftPlanner {
 public:
  Call Plan(FftKind kind, int64_t batch, std::span<const int64_t> lengths) {
    call_.symbol = "ferry_fft_f" + std::to_string(8 * sizeof(T));
    call_.parameters.resize(sizeof(FftPlan<T>) / sizeof(int64_t));

    const bool real = kind == FftKind::kRealForward || kind == FftKind::kRealInverse;
    const int64_t last = lengths.back(), last_of_spectrum = real && last > 0 ? last / 2 + 1 : last;
    int64_t rows = batch;
    for (const int64_t length : lengths.first(lengths.size() - 1)) rows *= length;

    FftPlan<T> plan = {.kind = kind};
    if (rows * last > 0) {
      std::vector<AxisPlan<T>> axes = {PlanAxis(kind, rows, last, 1)};
      const FftKind complex_kind = !real ? kind : kind == FftKind::kRealForward ? FftKind::kForward : FftKind::kInverse;
      int64_t outer = rows, inner = last_of_spectrum;
      for (int64_t d = std::ssize(lengths) - 2; d >= 0; inner *= lengths[d--]) {
        outer /= lengths[d];
        if (lengths[d] > 1) axes.push_back(PlanAxis(complex_kind, outer, lengths[d], inner));
      }
      if (kind == FftKind::kRealInverse) std::ranges::reverse(axes);
      plan.axis_count = axes.size();
      plan.axes = Add(axes);
    }
    std::memcpy(call_.parameters.data(), &plan, sizeof(plan));
    return std::move(call_);
  }

 private:
  static constexpr int64_t kLanes = kMaxVectorBytes / sizeof(T);
  static constexpr int64_t kPointBytes = 2 * kMaxVectorBytes;
  static constexpr int64_t kMaxCachedLength = 4096;  // of a vector of lines
  static constexpr double kNever = INFINITY;

  struct Split {
    int64_t height, width;
    double nanoseconds;
  };

  static int64_t PaddedPlane(int64_t size) { return RoundUp(size, kLanes) + kLanes; }

  // For `lines` lines side by side.
  static double LaneNanoseconds(int64_t length, int64_t lines) {
    const auto radices = Radices(length);
    if (!radices) return kNever;
    double per_point = 3;
    for (const int64_t radix : *radices) {
      per_point += radix <= 8           ? 1.5
                   : radix <= kMaxRadix ? 1 + 0.3 * radix
                                        : 2 * LaneNanoseconds(PaddedRadix(radix), 1) / radix;
    }
    return CeilDiv(lines, kLanes) * (20 + length * per_point);
  }

  static int64_t PaddedRadix(int64_t radix) {
    return std::ranges::min(PaddedLengths(radix), {}, [](int64_t length) { return LaneNanoseconds(length, 1); });
  }

  // Those of a vector of lines, and of its stages' convolutions.
  static int64_t PointsFor(int64_t length) {
    const std::vector<int64_t> radices = *Radices(length);
    int64_t spare = 0;
    for (const int64_t radix : radices) spare = std::max(spare, radix > kMaxRadix ? 2 * PaddedRadix(radix) : 0);
    return length + spare;
  }

  static Split BestSplit(int64_t length) {
    Split best = {1, length, kNever};
    if (!Radices(length)) return best;
    for (int64_t height = std::sqrt(length); height > 0; --height) {
      const int64_t width = length / height;
      if (height * width != length) continue;
      // Long sides cost cache misses.
      const double cost = (LaneNanoseconds(height, width) + LaneNanoseconds(width, height)) * (1 + 1e-4 * width);
      if (cost < best.nanoseconds) best = {height, width, cost};
    }
    return best;
  }

  static Split BestPaddedSplit(int64_t length) {
    Split best = {1, 1, kNever};
    for (const int64_t padded : PaddedLengths(length)) {
      const Split split = BestSplit(padded);
      if (split.nanoseconds < best.nanoseconds) best = split;
    }
    return best;
  }

  template <typename U>
  Table<U> Add(const std::vector<U>& values) {
    const int64_t offset = call_.parameters.size();
    call_.parameters.resize(offset + CeilDiv(values.size() * sizeof(U), sizeof(int64_t)));
    if (!values.empty()) std::memcpy(&call_.parameters[offset], values.data(), values.size() * sizeof(U));
    return {offset};
  }

  // Powers 0, step, 2 step, ...
  template <typename U>
  Table<Complex<U>> AddPowers(int64_t order, int64_t step, int64_t count) {
    std::vector<Complex<U>> powers(count);
    for (int64_t i = 0; i < count; ++i) powers[i] = UnitRoot<U>(i * step, order);
    return Add(powers);
  }

  Roots<T> PlanRoots(int64_t order, int64_t lane_rows) {
    const int64_t shift = std::bit_width<uint64_t>(order) / 2, step = int64_t{1} << shift;
    std::vector<T> lanes(lane_rows * 2 * kLanes);
    for (int64_t row = 0; row < lane_rows; ++row) {
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        const Complex<T> root = UnitRoot<T>(row * lane, order);
        lanes[2 * row * kLanes + lane] = root.re;
        lanes[(2 * row + 1) * kLanes + lane] = root.im;
      }
    }
    return {shift, AddPowers<double>(order, step, order / step + 1), AddPowers<double>(order, 1, step), Add(lanes)};
  }

  Table<ChirpPlan<T>> PlanChirp(int64_t radix) {
    const int64_t length = PaddedRadix(radix);
    std::vector<Complex<T>> chirp, spectrum;
    std::vector<std::complex<double>> filter(length);
    for (int64_t j = 0; j < radix; ++j) {
      const auto [re, im] = UnitRoot<double>(j * j % (2 * radix), 2 * radix);
      chirp.push_back({static_cast<T>(re), static_cast<T>(im)});
      filter[j] = filter[(length - j) % length] = {re / length, -im / length};
    }
    for (const std::complex<double> value : Transformed(filter))
      spectrum.push_back({static_cast<T>(value.real()), static_cast<T>(value.imag())});
    return Add<ChirpPlan<T>>({{PlanLanes(length), Add(chirp), Add(spectrum)}});
  }

  LanePlan<T> PlanLanes(int64_t length) {
    const std::vector<int64_t> radices = *Radices(length);
    std::vector<Stage<T>> stages;
    std::vector<int32_t> order = {0};
    for (const int64_t radix : radices) {
      const int64_t span = order.size();
      std::vector<Complex<T>> twiddles;
      std::vector<int32_t> longer;
      for (int64_t j = 0; j < span; ++j) {
        for (int64_t q = 0; q < radix; ++q) {
          if (q > 0) twiddles.push_back(UnitRoot<T>(j * q, span * radix));
          longer.push_back(q * span + order[j]);
        }
      }
      stages.push_back({radix, span, Add(twiddles)});
      if (radix > kMaxRadix) {
        stages.back().chirp = PlanChirp(radix);
      } else {
        stages.back().roots = AddPowers<T>(radix, 1, radix);
      }
      order = std::move(longer);
    }
    return {length, std::ssize(stages), Add(stages), Add(order)};
  }

  AxisPlan<T> PlanAxis(FftKind kind, int64_t outer, int64_t length, int64_t inner) {
    AxisPlan<T> axis = {.kind = kind, .outer = outer, .length = length, .inner = inner, .complex_length = length};
    if ((kind == FftKind::kRealForward || kind == FftKind::kRealInverse) && length % 2 == 0) {
      axis.complex_length = length / 2;
      axis.real_roots = PlanRoots(length, 2);
    }
    const int64_t count = axis.complex_length, lines = outer * inner;

    Split split = BestSplit(count);
    Split padded = BestPaddedSplit(count);
    padded.nanoseconds *= 2.3 + 1.5 / lines;
    const bool chirp = padded.nanoseconds < split.nanoseconds;
    if (chirp) split = padded;
    const double line_nanoseconds = 30 + split.nanoseconds + (inner > 1 ? 3 * count : 0);

    const bool fits = count <= kMaxCachedLength * (inner >= kLanes ? 4 : 1);
    const double lane_nanoseconds = fits ? LaneNanoseconds(count, lines) : kNever;
    axis.by_lanes = lane_nanoseconds <= lines * line_nanoseconds;
    if (axis.by_lanes) {
      axis.lanes = PlanLanes(count);
      constexpr double kMovingALine = 5;  // which is most of the time of a short one
      axis.sharing = ChooseSharing(lines, kMovingALine + lane_nanoseconds / lines, false);
      Reserve(0, std::max(kind == FftKind::kRealInverse ? 2 * count + 1 : count + 1, PointsFor(count)) * kPointBytes);
      return axis;
    }

    axis.split = {PlanLanes(split.height), PlanLanes(split.width), PlanRoots(split.height * split.width, split.height)};
    if (chirp) axis.chirp_roots = PlanRoots(2 * count, 0);
    // Threads that wrote neighbouring columns would fight over every cache line.
    const bool are_entwined = outer == 1 && inner * sizeof(T) <= kMaxVectorBytes;
    axis.sharing = ChooseSharing(are_entwined ? 1 : lines, line_nanoseconds, true);
    axis.lane_bytes = std::max(PointsFor(split.height), PointsFor(split.width)) * kPointBytes;
    axis.matrix_plane = PaddedPlane(split.height * RoundUp(split.width, kLanes));
    axis.line_plane = PaddedPlane(split.height * split.width);
    const int64_t chirp_bytes = chirp ? 4 * axis.line_plane * sizeof(T) : 0;
    const int64_t line_bytes = 2 * (axis.matrix_plane + axis.line_plane) * sizeof(T);
    const bool across = axis.sharing == Sharing::kAcross;
    Reserve(chirp_bytes + (chirp || !across ? line_bytes : 0), axis.lane_bytes + (across ? line_bytes : 0));
    return axis;
  }

  void Reserve(int64_t workspace_bytes, int64_t scratch_bytes) {
    call_.workspace_bytes = std::max(call_.workspace_bytes, workspace_bytes);
    call_.worker_scratch_bytes = std::max(call_.worker_scratch_bytes, scratch_bytes);
  }

  Call call_;
};

}  // namespace

Call PlanFft(FftKind kind, int part_bytes, int64_t batch, std::span<const int64_t> lengths) {
  return part_bytes == 4 ? FftPlanner<float>().Plan(kind, batch, lengths)
                         : FftPlanner<double>().Plan(kind, batch, lengths);
}

}  // namespace ferry::library
