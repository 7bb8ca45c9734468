// The step of divide and conquer that joins the solutions of two halves. What couples them is of rank one, so the
// values are the roots of a secular equation, and the vectors are mixtures of the halves'.

#ifndef FERRY_RUNTIME_LIBRARY_LINALG_JOIN_H_
#define FERRY_RUNTIME_LIBRARY_LINALG_JOIN_H_

#include "runtime/library/linalg/dense.h"
#include "runtime/library/linalg/secular.h"

namespace ferry::library {
inline namespace FERRY_ISA {

// More rows than this are divided, at a multiple of any vector's width.
inline constexpr int64_t kMaxUndivided = 24;
inline int64_t MiddleOf(int64_t begin, int64_t end) { return RoundUp((begin + end) / 2 - 4, 8); }

// For a problem of order n, two arrays of n * n elements that are free to use.
struct JoinMemory {
  double *copies, *lists;
  int64_t n;
};

class Join {
 public:
  static constexpr double kNegligible = 4 * DBL_EPSILON;

  // A column whose vector takes part.
  struct Part {
    int32_t column;
    bool in_half[2];  // whether it has anything but zeros there
  };

  Join(JoinMemory memory, int64_t begin, int64_t middle, Team team)
      : equation{memory.lists, memory.lists + memory.n},
        roots_(reinterpret_cast<SecularRoot*>(memory.lists + 2 * memory.n)),
        parts_(reinterpret_cast<Part*>(memory.lists + 4 * memory.n)),
        memory_(memory),
        begin_(begin),
        middle_(middle),
        team_(team) {}

  void Add(Part part, double pole, double weight) {
    equation.poles[equation.count] = pole;
    equation.weights[equation.count] = weight;
    parts_[equation.count++] = part;
  }

  // Adds the columns below `end` that are not there yet, with `values` over `size` as their poles. It leaves out those
  // that need no change: those of a negligible weight, which a rotation can give to one of two with nearly one value.
  template <typename WeightOf, typename... Matrices>
  void AddDeflated(int64_t end, double* values, double size, double min_weight, WeightOf weight_of,
                   const Matrices&... vectors) {
    const int64_t fixed = equation.count;
    Part *const first = parts_ + fixed, *last = first;
    for (int32_t j = begin_; j < end; ++j) {
      if (fixed == 0 || j != parts_[0].column) *last++ = {j, {j < middle_, j >= middle_}};
    }
    std::sort(first, last, [&](Part x, Part y) { return values[x.column] < values[y.column]; });
    for (const Part* next = first; next < last; ++next) {
      Part part = *next;
      double weight = weight_of(part.column);
      if (Magnitude(weight) <= min_weight) continue;
      if (equation.count > fixed) {
        const Part before = parts_[equation.count - 1];
        const Rotation rotation = Rotation::For(weight, equation.weights[equation.count - 1]);
        const double gap = values[part.column] - values[before.column];
        if (Magnitude(gap * rotation.cosine * rotation.sine) <= kNegligible * size) {
          (vectors.Rotate(part.column, before.column, rotation), ...);
          values[before.column] += rotation.sine * rotation.sine * gap;
          values[part.column] -= rotation.sine * rotation.sine * gap;
          for (int half : {0, 1}) part.in_half[half] |= before.in_half[half];
          weight = rotation.length;
          --equation.count;
        }
      }
      Add(part, values[part.column] / size, weight);
    }
  }

  // Calls `found(column, root)` for each.
  template <typename Found>
  void FindRoots(Found found) {
    team_ = team_.If(equation.count >= kMinShared);
    team_.ForEach(equation.count, [&](int64_t j, char*) { roots_[j] = equation.Solve(j); });
    team_.ForPieces(equation.count, kWidth, [&](int64_t first, int64_t) { equation.FitWeights(first, roots_); });
    for (int64_t j = 0; j < equation.count; ++j) found(parts_[j].column, roots_[j].origin + roots_[j].offset);
  }

  // Multiplies the parts of `vectors`, down to row `end`, by the equation's eigenvectors. If there is a `lone_row`,
  // each of those has one more element, of -1, which goes there.
  void Mix(const Matrix<double>& vectors, int64_t end, int64_t lone_row = -1) const {
    team_.ForEach(equation.count, [&](int64_t j, char*) {
      double* column = vectors.Column(parts_[j].column).planes[0] + begin_;
      __builtin_memcpy(CopyOf(j) + begin_, column, (end - begin_) * sizeof(double));
      __builtin_memset(column, 0, (end - begin_) * sizeof(double));
    });
    team_.ForPieces(equation.count, kPanelColumns, [&](int64_t first, int64_t last) {
      Panel panel = {.roots = roots_ + first, .count = last - first};
      for (int64_t j = 0; j < panel.count; ++j) {
        panel.columns[j] = vectors.Column(parts_[first + j].column).planes[0];
        panel.scales[j] = 1 / __builtin_sqrt(equation.SquaredNormOfVector(panel.roots[j]) + (lone_row >= 0));
        if (lone_row >= 0) panel.columns[j][lone_row] = -panel.scales[j];
      }
      MixHalf(panel, 0, begin_, middle_);
      MixHalf(panel, 1, middle_, end);
    });
  }

  SecularEquation equation;

 private:
  static constexpr int64_t kWidth = kLanes<double>, kMinShared = 64;
  static constexpr int kTileColumns = 6, kTileVectors = kRegisters / 8, kPanelColumns = 3 * kTileColumns, kDepth = 48;

  // Neighbouring roots, whose vectors one thread makes.
  struct Panel {
    const SecularRoot* roots;
    int64_t count;
    double* columns[kPanelColumns];
    double scales[kPanelColumns];
  };

  double* CopyOf(int64_t part) const { return memory_.copies + part * memory_.n; }

  // The equation's eigenvectors are made as they are needed.
  void MixHalf(const Panel& panel, int half, int64_t top, int64_t bottom) const {
    for (int64_t next = 0; next < equation.count;) {
      const double* sources[kDepth];
      double poles[kDepth] = {}, weights[kDepth] = {}, factors[kPanelColumns][kDepth] = {};
      int depth = 0;
      for (; next < equation.count && depth < kDepth; ++next) {
        if (!parts_[next].in_half[half]) continue;
        poles[depth] = equation.poles[next];
        weights[depth] = equation.weights[next];
        sources[depth++] = CopyOf(next);
      }
      for (int j = 0; j < panel.count; ++j) {
        for (int k = 0; k < depth; k += kWidth)
          Store(factors[j] + k, Load(weights + k) * panel.scales[j] / panel.roots[j].GapTo(Load(poles + k)));
      }
      for (int64_t row = top; row < bottom;) {
        const bool whole = row + kTileVectors * kWidth <= bottom;
        for (int j = 0; j < panel.count; j += kTileColumns) {
          whole ? AddTile<kTileVectors>(sources, depth, factors + j, panel.columns + j, panel.count - j, row)
                : AddTile<1>(sources, depth, factors + j, panel.columns + j, panel.count - j, row, bottom - row);
        }
        row += whole ? kTileVectors * kWidth : kWidth;
      }
    }
  }

  // `rows` may be left out.
  template <int kVectors, typename... Rows>
  static void AddTile(const double* const* sources, int depth, const double (*factors)[kDepth], double* const* columns,
                      int64_t count, int64_t row, Rows... rows) {
    Vec<double> sums[kTileColumns][kVectors] = {};
    for (int k = 0; k < depth; ++k) {
#pragma unroll
      for (int i = 0; i < kVectors; ++i) {
        // The sources are more streams than the processor follows.
        if (i * kWidth % 8 == 0) __builtin_prefetch(sources[k] + row + (kVectors + i) * kWidth);
        const Vec<double> part = Load(sources[k] + row + i * kWidth, rows...);
#pragma unroll
        for (int j = 0; j < kTileColumns; ++j) sums[j][i] += part * factors[j][k];
      }
    }
#pragma unroll
    for (int j = 0; j < kTileColumns; ++j) {
      if (j >= count) continue;
      double* const at = columns[j] + row;
#pragma unroll
      for (int i = 0; i < kVectors; ++i) Store(at + i * kWidth, Load(at + i * kWidth) + sums[j][i]);
    }
  }

  SecularRoot* roots_;
  Part* parts_;
  JoinMemory memory_;
  int64_t begin_, middle_;
  Team team_;
};

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_LINALG_JOIN_H_
