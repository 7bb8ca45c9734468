// The singular value decomposition.

#include <algorithm>

#include <Eigen/SVD>

#include "runtime/library/spectral.h"

namespace ferry::library {

template <typename S>
void Svd(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  using Matrix = MatrixOf<S>;
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  const int64_t m = plan.rows, n = plan.columns, k = std::min(m, n);
  const bool any = plan.vectors != Vectors::kNone, all = plan.vectors == Vectors::kAll;
  Buffers next(buffers);
  const MatrixBatch<S> matrices(next, m, n);
  const MatrixBatch<double> values(next, k, 1);
  const MatrixBatch<S> left(next, m, all ? m : k, any), right(next, all ? n : k, n, any);
  const auto solve = [&](int64_t item) {
    if (k == 0) {
      left.Write(item, Matrix::Identity(m, m));
      right.Write(item, Matrix::Identity(n, n));
      return true;
    }
    const Matrix a = matrices.Read(item);
    if (!a.allFinite()) return false;
    const Eigen::BDCSVD<Matrix> svd(a, all   ? Eigen::ComputeFullU | Eigen::ComputeFullV
                                       : any ? Eigen::ComputeThinU | Eigen::ComputeThinV
                                             : 0);
    if (svd.info() != Eigen::Success) return false;
    values.Write(item, svd.singularValues());
    if (any) {
      left.Write(item, svd.matrixU());
      right.Write(item, svd.matrixV().adjoint());
    }
    return true;
  };
  SolveEach(context, plan, next, solve, values, left, right);
}

template void Svd<FERRY_NUMBER>(abi::Context*, void* const*, const int64_t*);

}  // namespace ferry::library
