// Fourier transforms, one axis after the other. The lanes of a vector always hold different lines: those of the array,
// or where they are few or long, the columns and then the rows of one line seen as a matrix. An inverse transform is a
// forward one with the real and imaginary planes swapped.

#include <algorithm>

#include "runtime/library/common/lines.h"
#include "runtime/library/common/numbers.h"
#include "runtime/library/common/routines.h"
#include "runtime/library/common/team.h"
#include "runtime/library/fft/butterflies.h"

namespace ferry::library {
namespace {

template <typename T>
class AxisTransform {
 public:
  // A real array has its one plane twice.
  using Signal = Array<Complex<T>>;

  AxisTransform(const int64_t* parameters, const AxisPlan<T>& axis)
      : parameters_(parameters),
        axis_(axis),
        halved_(axis.complex_length != axis.length),
        from_length_(axis.kind == FftKind::kRealInverse ? axis.length / 2 + 1 : axis.length),
        to_length_(axis.kind == FftKind::kRealForward ? axis.length / 2 + 1 : axis.length),
        scale_(axis.kind == FftKind::kInverse || axis.kind == FftKind::kRealInverse ? T{1} / axis.length
               : halved_                                                            ? 0.5
                                                                                    : 1) {}

  // `from` may be `to` in a complex transform.
  void Run(abi::Context* context, Signal from, Signal to, char* workspace) const {
    if (axis_.kind == FftKind::kInverse) from = Swapped(from), to = Swapped(to);
    axis_.by_lanes ? RunByLanes(context, from, to) : RunByLines(context, from, to, workspace);
  }

 private:
  static constexpr int64_t kWidth = kLanes<T>;
  static constexpr int64_t kPiece = 8192;  // elements for a thread at a time

  static Signal Swapped(Signal signal) { return {{signal.planes[1], signal.planes[0]}}; }

  template <typename U>
  const U* At(Table<U> table) const {
    return Resolve(parameters_, table);
  }

  FERRY_INLINE Complex<T> Root(const Roots<T>& roots, int64_t power) const {
    const Complex<double> root =
        At(roots.coarse)[power >> roots.shift] * At(roots.fine)[power & ((int64_t{1} << roots.shift) - 1)];
    return {static_cast<T>(root.re), static_cast<T>(root.im)};
  }

  // The powers `row * (first + lane)`.
  FERRY_INLINE Points<T> RootVector(const Roots<T>& roots, int64_t row, int64_t first) const {
    constexpr int64_t kMaxLanes = kMaxVectorBytes / sizeof(T);
    const T* lanes = At(roots.lanes) + row * 2 * kMaxLanes;
    return Points<T>{Load(lanes), Load(lanes + kMaxLanes)} * Root(roots, row * first);
  }

  //===--- A line in each lane ---===//

  // Puts element j in the part of point `order[j]`.
  static void ReadPart(const T* from, Lines lines, const int32_t* order, Vec<T>* part) {
    ReadLines(from, lines, [=](int64_t j, Vec<T> value) { part[2 * order[j]] = value; });
  }

  static void Read(Signal from, Lines lines, const int32_t* order, Points<T>* points) {
    ReadPart(from.planes[0], lines, order, &points->re);
    ReadPart(from.planes[1], lines, order, &points->im);
  }

  static void Write(Signal to, Lines lines, const Points<T>* points, T scale) {
    WriteLines(to.planes[0], lines, &points->re, 2, scale);
    WriteLines(to.planes[1], lines, &points->im, 2, scale);
  }

  void RealForwardLanes(const T* from, Lines lines, Points<T>* points) const {
    const int64_t count = axis_.complex_length;
    if (!halved_) {
      for (int64_t j = 0; j < count; ++j) points[j].im = 0;
      ReadPart(from, lines, At(axis_.lanes.order), &points->re);
      return Butterflies(parameters_, axis_.lanes, points);
    }
    ReadLines(from, lines, [parts = &points->re, order = At(axis_.lanes.order)](int64_t j, Vec<T> value) {
      parts[2 * order[j >> 1] + (j & 1)] = value;
    });
    Butterflies(parameters_, axis_.lanes, points);
    points[count] = points[0];
    for (int64_t k = 0; 2 * k <= count; ++k) {
      Points<T> low = points[k], high = points[count - k];
      Untangle(low, high, Root(axis_.real_roots, k));
      points[count - k] = high;
      points[k] = low;
    }
  }

