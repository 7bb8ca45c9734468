// What the spectral routines share: copying batches of matrices to and from Eigen, and reporting failure.

#ifndef FERRY_RUNTIME_LIBRARY_SPECTRAL_H_
#define FERRY_RUNTIME_LIBRARY_SPECTRAL_H_

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <complex>
#include <type_traits>

#include <Eigen/Core>

#include "runtime/library/numbers.h"
#include "runtime/library/routines.h"
#include "runtime/library/team.h"

namespace ferry::library {

template <typename S>
using MatrixOf = std::conditional_t<kIsComplex<S>, Eigen::MatrixXcd, Eigen::MatrixXd>;

// An operand or result: a batch of row-major matrices. One that is not wanted takes no buffer and ignores writes.
template <typename S>
class MatrixBatch {
 public:
  MatrixBatch(Buffers& next, int64_t rows, int64_t columns, bool wanted = true)
      : data_(wanted ? next.Take<S>() : Array<S>{}), rows_(wanted ? rows : 0), columns_(columns) {}

  MatrixOf<S> Read(int64_t item) const {
    MatrixOf<S> matrix(rows_, columns_);
    ForEach(item, [&](int64_t i, int64_t j, int64_t at) {
      matrix(i, j) = __builtin_bit_cast(typename MatrixOf<S>::Scalar, data_.Get(at));
    });
    return matrix;
  }

  // From anything with an `operator()(row, column)`.
  template <typename Matrix>
  void Write(int64_t item, const Matrix& matrix) const {
    ForEach(item, [&](int64_t i, int64_t j, int64_t at) { data_.Set(at, __builtin_bit_cast(S, matrix(i, j))); });
  }

  void WriteNan(int64_t item) const {
    ForEach(item, [&](int64_t, int64_t, int64_t at) { data_.Set(at, FromParts<S>([](int) { return double{NAN}; })); });
  }

 private:
  template <typename Visit>
  void ForEach(int64_t item, Visit visit) const {
    for (int64_t i = 0, at = item * rows_ * columns_; i < rows_; ++i) {
      for (int64_t j = 0; j < columns_; ++j) visit(i, j, at++);
    }
  }

  Array<S> data_;
  int64_t rows_, columns_;
};

// Divides by a power of 2 near the largest element, and returns it. Eigen squares complex numbers without scaling.
template <typename Matrix>
double Normalize(Matrix& a) {
  const double size = std::exp2(std::ilogb(std::max(a.cwiseAbs().maxCoeff(), DBL_MIN)));
  a *= 1 / size;
  return size;
}

// Calls `solve(item)`, which writes the `results` and returns whether it succeeded. A failure gives NaN and status 1.
template <typename Solve, typename... Results>
void SolveEach(abi::Context* context, const FactorPlan& plan, Buffers next, Solve solve, const Results&... results) {
  const Array<int32_t> status = next.Take<int32_t>();
  ForEachItem(context, plan.sharing, plan.batch, next.workspace(), [&](int64_t item, Team, char*) {
    const bool solved = solve(item);
    if (!solved) (results.WriteNan(item), ...);
    status.Set(item, !solved);
  });
}

}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_SPECTRAL_H_
