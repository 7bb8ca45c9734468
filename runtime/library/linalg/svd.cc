// The singular value decomposition, after Golub and Kahan: reflections make the matrix real and bidiagonal, and that
// is divided, after Gu and Eisenstat, into pieces that the implicit QR algorithm makes diagonal. Where no
// vectors are wanted, bisection takes the place of dividing.

#include "runtime/library/linalg/bisect.h"
#include "runtime/library/linalg/dense.h"
#include "runtime/library/linalg/join.h"

namespace ferry::library {
namespace {

// What the two reflections of a step take from column k: down * down_factors[k] + across * Conj(v[k]).
template <typename S>
struct Update {
  // Does that to some columns from row `top` on. Their factors become their products with `next`, times `tau`.
  template <int kCount>
  FERRY_INLINE void ApplyTo(const Matrix<S> a, int64_t k, int64_t top, Array<S> next, S tau) const {
    const Update self = *this;  // which the stores cannot change
    S factors[kCount][2];
    for (int c = 0; c < kCount; ++c) factors[c][0] = down_factors.Get(k + c), factors[c][1] = Conj(v.Get(k + c));
    VectorOf<S> minus_dots[kCount] = {};
    for (int64_t i = top / a.kWidth * a.kWidth; i < a.rows; i += a.kWidth) {
      const VectorOf<S> x = Load(self.down + i), y = Load(self.across + i), z = Conj(Load(next + i));
#pragma unroll
      for (int c = 0; c < kCount; ++c) {
        const VectorOf<S> part = MulSub(MulSub(Load(a.Column(k + c) + i), x, factors[c][0]), y, factors[c][1]);
        Store(a.Column(k + c) + i, part);
        minus_dots[c] = MulSub(minus_dots[c], part, z);
      }
    }
    for (int c = 0; c < kCount; ++c) down_factors.Set(k + c, MulSub(S{}, SumOfLanes<S>(minus_dots[c]), tau));
  }

  // Adds some columns, as the first reflection leaves them, times their elements of v.
  template <int kCount>
  FERRY_INLINE void AddToAcross(const Matrix<S> a, int64_t k, int64_t top, int64_t bottom) const {
    const Update self = *this;
    S factors[kCount][2];
    for (int c = 0; c < kCount; ++c) factors[c][0] = down_factors.Get(k + c), factors[c][1] = S{} - v.Get(k + c);
    for (int64_t i = top / a.kWidth * a.kWidth; i < bottom; i += a.kWidth) {
      const VectorOf<S> x = Load(self.down + i);
      VectorOf<S> sum = Load(self.across + i);
#pragma unroll
      for (int c = 0; c < kCount; ++c)
        sum = MulSub(sum, MulSub(Load(a.Column(k + c) + i), x, factors[c][0]), factors[c][1]);
      Store(self.across + i, sum);
    }
  }

