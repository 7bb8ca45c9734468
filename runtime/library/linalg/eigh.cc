// Eigenvalues and eigenvectors of Hermitian matrices, from their lower triangles: reflections make the matrix real and
// tridiagonal. That is divided, after Cuppen, into pieces that the implicit QR algorithm makes diagonal.

#include "runtime/library/linalg/dense.h"
#include "runtime/library/linalg/join.h"

namespace ferry::library {
namespace {

// Does a -= v w^H + w v^H in some columns, and adds their part of a u to `product`. They count from the vector that
// holds their diagonals; below that they also stand for their rows.
template <int kCount, typename S>
FERRY_INLINE void UpdateAndMultiply(const Matrix<S> a, int64_t k, Array<S> v, Array<S> w, Array<S> u,
                                    Array<S> product) {
  S factors[kCount][3];
  for (int c = 0; c < kCount; ++c)
    factors[c][0] = Conj(w.Get(k + c)), factors[c][1] = Conj(v.Get(k + c)), factors[c][2] = S{} - u.Get(k + c);
  VectorOf<S> minus_dots[kCount] = {};
  for (int64_t top = k / a.kWidth * a.kWidth, i = top; i < a.rows; i += a.kWidth) {
    const VectorOf<S> x = Load(v + i), y = Load(w + i), z = Load(u + i);
    VectorOf<S> sum = Load(product + i);
#pragma unroll
    for (int c = 0; c < kCount; ++c) {
      const VectorOf<S> part = MulSub(MulSub(Load(a.Column(k + c) + i), x, factors[c][0]), y, factors[c][1]);
      Store(a.Column(k + c) + i, part);
      minus_dots[c] = MulSub(minus_dots[c], Conj(part), z);
      sum = MulSub(sum, part, factors[c][2]);
    }
    if (i > top) Store(product + i, sum);
  }
  for (int c = 0; c < kCount; ++c) product.Set(k + c, product.Get(k + c) - SumOfLanes<S>(minus_dots[c]));
}

// Leaves q^H a q, which is real, on the diagonal of `a` and below it, where q is the product of the `reflectors`. They
// start as zeros. Each step's update waits for the next step's pass over the lower triangle. Takes 2 columns of
// `memory`.
template <typename S>
void ReduceToTridiagonal(const Matrix<S>& a, const Matrix<S>& reflectors, Array<S> taus, Team team, char* memory) {
  const int64_t n = a.rows;
  Matrix<S> w = Matrix<S>::Carve(memory, n, 1), product = Matrix<S>::Carve(memory, n, 1);
  for (int64_t j = 0; j < n; ++j) {
    const Array<S> v = reflectors.Column(std::max<int64_t>(j - 1, 0)), u = reflectors.Column(j);
    a.Subtract(a.Column(j), v, Conj(w(j, 0)), j, n);
    a.Subtract(a.Column(j), w.data, Conj(v.Get(j)), j, n);
    if (j + 1 == n) break;
    const S tau = ReflectBelowSubdiagonal(a, j, u);
    taus.Set(j, tau);
    SumOverColumns(team, reflectors, j + 1, product.data, [&](int64_t first, int64_t last, Array<S> sum) {
      for (int64_t k = first; k < last; ++k) {
        // A pair's diagonals lie in one vector.
        k % 2 == 0 && k + 1 < last ? UpdateAndMultiply<2>(a, k++, v, w.data, u, sum)
                                   : UpdateAndMultiply<1>(a, k, v, w.data, u, sum);
      }
    });
    product.Scale(0, tau);
    S dot = {};
    for (int64_t i = j + 1; i < n; ++i) dot = dot + Conj(product(i, 0)) * u.Get(i);
    a.Subtract(product.data, u, tau * dot * 0.5, j + 1, n);
    std::swap(w, product);
  }
}

// `d` is the diagonal, and `e` lies beside it.
struct Tridiagonal {
  // Leaves the eigenvalues of rows [begin, end) in `d`, in no order. Returns whether it converged.
  bool Solve(int64_t begin, int64_t end) const {
    if (end - begin <= kMaxUndivided || vectors.columns == 0) {
      const Matrix<double> block = vectors.IdentityBlock(begin, end);
      return SweepUntilDiagonal(d, e, begin, end, [&](int64_t first, int64_t last) { Sweep(first, last, block); });
    }
    const int64_t middle = MiddleOf(begin, end);
    d[middle - 1] -= Magnitude(e[middle - 1]);
    d[middle] -= Magnitude(e[middle - 1]);
    if (!Solve(begin, middle) || !Solve(middle, end)) return false;
    JoinHalves(begin, middle, end);
    return true;
  }

