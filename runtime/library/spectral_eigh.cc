// Eigenvalues and eigenvectors of Hermitian matrices, from their lower triangles.

#include <Eigen/Eigenvalues>

#include "runtime/library/spectral.h"

namespace ferry::library {

template <typename S>
void Eigh(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  const int64_t n = plan.rows;
  Buffers next(buffers);
  const MatrixBatch<S> matrices(next, n, n), vectors(next, n, n);
  const MatrixBatch<double> values(next, n, 1);
  const auto solve = [&](int64_t item) {
    if (n == 0) return true;
    MatrixOf<S> a = matrices.Read(item);
    for (int64_t j = 0; j < n; ++j) {
      a.col(j).head(j).setZero();
      a(j, j) = std::real(a(j, j));
    }
    if (!a.allFinite()) return false;
    const double size = Normalize(a);
    const Eigen::SelfAdjointEigenSolver<MatrixOf<S>> solver(a);
    vectors.Write(item, solver.eigenvectors());
    values.Write(item, size * solver.eigenvalues());
    return solver.info() == Eigen::Success;
  };
  SolveEach(context, plan, next, solve, vectors, values);
}

template void Eigh<FERRY_NUMBER>(abi::Context*, void* const*, const int64_t*);

}  // namespace ferry::library