  Array<S> down, down_factors, across, v;
};

// Leaves u^H a v, which is real, in `d` and `e`. `a` is not wide, and becomes the reflectors of u; `right` becomes
// those of v. Each has a column of `taus`. All but `a` start as zeros. Each step's update waits for the next step's
// pass.
template <typename S>
void ReduceToBidiagonal(const Matrix<S>& a, const Matrix<S>& right, const Matrix<S>& taus, const Matrix<S>& work,
                        double* d, double* e, Team team) {
  // A smaller rest stays in one core's cache.
  constexpr int64_t kMinSharedElements = 1 << 17, kPieceColumns = 16, kPieceRows = 256;
  const int64_t m = a.rows, n = a.columns;
  const Array<S> factors = taus.Column(0);  // where there are no taus yet
  Update<S> update = {work.data, factors, work.data, right.data};
  for (int64_t j = 0; j < n; ++j) {
    const Array<S> u = a.Column(j), v = right.Column(j);
    update.template ApplyTo<1>(a, j, j, u, S{});
    for (int64_t i = 0; i < j; ++i) u.Set(i, S{});
    const auto down = Reflector<S>::For(u + j, m - j);
    d[j] = down.beta;
    taus.Set(j, 0, down.tau);
    if (j + 1 == n) break;
    const Team sharers = team.If((m - j) * (n - j) >= kMinSharedElements);
    sharers.ForPieces(n - j - 1, kPieceColumns, [&](int64_t begin, int64_t end) {
      InGroups(j + 1 + begin, j + 1 + end,
               [&]<int kCount>(int64_t k) { update.template ApplyTo<kCount>(a, k, j, u, Conj(down.tau)); });
    });

    for (int64_t k = j + 1; k < n; ++k) v.Set(k, Conj(a(j, k) - factors.Get(k)));
    const auto across = Reflector<S>::For(v + (j + 1), n - j - 1);
    e[j] = across.beta;
    taus.Set(j, 1, across.tau);
    update = {u, factors, work.data, v};
    work.Clear(work.data);
    const int64_t top = j / a.kWidth * a.kWidth;
    sharers.ForPieces(m - top, sharers.context ? kPieceRows : m, [&](int64_t begin, int64_t end) {
      InGroups(j + 1, n,
               [&]<int kCount>(int64_t k) { update.template AddToAcross<kCount>(a, k, top + begin, top + end); });
    });
    work.Scale(0, across.tau);
  }
}

// Has `d` on its diagonal and `e` above that.
struct Bidiagonal {
  // Leaves the singular values of rows [begin, end) in `d`, in no order. Returns whether it converged. Unless they are
  // the last rows, they have one more column, which becomes zero.
  bool Solve(int64_t begin, int64_t end) const {
    const int64_t right_end = std::min(end + 1, memory.n);
    if (end - begin <= kMaxUndivided) {
      return Bidiagonal{d, e, u.IdentityBlock(begin, end), v.IdentityBlock(begin, right_end)}.Iterate(begin, end,
                                                                                                      right_end);
    }
    const int64_t middle = MiddleOf(begin, end);
    if (!Solve(begin, middle - 1) || !Solve(middle, end)) return false;
    JoinHalves(begin, middle, end, right_end);
    return true;
  }

  // The row before `middle` belongs to neither half. It holds the weights, and gives a pole of zero.
  void JoinHalves(int64_t begin, int64_t middle, int64_t end, int64_t right_end) const {
    const int32_t row = middle - 1;
    const double left_link = std::exchange(d[row], 0), right_link = e[row];
    double size = std::max(Magnitude(left_link), Magnitude(right_link));
    u.Set(row, row, 1);
    if (size <= kTiny) return;
    for (int64_t j = begin; j < end; ++j) size = std::max(size, d[j]);
    const auto weight_of = [&](int64_t j) { return (left_link * v(row, j) + right_link * v(middle, j)) / size; };
    if (right_end > end) v.Rows(begin, right_end).Rotate(row, end, Rotation::For(weight_of(row), weight_of(end)));

    Join join(memory, begin, middle, team);
    const double first_weight = weight_of(row);
    join.Add({row, {true, true}}, 0, Magnitude(first_weight) > Join::kNegligible ? first_weight : Join::kNegligible);
    join.AddDeflated(end, d, size, Join::kNegligible, weight_of, u.Rows(begin, end), v.Rows(begin, right_end));
    auto& [poles, weights, count] = join.equation;
    for (int64_t i = 1; i < count; ++i) poles[i] = Square(std::max(poles[i], Join::kNegligible / 2));
    join.FindRoots([&](int64_t j, double root) { d[j] = __builtin_sqrt(root) * size; });
    join.Mix(v, right_end);
    for (int64_t i = 0; i < count; ++i) weights[i] *= __builtin_sqrt(poles[i]);
    join.Mix(u, end, row);
  }

  bool Iterate(int64_t begin, int64_t end, int64_t right_end) const {
    if (right_end > end) ClearBeside(end, begin);
    const auto step = [&](int64_t first, int64_t last) {
      int64_t k = first;
      while (k <= last && !IsNegligible(d[k], k > first ? e[k - 1] : 0, k < last ? e[k] : 0)) ++k;
      if (k > last) return Sweep(first, last);
      d[k] = 0;  // at which a QR step would stall
      ClearBeside(k, k < last ? last : first);
    };
    if (!SweepUntilDiagonal(d, e, begin, end, step)) return false;
    for (int64_t j = begin; j < end; ++j) {
      if (v.columns > 0 && d[j] < 0) v.Scale(j, -1);
      d[j] = Magnitude(d[j]);
    }
    return true;
  }