  // One QR step on rows [first, last], with Wilkinson's shift.
  void Sweep(int64_t first, int64_t last, const Matrix<double>& block) const {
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
      block.Rotate(k, k + 1, rotation);
    }
  }

  void JoinHalves(int64_t begin, int64_t middle, int64_t end) const {
    const double link = e[middle - 1];
    double size = Magnitude(link);
    if (size <= kTiny) return;
    for (int64_t j = begin; j < end; ++j) size = std::max(size, Magnitude(d[j]));
    const double scale = __builtin_sqrt(Magnitude(link) / size);
    const auto weight_of = [&](int64_t j) {
      return scale * vectors(middle - 1, j) + __builtin_copysign(scale, link) * vectors(middle, j);
    };
    Join join(memory, begin, middle, team);
    join.AddDeflated(end, d, size, Join::kNegligible / scale, weight_of, vectors.Rows(begin, end));
    join.FindRoots([&](int64_t j, double root) { d[j] = root * size; });
    join.Mix(vectors, end);
  }

  double *d, *e;
  Matrix<double> vectors;  // starts as zeros
  JoinMemory memory;
  Team team;
};

}  // namespace

template <Isa, typename S>
void Eigh(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  const int64_t n = plan.rows;
  const bool wants_vectors = plan.vectors != Vectors::kNone;
  Buffers next(buffers);
  const MatrixBatch<S> matrices(next, n, n), vectors(next, n, n);
  const MatrixBatch<double> values(next, n, 1);
  const auto solve = [&](int64_t item, Team team, char* memory) {
    if (n == 1) {
      const double only = RealPart(matrices.Get(item, 0, 0));
      vectors.Set(item, 0, 0, FromReal<S>(1));
      values.Set(item, 0, 0, only);
      return __builtin_isfinite(only) != 0;
    }
    const Matrix<S> a = Matrix<S>::Carve(memory, n, n), q = Matrix<S>::Carve(memory, n, wants_vectors ? n : 0);
    const double size = a.FillScaled([&](int64_t i, int64_t j) {
      const S lower = matrices.Get(item, std::max(i, j), std::min(i, j));
      return i > j ? lower : i < j ? Conj(lower) : FromReal<S>(RealPart(lower));
    });
    if (size == 0) return false;
    const Matrix<S> reflectors = Matrix<S>::Carve(memory, n, n);
    const Array<S> taus = Matrix<S>::Carve(memory, n, 1).data;
    ReduceToTridiagonal(a, reflectors, taus, team, memory);

    double *d = reinterpret_cast<double*>(memory), *e = d + n;
    for (int64_t i = 0; i < n; ++i) d[i] = RealPart(a(i, i));
    for (int64_t i = 0; i + 1 < n; ++i) e[i] = RealPart(a(i + 1, i));
    if (!Tridiagonal{d, e, q.RealPlane(), {a.data.planes[0], vectors.Room(item), n}, team}.Solve(0, n)) return false;
    SortWithColumns(d, n, [](double x, double y) { return x < y; }, q.RealPlane());
    q.ReflectBack(reflectors, taus, 1, team);
    if (wants_vectors) vectors.Write(item, q);
    values.Write(item, [&](int64_t i, int64_t) { return size * d[i]; });
    return true;
  };
  SolveEach(context, plan, next, solve, vectors, values);
}

FERRY_INSTANTIATE_FOR_DOUBLES(Eigh)

}  // namespace ferry::library