  void RealInverseLanes(Signal from, Lines lines, Points<T>* points) const {
    const int64_t count = axis_.complex_length;
    const int32_t* order = At(axis_.lanes.order);
    Points<T>* spectrum = points + count;
    ReadLines(from.planes[0], lines, &spectrum->re, 2);
    ReadLines(from.planes[1], lines, &spectrum->im, 2);
    spectrum[0].im = 0;
    if (halved_) spectrum[count].im = 0;
    for (int64_t k = 0; 2 * k <= count; ++k) {
      Points<T> low = halved_ ? spectrum[count - k] : Conj(spectrum[k]), high = spectrum[k];
      if (halved_) Untangle(low, high, Root(axis_.real_roots, k));
      if (k > 0) points[order[count - k]] = high;
      points[order[k]] = low;
    }
    Butterflies(parameters_, axis_.lanes, points);
  }

  void RunByLanes(abi::Context* context, Signal from, Signal to) const {
    // Neighbours in memory share a vector, unless there are so few that gathering across `outer` is faster.
    const int64_t inner = axis_.inner;
    const bool across_outer = inner == 1 || (4 * inner <= kWidth && axis_.outer >= kWidth);
    const int64_t line_count = across_outer ? axis_.outer : inner, groups = CeilDiv(line_count, kWidth);
    const Team team = Team{context, context->scratch}.If(axis_.sharing != Sharing::kNone);
    team.ForEach(groups * (across_outer ? inner : axis_.outer), [&](int64_t item, char* scratch) {
      const int64_t first = (across_outer ? item / inner : item % groups) * kWidth;
      const int64_t outer = across_outer ? first : item / groups, column = across_outer ? item % inner : first;
      const auto lines = [&](int64_t length) {
        return Lines{std::min(kWidth, line_count - first), length, across_outer ? length * inner : 1, inner};
      };
      const Signal source = from + (outer * from_length_ * inner + column);
      const Signal target = to + (outer * to_length_ * inner + column);
      Points<T>* points = reinterpret_cast<Points<T>*>(scratch);
      if (axis_.kind == FftKind::kRealInverse) {
        RealInverseLanes(source, lines(from_length_), points);
        return WriteLines(target.planes[0], lines(to_length_), &points->re, halved_ ? 1 : 2, scale_);
      }
      if (axis_.kind == FftKind::kRealForward) {
        RealForwardLanes(source.planes[0], lines(from_length_), points);
      } else {
        Read(source, lines(from_length_), At(axis_.lanes.order), points);
        Butterflies(parameters_, axis_.lanes, points);
      }
      Write(target, lines(to_length_), points, scale_);
    });
  }

  //===--- One line at a time ---===//

  struct LineMemory {
    Signal chirp, chirp_spectrum;  // shared by all lines
    Signal matrix, line;
  };

  // Calls `body(i, rest)` for each vector of [0, count).
  template <typename Body>
  static void ForVectors(Team team, int64_t count, Body body) {
    team.ForPieces(count, kPiece, [&](int64_t begin, int64_t end) {
      const Body local = body;
      for (int64_t i = begin; i < end; i += kWidth) local(i, end - i);
    });
  }

  // The vector that ends at `last`, backwards; only its first `count` lanes are in bounds.
  FERRY_INLINE static Points<T> LoadBackwards(Signal last, int64_t count) {
    if (count >= kWidth) return Reversed(Load(last + (1 - kWidth)));
    Points<T> points = {};
    for (int64_t i = 0; i < count; ++i) points.re[i] = last.planes[0][-i], points.im[i] = last.planes[1][-i];
    return points;
  }

  FERRY_INLINE static void StoreBackwards(Signal last, Points<T> points, int64_t count) {
    if (count >= kWidth) return Store(last + (1 - kWidth), Reversed(points));
    for (int64_t i = 0; i < count; ++i) last.Set(-i, {points.re[i], points.im[i]});
  }

  FERRY_INLINE static Points<T> Reversed(Points<T> points) { return {Reverse(points.re), Reverse(points.im)}; }

  int64_t SplitLength() const { return axis_.split.columns.length * axis_.split.rows.length; }

