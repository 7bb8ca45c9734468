// The eigenvalues of diag(poles) + w w^T, which are the roots of 1 + sum(w[i]^2 / (poles[i] - x)).

#ifndef FERRY_RUNTIME_LIBRARY_LINALG_SECULAR_H_
#define FERRY_RUNTIME_LIBRARY_LINALG_SECULAR_H_

#include <cfloat>

#include "runtime/library/common/numbers.h"

namespace ferry::library {
inline namespace FERRY_ISA {

// A root is kept as its distance from the nearer pole, so that its distance from every pole has full precision.
struct SecularRoot {
  template <typename T>
  FERRY_INLINE T GapTo(T pole) const {
    return (pole - origin) - offset;
  }

  double origin, offset;
};

// The poles ascend strictly, no weight is zero, and all are of a size of at most about 1.
struct SecularEquation {
  // Root j lies after pole j. Each step models the poles on either side by the nearest one there: Li's "middle way".
  SecularRoot Solve(int64_t j) const {
    const bool is_last = j + 1 == count;
    double span = is_last ? 0 : poles[j + 1] - poles[j];  // from the origin to the other pole
    for (int64_t i = 0; is_last && i < count; ++i) span += 2 * weights[i] * weights[i];
    SecularRoot root = {poles[j], span / 2};
    double low = 0, high = span;
    for (int step = 0; step < kMaxSteps; ++step) {
      const Side left = SumOver(0, j + 1, root), right = SumOver(j + 1, count, root);
      const double value = 1 + left.value + right.value;
      if (step == 0 && value < 0 && !is_last) {
        root = {poles[j + 1], -root.offset};
        low = span = -span;
        high = 0;
      }
      if (Magnitude(value) <= DBL_EPSILON * (1 + right.value - left.value)) break;
      (value < 0 ? low : high) = root.offset;

      const double near_slope = span > 0 ? left.slope : right.slope, far_slope = span > 0 ? right.slope : left.slope;
      const double near_gap = -root.offset, far_gap = span - root.offset;
      const double rest = value - near_gap * near_slope - far_gap * far_slope;
      const double near_weight = near_gap * near_gap * near_slope;
      const double b = rest * span + near_weight + far_gap * far_gap * far_slope;
      const double spread = __builtin_sqrt(Magnitude(b * b - 4 * rest * near_weight * span));
      const double next = b > 0 ? 2 * near_weight * span / (b + spread) : (b - spread) / (2 * rest);
      if (Magnitude(next - root.offset) <= 2 * DBL_EPSILON * Magnitude(root.offset)) break;
      root.offset = low < next && next < high ? next : (low + high) / 2;
      if (high - low <= 2 * DBL_EPSILON * Magnitude(root.offset)) break;
    }
    return root;
  }

  // Changes a vector of weights to those for which `roots` are exact. That makes the eigenvectors orthogonal, as Gu and
  // Eisenstat showed.
  void FitWeights(int64_t first, const SecularRoot* roots) const {
    const Vec<double> own = Load(poles + first, count - first);
    Vec<double> squares = 1;
    for (int64_t j = 0; j < count; ++j) squares *= roots[j].GapTo(own) / (own == poles[j] ? -1.0 : own - poles[j]);
    const Vec<double> signs = Load(weights + first, count - first);
    Store(weights + first, __builtin_elementwise_copysign(__builtin_elementwise_sqrt(squares), signs), count - first);
  }

  // Of the eigenvector whose element i is w[i] / root.GapTo(poles[i]).
  double SquaredNormOfVector(SecularRoot root) const { return SumOver(0, count, root).slope; }

  static constexpr int kMaxSteps = 300;  // enough for halving alone
  static constexpr double kFarPole = 1e9;

  struct Side {
    double value, slope;
  };

  FERRY_INLINE Side SumOver(int64_t begin, int64_t end, SecularRoot root) const {
    Vec<double> value = 0, slope = 0;
    const auto add = [&](Vec<double> w, Vec<double> pole) {
      const Vec<double> ratio = w / root.GapTo(pole);
      value += w * ratio;
      slope += ratio * ratio;
    };
    int64_t i = begin;
    for (; i + kLanes<double> <= end; i += kLanes<double>) add(Load(weights + i), Load(poles + i));
    if (i < end) add(Load(weights + i, end - i), Load(poles + i, end - i, kFarPole));
    return {Sum(value), Sum(slope)};
  }

  double *poles, *weights;
  int64_t count = 0;
};

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_LINALG_SECULAR_H_
