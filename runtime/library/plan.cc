#include "runtime/library/plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace ferry::library {
namespace {

template <typename Plan>
Call MakeCall(std::string symbol, const Plan& plan, int64_t item_bytes) {
  Call call = {std::move(symbol), std::vector<int64_t>(sizeof(plan) / sizeof(int64_t))};
  std::memcpy(call.parameters.data(), &plan, sizeof(plan));
  (plan.sharing == Sharing::kAcross ? call.worker_scratch_bytes : call.workspace_bytes) = item_bytes;
  call.is_serial = plan.sharing == Sharing::kNone;
  return call;
}

constexpr int64_t kMaxInLanes = 32;  // a vector of larger matrices leaves L1

int PartsOf(const Matrices& a) { return a.complex ? 2 : 1; }

std::string SuffixOf(const Matrices& a) {
  return (a.complex ? "c" : "f") + std::to_string(8 * a.part_bytes * PartsOf(a));
}

// Of one multiply-add in a full vector.
double MultiplyAddNanoseconds(const Matrices& a) { return 0.006 * a.part_bytes * PartsOf(a) * PartsOf(a); }

// For a dense factorization that makes `steps` passes over its matrix.
Sharing ShareFactorization(const Matrices& a, int64_t columns, int64_t steps) {
  return ChooseSharing(a.batch, 40 + a.n * (10 + columns * (0.5 + steps * MultiplyAddNanoseconds(a))), true);
}

Call PlanReflections(const std::string& name, const Matrices& a, int64_t columns, int64_t reflectors) {
  const FactorPlan plan = {
      a.batch, a.n, columns, reflectors, Vectors::kNone, ShareFactorization(a, columns, reflectors)};
  const int64_t column_bytes = RoundUp(a.n * a.part_bytes, kMaxVectorBytes) * PartsOf(a);
  return MakeCall(name + SuffixOf(a), plan, (columns + reflectors) * column_bytes);
}

// A vector costs the same however few of its lanes are used, and a larger matrix alone fills vectors better.
bool FactorsInLanes(const Matrices& a, int64_t columns) {
  constexpr int64_t kMaxElements = 400, kElementsPerUsedLane = 50;
  const int64_t elements = a.n * columns;
  return elements > 0 && elements <= kMaxElements && a.batch >= 2 + elements / kElementsPerUsedLane;
}

// Each lane holds `copies` of a matrix, and a number for each reflector.
Call PlanInLanes(const std::string& name, const Matrices& a, int64_t columns, int64_t reflectors, int copies) {
  const int64_t lanes = kMaxVectorBytes / a.part_bytes, elements = a.n * columns;
  const double nanoseconds = 30 + elements * (2 + std::min(a.n, columns) * lanes * MultiplyAddNanoseconds(a));
  const Sharing sharing = ChooseSharing(CeilDiv(a.batch, lanes), nanoseconds, false);
  return MakeCall(name + "in_lanes_" + SuffixOf(a),
                  FactorPlan{a.batch, a.n, columns, reflectors, Vectors::kNone, sharing},
                  (copies * elements + reflectors) * kMaxVectorBytes * PartsOf(a));
}

Call PlanSpectral(const std::string& name, const Matrices& a, int64_t columns, Vectors vectors, int64_t item_bytes) {
  constexpr int64_t kMinSharedOrder = 96;
  const Sharing sharing = ChooseSharing(a.batch, 500 + 3.0 * a.n * columns * std::min(a.n, columns),
                                        a.batch == 1 && a.n >= kMinSharedOrder);
  return MakeCall(name + SuffixOf(a), FactorPlan{a.batch, a.n, columns, 0, vectors, sharing}, item_bytes);
}

// Of each part of a square matrix, its vectors, its reflectors and a few more columns.
int64_t EigenproblemBytes(int64_t n) { return (3 * n + 3) * DenseColumnBytes(n); }

}  // namespace

Isa HostIsa() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("x86-64-v4")) return Isa::avx512;
  if (__builtin_cpu_supports("x86-64-v3")) return Isa::avx2;
#endif
  return Isa::baseline;
}

Sharing ChooseSharing(int64_t items, double nanoseconds, bool divisible) {
  // Sharing one item takes many forks. It pays where items are few, and saves memory where they are huge.
  constexpr double kWorthAFork = 15e3, kWorthManyForks = 60e3, kHuge = 5e6;
  constexpr int64_t kFewItems = 4;
  if (divisible && nanoseconds >= (items < kFewItems ? kWorthManyForks : kHuge)) return Sharing::kWithin;
  return items > 1 && items * nanoseconds >= kWorthAFork ? Sharing::kAcross : Sharing::kNone;
}