  // Rotations with the rows down to `end` clear the rest of row k, or those with the columns back to it, of column k.
  void ClearBeside(int64_t k, int64_t end) const {
    const int64_t step = k < end ? 1 : -1;
    const auto beyond = [&](int64_t j) -> double& { return e[std::min(j, j + step)]; };
    double stray = std::exchange(beyond(k), 0);
    for (int64_t j = k + step;; j += step) {
      const Rotation rotation = Rotation::For(d[j], stray);
      d[j] = rotation.length;
      (k < end ? u : v).Rotate(j, k, rotation);
      if (j == end) return;
      stray = 0;
      rotation.Apply(beyond(j), stray);
    }
  }

  // One QR step on rows [first, last]. The shift is Wilkinson's for b b^T.
  void Sweep(int64_t first, int64_t last) const {
    const double f = Magnitude(d[last - 1]), g = e[last - 1], h = Magnitude(d[last]);
    const double larger = (Hypot(f + h, g) + Hypot(f - h, g)) / 2;
    const double shift = h * h <= f * f + g * g ? f * h / larger : larger;
    double x = (d[first] - shift) * (d[first] + shift), bulge = d[first] * e[first];
    for (int64_t k = first; k < last; ++k) {
      const Rotation right = Rotation::For(x, bulge);
      if (k > first) e[k - 1] = right.length;
      right.Apply(d[k], e[k]);
      right.Apply(bulge = 0, d[k + 1]);
      v.Rotate(k, k + 1, right);

      const Rotation left = Rotation::For(d[k], bulge);
      d[k] = left.length;
      left.Apply(e[k], d[k + 1]);
      if (k + 1 < last) left.Apply(bulge = 0, e[k + 1]);
      u.Rotate(k, k + 1, left);
      x = e[k];
    }
  }

  double *d, *e;
  Matrix<double> u, v;  // start as zeros
  JoinMemory memory;
  Team team;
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
    const int64_t u_columns = all ? m : any ? n : 0;
    const Matrix<S> u = Matrix<S>::Carve(memory, m, u_columns), v = Matrix<S>::Carve(memory, n, any ? n : 0);
    const Matrix<S> reflectors = Matrix<S>::Carve(memory, n, n), taus = Matrix<S>::Carve(memory, n, 2);
    double *d = Matrix<double>::Carve(memory, n, 1).data.planes[0],
           *e = Matrix<double>::Carve(memory, n, 1).data.planes[0];
    ReduceToBidiagonal(a, reflectors, taus, Matrix<S>::Carve(memory, m, 1), d, e, team);
    if (!any && n > kMaxUndivided) {
      BisectSingularValues(d, e, n, values.Room(item), team);
      values.Write(item, [&](int64_t i, int64_t) { return size * values.Get(item, i, 0); });
      return true;
    }
    if (!Bidiagonal{d, e, u.RealPlane(), v.RealPlane(), {left.Room(item), right.Room(item), n}, team}.Solve(0, n))
      return false;
    SortWithColumns(d, n, [](double x, double y) { return x > y; }, u.RealPlane().Rows(0, n), v.RealPlane());
    u.IdentityBlock(n, m);
    u.ReflectBack(a, taus.Column(0), 0, team);
    v.ReflectBack(reflectors, taus.Column(1), 1, team);
    values.Write(item, [&](int64_t i, int64_t) { return size * d[i]; });
    left.Write(item, wide ? v : u);
    right.Write(item, [other = wide ? u : v](int64_t i, int64_t j) { return Conj(other(j, i)); });
    return true;
  };
  SolveEach(context, plan, next, solve, values, left, right);
}

FERRY_INSTANTIATE_FOR_DOUBLES(Svd)

}  // namespace ferry::library