  // Transforms SplitLength() elements. `matrix` holds one vector of columns after the other.
  void Split(Team team, Signal from, Signal to, Signal matrix, T scale) const {
    const SplitPlan<T>& plan = axis_.split;
    const int64_t height = plan.columns.length, width = plan.rows.length;
    team.ForEach(CeilDiv(width, kWidth), [&](int64_t group, char* scratch) {
      const int64_t first = group * kWidth, count = std::min(kWidth, width - first);
      Points<T>* points = reinterpret_cast<Points<T>*>(scratch);
      Read(from + first, {count, height, 1, width}, At(plan.columns.order), points);
      Butterflies(parameters_, plan.columns, points);
      const Signal columns = matrix + first * height;
      Store(columns, points[0]);
      for (int64_t k = 1; k < height; ++k) Store(columns + k * kWidth, points[k] * RootVector(plan.roots, k, first));
    });
    team.ForEach(CeilDiv(height, kWidth), [&](int64_t group, char* scratch) {
      const int64_t first = group * kWidth, count = std::min(kWidth, height - first);
      Points<T>* points = reinterpret_cast<Points<T>*>(scratch);
      for (int64_t j = 0; j < width; j += kWidth) {
        const Lines square = {count, std::min(kWidth, width - j), kWidth, 1};
        Read(matrix + (j * height + first * kWidth), square, At(plan.rows.order) + j, points);
      }
      Butterflies(parameters_, plan.rows, points);
      Write(to + first, {count, width, 1, height}, points, scale);
    });
  }

  void MakeChirp(Team team, const LineMemory& memory) const {
    const int64_t count = axis_.complex_length, padded = SplitLength();
    const Signal filter = memory.chirp_spectrum;
    ForVectors(team, padded, [=](int64_t i, int64_t) { Store(filter + i, Points<T>{}); });
    team.ForPieces(count, kPiece, [&](int64_t begin, int64_t end) {
      int64_t square = static_cast<uint64_t>(begin) * begin % (2 * count);
      for (int64_t j = begin; j < end; ++j) {
        const Complex<T> root = Root(axis_.chirp_roots, square);
        memory.chirp.Set(j, root);
        filter.Set(j, Conj(root));
        if (j > 0) filter.Set(padded - j, Conj(root));
        square += 2 * j + 1;
        square -= square >= 2 * count ? 2 * count : 0;
      }
    });
    Split(team, filter, filter, memory.matrix, T{1} / padded);
  }

  // Transforms complex_length elements. Either array may be `memory.line`.
  void ComplexLine(Team team, Signal from, Signal to, const LineMemory& memory, T scale) const {
    const int64_t count = axis_.complex_length, padded = SplitLength();
    if (padded == count) return Split(team, from, to, memory.matrix, scale);
    const Signal line = memory.line, chirp = memory.chirp, spectrum = memory.chirp_spectrum;
    ForVectors(team, padded, [=](int64_t i, int64_t) {
      Store(line + i, i < count ? Load(from + i, count - i) * Load(chirp + i, count - i) : Points<T>{});
    });
    Split(team, line, line, memory.matrix, 1);
    ForVectors(team, padded, [=](int64_t i, int64_t) { Store(line + i, Load(line + i) * Load(spectrum + i)); });
    Split(team, Swapped(line), Swapped(line), memory.matrix, scale);
    ForVectors(team, count, [=](int64_t i, int64_t rest) { Store(to + i, Load(line + i) * Load(chirp + i), rest); });
  }

  void RealForwardLine(Team team, const T* from, Signal to, const LineMemory& memory) const {
    const int64_t count = axis_.complex_length;
    const Signal line = memory.line;
    if (!halved_) {
      ForVectors(team, count, [=](int64_t i, int64_t rest) { Store(line + i, {Load(from + i, rest), 0}); });
      ComplexLine(team, line, line, memory, scale_);
      return ForVectors(team, to_length_, [=](int64_t i, int64_t rest) { Store(to + i, Load(line + i), rest); });
    }
    ForVectors(team, count, [=](int64_t i, int64_t rest) {
      const Vec<T> a = Load(from + 2 * i, 2 * rest), b = Load(from + 2 * i + kWidth, 2 * rest - kWidth);
      Store(line + i, {Unzip<0>(a, b), Unzip<1>(a, b)});
    });
    ComplexLine(team, line, line, memory, scale_);
    line.Set(count, line.Get(0));
    ForVectors(team, count / 2 + 1, [=, this](int64_t k, int64_t rest) {
      Points<T> low = Load(line + k), high = LoadBackwards(line + (count - k), rest);
      Untangle(low, high, RootVector(axis_.real_roots, 1, k));
      StoreBackwards(to + (count - k), high, rest);
      Store(to + k, low, rest);
    });
  }

