// The singular value decomposition, after Golub and Kahan: reflections make the matrix real and bidiagonal, and the
// implicit QR algorithm makes that diagonal.

#include "runtime/library/dense.h"
#include "runtime/library/rotation_queue.h"

namespace ferry::library {
namespace {

// a = u b v^H, where b has `d` on its diagonal and `e` above that.
template <typename S>
struct Bidiagonal {
  // `a` is not wide, and is used up. `u` and `v` start as zeros.
  void Reduce(const Matrix<S>& a, Team team, char* memory) const {
    const int64_t m = a.rows, n = a.columns;
    const Matrix<S> right = Matrix<S>::Carve(memory, n, n), taus = Matrix<S>::Carve(memory, n, 2);
    const Array<S> work = Matrix<S>::Carve(memory, m, 1).data;
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t i = 0; i < j; ++i) a.Set(i, j, S{});
      const auto down = Reflector<S>::For(a.Column(j) + j, m - j);
      d[j] = down.beta;
      taus.Set(j, 0, down.tau);
      a.ReflectColumns(a.Column(j), Conj(down.tau), j, j + 1);
      if (j + 1 == n) break;

      for (int64_t k = j + 1; k < n; ++k) right.Set(k, j, Conj(a(j, k)));
      const auto across = Reflector<S>::For(right.Column(j) + (j + 1), n - j - 1);
      e[j] = across.beta;
      taus.Set(j, 1, across.tau);
      a.ReflectRows(right.Column(j), across.tau, j + 1, j + 1, work);
    }
    u.Accumulate(a, taus.Column(0), 0, team);
    v.Accumulate(right, taus.Column(1), 1, team);
  }

  using Queue = RotationQueue<S>;

  // Takes n short columns of `memory`.
  bool Diagonalize(int64_t n, Team team, char* memory) const {
    Queue of_u(u, team, memory, n * DenseColumnBytes(n) / 2), of_v(v, team, memory, n * DenseColumnBytes(n) / 2);
    const auto step = [&](int64_t first, int64_t last) {
      if (!SplitAtZero(first, last, of_u, of_v)) Sweep(first, last, of_u, of_v);
    };
    if (!SweepUntilDiagonal(d, e, n, step)) return false;
    of_u.Flush();
    of_v.Flush();
    return true;
  }

  // A QR step would stall at a zero on the diagonal. Rotations clear the rest of its row, or of the last column.
  bool SplitAtZero(int64_t first, int64_t last, Queue& of_u, Queue& of_v) const {
    int64_t k = first;
    while (k <= last && !IsNegligible(d[k], k > first ? e[k - 1] : 0, k < last ? e[k] : 0)) ++k;
    if (k > last) return false;
    d[k] = 0;
    const int64_t step = k < last ? 1 : -1, end = k < last ? last : first;
    const auto beyond = [&](int64_t j) -> double& { return e[std::min(j, j + step)]; };
    double stray = std::exchange(beyond(k), 0);
    for (int64_t j = k + step;; j += step) {
      const Rotation rotation = Rotation::For(d[j], stray);
      d[j] = rotation.length;
      (k < last ? of_u : of_v).Rotate(j, k, rotation);
      if (j == end) return true;
      stray = 0;
      rotation.Apply(beyond(j), stray);
    }
  }

  // One QR step on rows [first, last]. The shift is Wilkinson's for b b^T.
  void Sweep(int64_t first, int64_t last, Queue& of_u, Queue& of_v) const {
    const double f = Magnitude(d[last - 1]), g = e[last - 1], h = Magnitude(d[last]);
    const double larger = (Hypot(f + h, g) + Hypot(f - h, g)) / 2;
    const double shift = h * h <= f * f + g * g ? f * h / larger : larger;
    double x = (d[first] - shift) * (d[first] + shift), bulge = d[first] * e[first];
    for (int64_t k = first; k < last; ++k) {
      const Rotation right = Rotation::For(x, bulge);
      if (k > first) e[k - 1] = right.length;
      right.Apply(d[k], e[k]);
      right.Apply(bulge = 0, d[k + 1]);
      of_v.Rotate(k, k + 1, right);

      const Rotation left = Rotation::For(d[k], bulge);
      d[k] = left.length;
      left.Apply(e[k], d[k + 1]);
      if (k + 1 < last) left.Apply(bulge = 0, e[k + 1]);
      of_u.Rotate(k, k + 1, left);
      x = e[k];
    }
  }

  Matrix<S> u, v;
  double *d, *e;
};

}  // namespace

template <Isa, typename S>
void Svd(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  // A wide matrix is worked on as its adjoint.
  const bool wide = plan.rows < plan.columns, any = plan.vectors != Vectors::kNone, all = plan.vectors == Vectors::kAll;
  const int64_t m = std::max(plan.rows, plan.columns), n = std::min(plan.rows, plan.columns);
  Buffers next(buffers);
  const MatrixBatch<S> matrices(next, plan.rows, plan.columns);
  const MatrixBatch<double> values(next, n, 1);
  const MatrixBatch<S> left(next, plan.rows, all ? plan.rows : n, any),
      right(next, all ? plan.columns : n, plan.columns, any);
  const auto solve = [&](int64_t item, Team team, char* memory) {
    const Matrix<S> a = Matrix<S>::Carve(memory, m, n);
    const double size = a.FillScaled(
        [&](int64_t i, int64_t j) { return wide ? Conj(matrices.Get(item, j, i)) : matrices.Get(item, i, j); });
    if (size == 0) return false;
    const Bidiagonal<S> b = {Matrix<S>::Carve(memory, m,
                                              all   ? m
                                              : any ? n
                                                    : 0),
                             Matrix<S>::Carve(memory, n, any ? n : 0),
                             Matrix<double>::Carve(memory, n, 1).data.planes[0],
                             Matrix<double>::Carve(memory, n, 1).data.planes[0]};
    b.Reduce(a, team, memory);
    if (!b.Diagonalize(n, team, memory)) return false;
    for (int64_t j = 0; j < n; ++j) {
      if (any && b.d[j] < 0) b.v.Scale(j, FromReal<S>(-1));
      b.d[j] = Magnitude(b.d[j]);
    }
    SortWithColumns(b.d, n, [](double x, double y) { return x > y; }, b.u, b.v);
    values.Write(item, [&](int64_t i, int64_t) { return size * b.d[i]; });
    left.Write(item, wide ? b.v : b.u);
    right.Write(item, [v = wide ? b.u : b.v](int64_t i, int64_t j) { return Conj(v(j, i)); });
    return true;
  };
  SolveEach(context, plan, next, solve, values, left, right);
}

FERRY_INSTANTIATE_FOR_DOUBLES(Svd)

}  // namespace ferry::library