Call PlanArgsort(const ArgsortProblem& problem) {
  const int64_t sign = problem.key_bytes == 4 ? INT32_MIN : INT64_MIN;
  ArgsortPlan plan = {.rows = problem.rows, .length = problem.length, .k = problem.k, .capacity = problem.length};
  plan.flip = (problem.kind == KeyKind::kUnsigned ? sign : 0) ^ (problem.descending ? -1 : 0);
  plan.flip_if_negative = problem.kind == KeyKind::kFloat ? ~sign : 0;

  // Larger groups leave fewer minima to sort, but more keys to read again.
  constexpr int64_t kLeastGroup = 16, kLeastGroupedLength = 129;
  const int64_t ratio = plan.length / std::max<int64_t>(plan.k, 1);
  int64_t groups = 0;
  if (ratio >= 2 * kLeastGroup && plan.length >= kLeastGroupedLength) {
    plan.group = std::bit_floor<uint64_t>(std::min<int64_t>(ratio / 2, std::sqrt(32.0 * ratio)));
    groups = CeilDiv(plan.length, plan.group);
    plan.capacity = std::max(groups, plan.k * plan.group);
  }
  plan.capacity = RoundUp(plan.capacity, kMaxVectorBytes / sizeof(int64_t));
  plan.sharing = ChooseSharing(plan.rows, 10 + plan.length * (plan.group > 0 ? 0.1 : 1) + plan.k * 3.0, true);
  return MakeCall("ferry_argsort_" + std::to_string(8 * problem.key_bytes), plan,
                  2 * plan.capacity * sizeof(int64_t) + groups * problem.key_bytes);
}

Call PlanCholesky(const Matrices& a) {
  constexpr int64_t kMaxScalar = 10;
  const int64_t n = a.n, lanes = kMaxVectorBytes / a.part_bytes;
  const double nanoseconds = n * n * (0.3 + n / 6.0 * MultiplyAddNanoseconds(a));
  CholeskyPlan plan = {a.batch, n, CholeskyMethod::kScalar, Sharing::kNone};
  int64_t plane_bytes = 0;
  if (n > 0 && n <= kMaxInLanes && a.batch >= (n <= kMaxScalar ? 3 : lanes / 2)) {
    plan.method = CholeskyMethod::kLanes;
    plan.sharing = ChooseSharing(CeilDiv(a.batch, lanes), lanes * nanoseconds, false);
    plane_bytes = n * n * kMaxVectorBytes;
  } else if (n > kMaxScalar) {
    plan.method = CholeskyMethod::kStrips;
    plan.sharing = ChooseSharing(a.batch, nanoseconds, true);
    const int64_t block = kStripBytes / a.part_bytes, blocks = CeilDiv(n, block);
    plane_bytes = blocks * (blocks + 1) / 2 * block * kStripBytes;
  }
  return MakeCall("ferry_cholesky_" + SuffixOf(a), plan, plane_bytes * PartsOf(a));
}

Call PlanTriangularSolve(const Matrices& a, int64_t columns, SolveOptions options) {
  const int64_t n = a.n, lanes = kMaxVectorBytes / a.part_bytes;
  TriangularSolvePlan plan = {.batch = a.batch,
                              .n = n,
                              .columns = columns,
                              .row_stride = options.transpose ? 1 : n,
                              .column_stride = options.transpose ? n : 1,
                              .lower = options.lower != options.transpose,
                              .unit_diagonal = options.unit_diagonal};
  const int64_t vectors = CeilDiv(columns, lanes);
  const double vector_nanoseconds = n * (4 + n / 2.0 * lanes * MultiplyAddNanoseconds(a));
  const double column_nanoseconds = n * (10 + n * 2.0 * MultiplyAddNanoseconds(a));
  int64_t plane_bytes = 0;
  if (n > 0 && columns > 0 && n <= kMaxInLanes && columns <= lanes / 4 && a.batch >= lanes / 2) {
    plan.method = SolveMethod::kLanes;
    plan.sharing = ChooseSharing(CeilDiv(a.batch, lanes), 2.0 * n * (n + 2 * columns) * PartsOf(a), false);
    plane_bytes = n * (n + columns) * kMaxVectorBytes;
  } else if (n <= kMaxTinySolve && vectors <= 4) {
    plan.method = SolveMethod::kTiny;
    plan.sharing = ChooseSharing(a.batch, vectors * vector_nanoseconds, false);
  } else if (columns * column_nanoseconds < vector_nanoseconds) {
    plan.method = SolveMethod::kColumns;
    plan.sharing = ChooseSharing(a.batch * columns, column_nanoseconds, true);
    plane_bytes = RoundUp(n, lanes) * a.part_bytes;
  } else {
    plan.method = SolveMethod::kStrips;
    plan.sharing = ChooseSharing(a.batch * vectors, vector_nanoseconds, false);
    plane_bytes = n * kStripBytes;
  }
  return MakeCall("ferry_triangular_solve_" + SuffixOf(a), plan, plane_bytes * PartsOf(a));
}

