// Eigenvalues and eigenvectors of Hermitian matrices, from their lower triangles: reflections make the matrix real and
// tridiagonal, and the implicit QR algorithm makes that diagonal.

#include "runtime/library/dense.h"

namespace ferry::library {
namespace {

// One QR step on rows [first, last], with Wilkinson's shift. `d` is the diagonal, and `e` lies beside it.
template <typename S>
void Sweep(double* d, double* e, int64_t first, int64_t last, const Matrix<S>& vectors) {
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

template <typename S>
bool Diagonalize(double* d, double* e, const Matrix<S>& vectors) {
  int64_t sweeps_left = 30 * vectors.rows;
  for (int64_t last = vectors.rows - 1; last > 0;) {
    int64_t first = last;
    while (first > 0 && !IsNegligible(e[first - 1], d[first - 1], d[first])) --first;
    if (first > 0) e[first - 1] = 0;
    if (first == last) {
      --last;
      continue;
    }
    if (--sweeps_left < 0) return false;
    Sweep(d, e, first, last, vectors);
  }
  return true;
}

}  // namespace

template <Isa, typename S>
void Eigh(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  const int64_t n = plan.rows;
  Buffers next(buffers);
  const MatrixBatch<S> matrices(next, n, n), vectors(next, n, n);
  const MatrixBatch<double> values(next, n, 1);
  const auto solve = [&](int64_t item, char* memory) {
    const Matrix<S> a = Matrix<S>::Carve(memory, n, n), q = Matrix<S>::Carve(memory, n, n);
    const double size = a.FillScaled([&](int64_t i, int64_t j) {
      const S lower = matrices.Get(item, std::max(i, j), std::min(i, j));
      return i > j ? lower : i < j ? Conj(lower) : FromReal<S>(RealPart(lower));
    });
    if (size == 0) return false;
    ReduceToHessenberg(a, q, /*hermitian=*/true, memory);

    double *d = reinterpret_cast<double*>(memory), *e = d + n;
    for (int64_t i = 0; i < n; ++i) d[i] = RealPart(a(i, i));
    for (int64_t i = 0; i + 1 < n; ++i) e[i] = RealPart(a(i + 1, i));
    if (!Diagonalize(d, e, q)) return false;
    SortWithColumns(d, n, [](double x, double y) { return x < y; }, q);
    vectors.Write(item, q);
    values.Write(item, [&](int64_t i, int64_t) { return size * d[i]; });
    return true;
  };
  SolveEach(context, plan, next, solve, vectors, values);
}

FERRY_INSTANTIATE_FOR_DOUBLES(Eigh)

}  // namespace ferry::library
