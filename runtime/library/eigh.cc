// Eigenvalues and eigenvectors of Hermitian matrices, from their lower triangles: reflections make the matrix real and
// tridiagonal, and then turn the eigenvectors of that into its own.

#include "runtime/library/dense.h"
#include "runtime/library/tridiagonal_eigen.h"

namespace ferry::library {
namespace {

// Does a -= v w^H + w v^H in column k, and adds the column's part of a u to `product`. The column counts from the
// vector that holds its diagonal; below that it also stands for row k.
template <typename S>
FERRY_INLINE void UpdateAndMultiply(const Matrix<S>& a, int64_t k, Array<S> v, Array<S> w, Array<S> u,
                                    Array<S> product) {
  constexpr int64_t kWidth = Matrix<S>::kWidth;
  const Array<S> column = a.Column(k);
  const S v_k = Conj(v.Get(k)), w_k = Conj(w.Get(k)), minus_u_k = S{} - u.Get(k);
  VectorOf<S> minus_dot = {};
  for (int64_t top = k / kWidth * kWidth, i = top, end = a.rows; i < end; i += kWidth) {
    const VectorOf<S> part = MulSub(MulSub(Load(column + i), Load(v + i), w_k), Load(w + i), v_k);
    Store(column + i, part);
    minus_dot = MulSub(minus_dot, Conj(part), Load(u + i));
    if (i > top) Store(product + i, MulSub(Load(product + i), part, minus_u_k));
  }
  product.Set(k, product.Get(k) - SumOfLanes<S>(minus_dot));
}

// Leaves q^H a q, which is real, on the diagonal of `a` and below it, where q is the product of the `reflectors`. They
// start as zeros. Each step's update waits for the next step's pass over the lower triangle. Takes 2 columns of
// `memory`.
template <typename S>
void ReduceToTridiagonal(const Matrix<S>& a, const Matrix<S>& reflectors, Array<S> taus, char* memory) {
  const int64_t n = a.rows;
  Matrix<S> w = Matrix<S>::Carve(memory, n, 1), product = Matrix<S>::Carve(memory, n, 1);
  for (int64_t j = 0; j < n; ++j) {
    const Array<S> v = reflectors.Column(std::max<int64_t>(j - 1, 0)), u = reflectors.Column(j);
    for (int64_t i = 0; i < n; i += a.kWidth) Store(product.data + i, VectorOf<S>{});
    a.Subtract(a.Column(j), v, Conj(w(j, 0)), j, n);
    a.Subtract(a.Column(j), w.data, Conj(v.Get(j)), j, n);
    if (j + 1 == n) break;
    const S tau = ReflectBelowSubdiagonal(a, j, u);
    taus.Set(j, tau);
    for (int64_t k = j + 1; k < n; ++k) UpdateAndMultiply(a, k, v, w.data, u, product.data);
    product.Scale(0, tau);
    S dot = {};
    for (int64_t i = j + 1; i < n; ++i) dot = dot + Conj(product(i, 0)) * u.Get(i);
    a.Subtract(product.data, u, tau * dot * 0.5, j + 1, n);
    std::swap(w, product);
  }
}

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
    const Matrix<S> a = Matrix<S>::Carve(memory, n, n), q = Matrix<S>::Carve(memory, n, wants_vectors ? n : 0);
    const double size = a.FillScaled([&](int64_t i, int64_t j) {
      const S lower = matrices.Get(item, std::max(i, j), std::min(i, j));
      return i > j ? lower : i < j ? Conj(lower) : FromReal<S>(RealPart(lower));
    });
    if (size == 0) return false;
    const Matrix<S> reflectors = Matrix<S>::Carve(memory, n, n);
    const Array<S> taus = Matrix<S>::Carve(memory, n, 1).data;
    ReduceToTridiagonal(a, reflectors, taus, memory);

    double *d = reinterpret_cast<double*>(memory), *e = d + n;
    for (int64_t i = 0; i < n; ++i) d[i] = RealPart(a(i, i));
    for (int64_t i = 0; i + 1 < n; ++i) e[i] = RealPart(a(i + 1, i));
    if (!TridiagonalEigen(d, e, q.RealPlane(), a.RealPlane(), vectors.Room(item), team).Solve(0, n)) return false;
    SortWithColumns(d, n, [](double x, double y) { return x < y; }, q.RealPlane());
    team.ForPieces(q.columns, kReflectedPanel,
                   [&](int64_t begin, int64_t end) { q.ReflectBack(reflectors, taus, n - 1, 1, begin, end); });
    if (wants_vectors) vectors.Write(item, q);
    values.Write(item, [&](int64_t i, int64_t) { return size * d[i]; });
    return true;
  };
  SolveEach(context, plan, next, solve, vectors, values);
}

FERRY_INSTANTIATE_FOR_DOUBLES(Eigh)

}  // namespace ferry::library