Call PlanLu(const Matrices& a, int64_t columns) {
  if (FactorsInLanes(a, columns)) return PlanInLanes("ferry_lu_", a, columns, 0, 1);
  const FactorPlan plan = {
      a.batch, a.n, columns, 0, Vectors::kNone, ShareFactorization(a, columns, std::min(a.n, columns) / 3)};
  return MakeCall("ferry_lu_" + SuffixOf(a), plan, a.n * RoundUp(columns * a.part_bytes, kStripBytes) * PartsOf(a));
}

Call PlanQr(const Matrices& a, int64_t columns) {
  if (FactorsInLanes(a, columns)) return PlanInLanes("ferry_qr_", a, columns, std::min(a.n, columns), 1);
  return PlanReflections("ferry_qr_", a, columns, std::min(a.n, columns));
}

Call PlanPivotedQr(const Matrices& a, int64_t columns) {
  return PlanReflections("ferry_pivoted_qr_", a, columns, std::min(a.n, columns));
}

Call PlanHessenberg(const Matrices& a) { return PlanReflections("ferry_hessenberg_", a, a.n, a.n); }

Call PlanHouseholderProduct(const Matrices& a, int64_t columns, int64_t reflectors) {
  if (FactorsInLanes(a, columns)) return PlanInLanes("ferry_householder_product_", a, columns, reflectors, 2);
  return PlanReflections("ferry_householder_product_", a, columns, reflectors);
}

Call PlanTridiagonalSolve(const Matrices& a, int64_t columns, bool perturb) {
  const Sharing sharing = ChooseSharing(a.batch, a.n * (10.0 + 2 * columns), false);
  return MakeCall("ferry_tridiagonal_solve_" + SuffixOf(a),
                  FactorPlan{a.batch, a.n, columns, 0, Vectors::kNone, sharing, perturb}, 0);
}

Call PlanEigh(const Matrices& a, Vectors vectors) {
  return PlanSpectral("ferry_eigh_", a, a.n, vectors, EigenproblemBytes(a.n) * PartsOf(a));
}

Call PlanEig(const Matrices& a, Vectors vectors) {
  return PlanSpectral("ferry_eig_", a, a.n, vectors, EigenproblemBytes(a.n) * 2);
}

Call PlanSchur(const Matrices& a) {
  return PlanSpectral("ferry_schur_", a, a.n, Vectors::kAll, EigenproblemBytes(a.n) * PartsOf(a));
}

Call PlanSvd(const Matrices& a, int64_t columns, Vectors vectors) {
  const int64_t m = std::max(a.n, columns), n = std::min(a.n, columns);
  const int64_t long_vectors = vectors == Vectors::kAll ? m : vectors == Vectors::kSome ? n : 0;
  const int64_t part_bytes = (n + long_vectors + 1) * DenseColumnBytes(m) + (2 * n + 4) * DenseColumnBytes(n);
  return PlanSpectral("ferry_svd_", a, columns, vectors, part_bytes * PartsOf(a));
}

Call PlanLinalg(const LinalgProblem& problem) {
  const Matrices a = {problem.part_bytes, problem.complex, problem.batch, problem.rows};
  const int64_t columns = problem.columns;
  // clang-format off
  switch (problem.routine) {
    case Routine::kCholesky: return PlanCholesky(a);
    case Routine::kTriangularSolve:
      return PlanTriangularSolve(a, columns, {problem.lower, problem.transpose, problem.unit_diagonal});
    case Routine::kLu: return PlanLu(a, columns);
    case Routine::kQr: return PlanQr(a, columns);
    case Routine::kPivotedQr: return PlanPivotedQr(a, columns);
    case Routine::kHouseholderProduct: return PlanHouseholderProduct(a, columns, problem.reflectors);
    case Routine::kHessenberg: return PlanHessenberg(a);
    case Routine::kTridiagonalSolve: return PlanTridiagonalSolve(a, columns);
    case Routine::kPerturbedTridiagonalSolve: return PlanTridiagonalSolve(a, columns, /*perturb=*/true);
    case Routine::kEigh: return PlanEigh(a, problem.skips_vectors ? Vectors::kNone : Vectors::kSome);
    case Routine::kEigValues: return PlanEig(a, Vectors::kNone);
    case Routine::kEigRight: return PlanEig(a, Vectors::kSome);
    case Routine::kEigBoth: return PlanEig(a, Vectors::kAll);
    case Routine::kSchur: return PlanSchur(a);
    case Routine::kSvdValues: return PlanSvd(a, columns, Vectors::kNone);
    case Routine::kSvdThin: return PlanSvd(a, columns, Vectors::kSome);
    case Routine::kSvdFull: return PlanSvd(a, columns, Vectors::kAll);
  }
  // clang-format on
}

}  // namespace ferry::library
