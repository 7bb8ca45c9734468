// Eigenvalues and eigenvectors of a real, symmetric, tridiagonal matrix. A small one takes the implicit QR algorithm. A
// large one is torn in two by a change of rank one, and the halves' solutions are joined: Cuppen's divide and conquer.

#ifndef FERRY_RUNTIME_LIBRARY_TRIDIAGONAL_EIGEN_H_
#define FERRY_RUNTIME_LIBRARY_TRIDIAGONAL_EIGEN_H_

#include "runtime/library/dense.h"
#include "runtime/library/secular.h"

namespace ferry::library {
inline namespace FERRY_ISA {

class TridiagonalEigen {
 public:
  // `d` is the diagonal, and `e` lies beside it. `vectors` starts as zeros. If it has columns, `copies` is a matrix and
  // `room` an array of as many elements, both free to use.
  TridiagonalEigen(double* d, double* e, Matrix<double> vectors, Matrix<double> copies, double* room, Team team)
      : d_(d), e_(e), vectors_(vectors), copies_(copies), room_(room), team_(team) {}

  // Leaves the eigenvalues of rows [begin, end) in `d`, in no order. Returns whether it converged.
  bool Solve(int64_t begin, int64_t end) const {
    if (end - begin <= kMaxUndivided || vectors_.columns == 0) return Iterate(begin, end);
    const int64_t middle = RoundUp((begin + end) / 2 - 4, 8);  // a multiple of any vector's width
    d_[middle - 1] -= Magnitude(e_[middle - 1]);
    d_[middle] -= Magnitude(e_[middle - 1]);
    if (!Solve(begin, middle) || !Solve(middle, end)) return false;
    Join(begin, middle, end);
    return true;
  }

 private:
  static constexpr int64_t kWidth = kLanes<double>, kMaxUndivided = 24, kMinShared = 64;
  static constexpr int kTileColumns = 6, kTileVectors = kRegisters / 8, kPanelColumns = 3 * kTileColumns, kDepth = 48;

  // A column whose eigenvector takes part in a join.
  struct Part {
    int32_t column;
    bool in_half[2];  // whether it has anything but zeros there
  };

  bool Iterate(int64_t begin, int64_t end) const {
    const int64_t n = end - begin;
    const Matrix<double> block = {vectors_.Column(begin) + begin, n, vectors_.columns ? n : 0, vectors_.stride};
    for (int64_t j = 0; j < block.columns; ++j) block.Set(j, j, 1);
    double *d = d_ + begin, *e = e_ + begin;
    return SweepUntilDiagonal(d, e, n, [&](int64_t first, int64_t last) { Sweep(d, e, first, last, block); });
  }

  // One QR step on rows [first, last], with Wilkinson's shift.
  static void Sweep(double* d, double* e, int64_t first, int64_t last, const Matrix<double>& vectors) {
    const double half_gap = (d[last - 1] - d[last]) / 2, corner = e[last - 1];
    const double shift = d[last] - corner * corner / (half_gap + __builtin_copysign(Hypot(half_gap, corner), half_gap));
    double x = d[first] - shift, bulge = e[first];
    for (int64_t k = first; k < last; ++k) {
      const Rotation rotation = Rotation::For(x, bulge);
      const auto [c, s, length] = rotation;
      if (k > first) e[k - 1] = length;
      const double turn = s * (d[k + 1] - d[k]) + 2 * c * e[k];
      d[k] += s * turn;
      d[k + 1] -= s * turn;
      x = e[k] = c * turn - e[k];
      if (k + 1 < last) {
        bulge = s * e[k + 1];
        e[k + 1] *= c;
      }
      vectors.Rotate(k, k + 1, rotation);
    }
  }

  void Join(int64_t begin, int64_t middle, int64_t end) const {
    const int64_t n = end - begin;
    double size = Magnitude(e_[middle - 1]);
    if (size <= kTiny) return;
    for (int64_t j = begin; j < end; ++j) size = std::max(size, Magnitude(d_[j]));
    SecularEquation equation = {room_, room_ + n, 0, 2 * Magnitude(e_[middle - 1]) / size};
    auto* roots = reinterpret_cast<SecularRoot*>(room_ + 2 * n);
    auto* parts = reinterpret_cast<Part*>(room_ + 4 * n);
    Deflate(begin, middle, end, size, parts, equation);

    const Team team = team_.If(equation.count >= kMinShared);
    team.ForEach(equation.count, [&](int64_t j, char*) {
      roots[j] = equation.Solve(j);
      for (int64_t i = begin; i < end; i += kWidth)
        Store(copies_.Column(j) + i, Load(vectors_.Column(parts[j].column) + i));
    });
    team.ForPieces(equation.count, kWidth, [&](int64_t first, int64_t) { equation.FitWeights(first, roots); });
    team.ForPieces(equation.count, kPanelColumns, [&](int64_t first, int64_t last) {
      double scales[kPanelColumns];
      for (int64_t j = first; j < last; ++j) {
        d_[parts[j].column] = (roots[j].origin + roots[j].offset) * size;
        scales[j - first] = 1 / equation.NormOfVector(roots[j]);
        for (int64_t i = begin; i < end; i += kWidth) Store(vectors_.Column(parts[j].column) + i, Vec<double>(0));
      }
      const Panel panel = {parts + first, roots + first, scales, last - first};
      Combine(equation, parts, panel, 0, begin, middle);
      Combine(equation, parts, panel, 1, middle, end);
    });
  }

  // Sets up the equation, over `size`, without the eigenvectors that the join leaves as they are: those of a negligible
  // weight, which a rotation can give to one of two with nearly the same eigenvalue.
  void Deflate(int64_t begin, int64_t middle, int64_t end, double size, Part* parts, SecularEquation& equation) const {
    constexpr double kNegligible = 4 * DBL_EPSILON;
    const int64_t n = end - begin;
    for (int64_t j = begin; j < end; ++j) parts[j - begin] = {static_cast<int32_t>(j), {j < middle, j >= middle}};
    std::sort(parts, parts + n, [&](Part x, Part y) { return d_[x.column] < d_[y.column]; });
    const double scale = __builtin_sqrt(equation.squared_norm / 2), sign = __builtin_copysign(1, e_[middle - 1]);
    for (int64_t i = 0; i < n; ++i) {
      Part part = parts[i];
      double weight = scale * (vectors_(middle - 1, part.column) + sign * vectors_(middle, part.column));
      if (Magnitude(weight) * scale <= kNegligible) continue;
      if (const int64_t last = equation.count - 1; last >= 0) {
        const Part before = parts[last];
        const Rotation rotation = Rotation::For(weight, equation.weights[last]);
        const double gap = d_[part.column] - d_[before.column];
        if (Magnitude(gap * rotation.cosine * rotation.sine) <= kNegligible * size) {
          vectors_.Rotate(part.column, before.column, rotation);
          d_[before.column] += rotation.sine * rotation.sine * gap;
          d_[part.column] -= rotation.sine * rotation.sine * gap;
          for (int half : {0, 1}) part.in_half[half] |= before.in_half[half];
          weight = rotation.length;
          --equation.count;
        }
      }
      equation.poles[equation.count] = d_[part.column] / size;
      equation.weights[equation.count] = weight;
      parts[equation.count++] = part;
    }
  }

  // Neighbouring roots, whose eigenvectors one thread makes.
  struct Panel {
    const Part* parts;
    const SecularRoot* roots;
    const double* scales;
    int64_t count;
  };

  // Adds to one half of the panel's columns the copies times the equation's eigenvectors, which are made as needed.
  void Combine(const SecularEquation& equation, const Part* parts, Panel panel, int half, int64_t top,
               int64_t bottom) const {
    for (int64_t next = 0; next < equation.count;) {
      const double* sources[kDepth];
      double poles[kDepth] = {}, weights[kDepth] = {}, factors[kPanelColumns][kDepth] = {};
      int depth = 0;
      for (; next < equation.count && depth < kDepth; ++next) {
        if (!parts[next].in_half[half]) continue;
        poles[depth] = equation.poles[next];
        weights[depth] = equation.weights[next];
        sources[depth++] = copies_.Column(next).planes[0];
      }
      for (int j = 0; j < panel.count; ++j) {
        for (int k = 0; k < depth; k += kWidth)
          Store(factors[j] + k, Load(weights + k) * panel.scales[j] / panel.roots[j].GapTo(Load(poles + k)));
      }
      const auto add_rows = [&]<int kVectors>(int64_t row) {
        for (int j = 0; j < panel.count; j += kTileColumns)
          AddTile<kVectors>(sources, depth, factors + j, panel.parts + j, panel.count - j, row);
      };
      int64_t row = top;
      for (; row + kTileVectors * kWidth <= bottom; row += kTileVectors * kWidth)
        add_rows.operator()<kTileVectors>(row);
      for (; row < bottom; row += kWidth) add_rows.operator()<1>(row);
    }
  }

  template <int kVectors>
  void AddTile(const double* const* sources, int depth, const double (*factors)[kDepth], const Part* targets,
               int64_t count, int64_t row) const {
    Vec<double> sums[kTileColumns][kVectors] = {};
    for (int k = 0; k < depth; ++k) {
#pragma unroll
      for (int j = 0; j < kTileColumns; ++j) {
#pragma unroll
        for (int i = 0; i < kVectors; ++i) sums[j][i] += Load(sources[k] + row + i * kWidth) * factors[j][k];
      }
    }
#pragma unroll
    for (int j = 0; j < kTileColumns; ++j) {
      if (j >= count) continue;
      const Array<double> target = vectors_.Column(targets[j].column) + row;
#pragma unroll
      for (int i = 0; i < kVectors; ++i) Store(target + i * kWidth, Load(target + i * kWidth) + sums[j][i]);
    }
  }

  double *d_, *e_;
  Matrix<double> vectors_, copies_;
  double* room_;
  Team team_;
};

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_TRIDIAGONAL_EIGEN_H_