  void RealInverseLine(Team team, Signal from, T* to, const LineMemory& memory) const {
    const int64_t count = axis_.complex_length;
    const Signal line = memory.line;
    ForVectors(team, count / 2 + 1, [=, this](int64_t k, int64_t rest) {
      Points<T> high = Load(from + k, rest), low = halved_ ? LoadBackwards(from + (count - k), rest) : Conj(high);
      if (k == 0) low.im[0] = high.im[0] = 0;
      if (halved_) Untangle(low, high, RootVector(axis_.real_roots, 1, k));
      StoreBackwards(line + (count - k), high, rest);
      Store(line + k, low, rest);
    });
    ComplexLine(team, line, line, memory, scale_);
    ForVectors(team, count, [=, this](int64_t i, int64_t rest) {
      const Points<T> points = Load(line + i);
      if (!halved_) return Store(to + i, points.re, rest);
      Store(to + 2 * i, Zip<0>(points.re, points.im), 2 * rest);
      Store(to + 2 * i + kWidth, Zip<1>(points.re, points.im), 2 * rest - kWidth);
    });
  }

  void StridedLine(Team team, Signal from, Signal to, const LineMemory& memory) const {
    team.ForPieces(axis_.length, kPiece, [&](int64_t begin, int64_t end) {
      for (int64_t j = begin; j < end; ++j) memory.line.Set(j, from.Get(j * axis_.inner));
    });
    ComplexLine(team, memory.line, memory.line, memory, scale_);
    team.ForPieces(axis_.length, kPiece, [&](int64_t begin, int64_t end) {
      for (int64_t j = begin; j < end; ++j) to.Set(j * axis_.inner, memory.line.Get(j));
    });
  }

  void RunByLines(abi::Context* context, Signal from, Signal to, char* workspace) const {
    LineMemory shared = {};
    if (SplitLength() != axis_.complex_length) {
      shared.chirp = Signal::Carve(workspace, axis_.line_plane);
      shared.chirp_spectrum = Signal::Carve(workspace, axis_.line_plane);
      char* temporaries = workspace;
      shared.matrix = Signal::Carve(temporaries, axis_.matrix_plane);
      MakeChirp(Team{context, context->scratch}.If(axis_.sharing == Sharing::kWithin), shared);
    }
    const int64_t inner = axis_.inner;
    ForEachItem(
        context, axis_.sharing, axis_.outer * inner, workspace, [&](int64_t item, Team team, char* temporaries) {
          if (axis_.sharing == Sharing::kAcross) temporaries += axis_.lane_bytes;
          LineMemory memory = shared;
          memory.matrix = Signal::Carve(temporaries, axis_.matrix_plane);
          memory.line = Signal::Carve(temporaries, axis_.line_plane);
          const Signal source = from + (item / inner * from_length_ * inner + item % inner);
          const Signal target = to + (item / inner * to_length_ * inner + item % inner);
          if (axis_.kind == FftKind::kRealForward) return RealForwardLine(team, source.planes[0], target, memory);
          if (axis_.kind == FftKind::kRealInverse) return RealInverseLine(team, source, target.planes[0], memory);
          inner > 1 ? StridedLine(team, source, target, memory) : ComplexLine(team, source, target, memory, scale_);
        });
  }

  const int64_t* parameters_;
  const AxisPlan<T>& axis_;
  bool halved_;
  int64_t from_length_, to_length_;
  T scale_;
};

}  // namespace

template <Isa, typename T>
void Fft(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  using Signal = Array<Complex<T>>;
  const auto& plan = *reinterpret_cast<const FftPlan<T>*>(parameters);
  const auto take = [&](bool real) {
    const Signal signal = {{static_cast<T*>(buffers[0]), static_cast<T*>(buffers[real ? 0 : 1])}};
    buffers += real ? 1 : 2;
    return signal;
  };
  Signal from = take(plan.kind == FftKind::kRealForward);
  const Signal result = take(plan.kind == FftKind::kRealInverse);
  char* workspace = static_cast<char*>(buffers[0]);
  const Signal between = plan.kind == FftKind::kRealInverse ? from : result;

  for (int64_t i = 0; i < plan.axis_count; ++i) {
    const Signal to = i + 1 < plan.axis_count ? between : result;
    AxisTransform<T>(parameters, Resolve(parameters, plan.axes)[i]).Run(context, from, to, workspace);
    from = to;
  }
}

template void Fft<kIsa, float>(abi::Context*, void* const*, const int64_t*);
template void Fft<kIsa, double>(abi::Context*, void* const*, const int64_t*);

}  // namespace ferry::library
