// Eigenvalues, eigenvectors and Schur forms of general matrices, as LAPACK's geev and gees give them. Eigen finds the
// Schur form. Its own eigensolvers neither balance nor give left eigenvectors, so those steps are here.

#include <algorithm>
#include <cfloat>

#include <Eigen/Eigenvalues>

#include "runtime/library/spectral.h"

namespace ferry::library {
namespace {

using Number = std::complex<double>;
using Eigen::MatrixXcd;
using Eigen::VectorXcd;
using Eigen::VectorXd;

// Replaces `a` by D^-1 a D, whose rows are about as large as its columns, and returns D. Powers of 2 keep this exact.
template <typename Matrix>
VectorXd Balance(Matrix& a) {
  VectorXd scales = VectorXd::Ones(a.rows());
  for (bool changed = true; std::exchange(changed, false);) {
    for (int64_t i = 0; i < a.rows(); ++i) {
      const double column = a.col(i).norm(), row = a.row(i).norm();
      if (column == 0 || row == 0) continue;
      const double factor = std::exp2((std::ilogb(row) - std::ilogb(column)) / 2);
      if (column * factor + row / factor >= 0.95 * (column + row) || std::abs(std::ilogb(scales(i) * factor)) > 400)
        continue;
      a.col(i) *= factor;
      a.row(i) /= factor;
      scales(i) *= factor;
      changed = true;
    }
  }
  return scales;
}

// a = u t u^H, with t upper triangular. `u` is empty if it is not wanted.
struct Triangular {
  MatrixXcd t, u;
};

[[maybe_unused]] bool Decompose(const MatrixXcd& a, bool with_u, Triangular& schur) {
  const Eigen::HessenbergDecomposition<MatrixXcd> reduction(a);
  // A matrix of low rank leaves rounding errors of rounding errors, on which the iteration would underflow.
  MatrixXcd h = reduction.matrixH();
  for (Number& element : h.reshaped()) element = std::norm(element) < 1e-140 ? 0 : element;
  Eigen::ComplexSchur<MatrixXcd> solver(a.rows());
  solver.computeFromHessenberg(h, with_u ? MatrixXcd(reduction.matrixQ()) : MatrixXcd(), with_u);
  schur.t = solver.matrixT();
  if (with_u) schur.u = solver.matrixU();
  return solver.info() == Eigen::Success;
}

// Complex eigenvalues come in exact conjugate pairs, the one with the positive imaginary part first.
[[maybe_unused]] bool Decompose(const Eigen::MatrixXd& a, bool with_u, Triangular& schur) {
  const Eigen::RealSchur<Eigen::MatrixXd> solver(a, with_u);
  if (solver.info() != Eigen::Success) return false;
  MatrixXcd& t = schur.t = solver.matrixT().cast<Number>();
  if (with_u) schur.u = solver.matrixU().cast<Number>();
  for (int64_t i = 0; i + 1 < t.rows(); ++i) {
    if (t(i + 1, i) == 0.0) continue;
    const Eigen::Matrix2d block = solver.matrixT().block<2, 2>(i, i);
    const double half_gap = (block(0, 0) - block(1, 1)) / 2;
    const Number value(block(1, 1) + half_gap, std::sqrt(std::abs(half_gap * half_gap + block(0, 1) * block(1, 0))));
    Eigen::JacobiRotation<Number> rotation;
    rotation.makeGivens(value - block(1, 1), block(1, 0));
    t.applyOnTheLeft(i, i + 1, rotation.adjoint());
    t.applyOnTheRight(i, i + 1, rotation);
    if (with_u) schur.u.applyOnTheRight(i, i + 1, rotation);
    t(i, i) = value;
    t(i + 1, i + 1) = std::conj(value);
    t(i + 1, i) = 0;
  }
  return true;
}

// The right eigenvectors of D a D^-1, with length 1 and their largest element real.
MatrixXcd Eigenvectors(const Triangular& schur, const VectorXd& scales, bool real) {
  const MatrixXcd& t = schur.t;
  MatrixXcd vectors = MatrixXcd::Zero(t.rows(), t.rows());
  for (int64_t j = 0; j < t.rows(); ++j) {
    auto vector = vectors.col(j);
    if (real && j > 0 && t(j, j).imag() < 0) {
      vector = vectors.col(j - 1).conjugate();
      continue;
    }
    // Back substitution. A repeated eigenvalue is moved a little, and what then grows is scaled back.
    const double least_gap = std::max(DBL_EPSILON * std::abs(t(j, j)), 1e-100);
    VectorXcd x = VectorXcd::Zero(j + 1);
    for (int64_t i = j; i >= 0; --i) {
      const Number gap = t(j, j) - t(i, i);
      x(i) = i == j ? 1.0 : x(i) / (std::abs(gap) < least_gap ? least_gap : gap);
      if (const double size = std::abs(x(i)); size > 1e10) x /= size;
      x.head(i) += x(i) * t.col(i).head(i);
    }
    for (int64_t i = 0; i <= j; ++i) vector += x(i) * schur.u.col(i);
    vector.array() *= scales.array();
    Eigen::Index largest;
    vector.cwiseAbs2().maxCoeff(&largest);
    const double sign = vector(largest).real() < 0 ? -1 : 1;
    vector *= sign / vector(largest);
    vector(largest) = sign;
    if (real && t(j, j).imag() == 0) vector.imag().setZero();
    vector /= vector.norm();
  }
  return vectors;
}

// The left eigenvectors are the right ones of a^H. Its Schur form is t^H, once the order is reversed.
MatrixXcd LeftEigenvectors(const Triangular& schur, const VectorXd& scales, bool real) {
  return Eigenvectors({schur.t.adjoint().reverse(), schur.u.rowwise().reverse()}, scales.cwiseInverse(), real)
      .rowwise()
      .reverse();
}

// Replaces `a` by its Schur form.
[[maybe_unused]] bool ToSchurForm(MatrixXcd& a, MatrixXcd& u, VectorXcd& values) {
  Triangular schur;
  if (!Decompose(a, true, schur)) return false;
  a = schur.t.triangularView<Eigen::Upper>();
  u = schur.u;
  values = a.diagonal();
  return true;
}

// A pair of complex eigenvalues stays a block of 2 by 2, which a rotation gives equal elements on its diagonal.
[[maybe_unused]] bool ToSchurForm(Eigen::MatrixXd& a, Eigen::MatrixXd& u, VectorXcd& values) {
  const Eigen::RealSchur<Eigen::MatrixXd> solver(a, true);
  if (solver.info() != Eigen::Success) return false;
  a = solver.matrixT();
  u = solver.matrixU();
  values = a.diagonal().cast<Number>();
  for (int64_t i = 0; i + 1 < a.rows(); ++i) {
    if (a(i + 1, i) == 0) continue;
    const double gap = a(i, i) - a(i + 1, i + 1),
                 angle = gap == 0 ? 0 : std::atan(gap / (a(i, i + 1) + a(i + 1, i))) / 2;
    const Eigen::JacobiRotation<double> rotation(std::cos(angle), std::sin(angle));
    a.applyOnTheLeft(i, i + 1, rotation.adjoint());
    a.applyOnTheRight(i, i + 1, rotation);
    u.applyOnTheRight(i, i + 1, rotation);
    a(i, i) = a(i + 1, i + 1) = (a(i, i) + a(i + 1, i + 1)) / 2;
    values(i) = {a(i, i), std::sqrt(std::abs(a(i, i + 1) * a(i + 1, i)))};
    values(i + 1) = std::conj(values(i));
  }
  return true;
}

}  // namespace

template <typename S>
void Schur(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  const int64_t n = plan.rows;
  Buffers next(buffers);
  const MatrixBatch<S> matrices(next, n, n), forms(next, n, n), vectors(next, n, n);
  const MatrixBatch<Complex<double>> values(next, n, 1);
  const auto solve = [&](int64_t item) {
    if (n == 0) return true;
    MatrixOf<S> a = matrices.Read(item), u;
    if (!a.allFinite()) return false;
    const double size = Normalize(a);
    VectorXcd eigenvalues;
    if (!ToSchurForm(a, u, eigenvalues)) return false;
    forms.Write(item, [&](int64_t i, int64_t j) { return size * a(i, j); });
    vectors.Write(item, u);
    values.Write(item, [&](int64_t i, int64_t) { return size * eigenvalues(i); });
    return true;
  };
  SolveEach(context, plan, next, solve, forms, vectors, values);
}

template <typename S>
void Eig(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  const int64_t n = plan.rows;
  const bool any = plan.vectors != Vectors::kNone, all = plan.vectors == Vectors::kAll;
  Buffers next(buffers);
  const MatrixBatch<S> matrices(next, n, n);
  const MatrixBatch<Complex<double>> values(next, n, 1), left(next, n, n, all), right(next, n, n, any);
  const auto solve = [&](int64_t item) {
    if (n == 0) return true;
    MatrixOf<S> a = matrices.Read(item);
    if (!a.allFinite()) return false;
    const double size = Normalize(a);
    const VectorXd scales = Balance(a);
    Triangular schur;
    if (!Decompose(a, any, schur)) return false;
    values.Write(item, [&](int64_t i, int64_t) { return size * schur.t(i, i); });
    if (all) left.Write(item, LeftEigenvectors(schur, scales, !kIsComplex<S>));
    if (any) right.Write(item, Eigenvectors(schur, scales, !kIsComplex<S>));
    return true;
  };
  SolveEach(context, plan, next, solve, values, left, right);
}

template void Schur<FERRY_NUMBER>(abi::Context*, void* const*, const int64_t*);
template void Eig<FERRY_NUMBER>(abi::Context*, void* const*, const int64_t*);

}  // namespace ferry::library
