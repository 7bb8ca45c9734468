// Plans calls of the library's routines at compile time: picks a method, makes its tables and sizes its memory.
// mlir/hlo/ir/ops.td says what the routines compute.

#ifndef FERRY_RUNTIME_LIBRARY_PLAN_H_
#define FERRY_RUNTIME_LIBRARY_PLAN_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/library/common/routines.h"

namespace ferry::library {

// The workspace and the scratch must have abi::kAlignment.
struct Call {
  std::string symbol;  // Without the suffix of isa.h
  std::vector<int64_t> parameters;
  int64_t workspace_bytes = 0;
  int64_t worker_scratch_bytes = 0;
  bool is_serial = false;  // if it is known to stay on the calling thread
};

// The best that this machine runs.
Isa HostIsa();

enum class KeyKind { kSigned, kUnsigned, kFloat };

struct ArgsortProblem {
  KeyKind kind;
  int key_bytes;  // 4 or 8
  int64_t rows, length, k;
  bool descending;
};
Call PlanArgsort(const ArgsortProblem& problem);

// `part_bytes` is 4 for f32 and 8 for f64.
Call PlanFft(FftKind kind, int part_bytes, int64_t batch, std::span<const int64_t> lengths);

Call PlanAttention(const AttentionProblem& problem);

// `batch` matrices of n by n.
struct Matrices {
  int part_bytes;
  bool complex;
  int64_t batch, n;
};
Call PlanCholesky(const Matrices& a);

struct SolveOptions {
  bool lower, transpose, unit_diagonal;
};
Call PlanTriangularSolve(const Matrices& a, int64_t columns, SolveOptions options);

// Here `a.n` is the number of rows.
Call PlanLu(const Matrices& a, int64_t columns);
Call PlanQr(const Matrices& a, int64_t columns);
Call PlanPivotedQr(const Matrices& a, int64_t columns);
Call PlanHessenberg(const Matrices& a);
Call PlanHouseholderProduct(const Matrices& a, int64_t columns, int64_t reflectors);
Call PlanTridiagonalSolve(const Matrices& a, int64_t columns, bool perturb = false);

// These have f64 parts.
Call PlanEigh(const Matrices& a, Vectors vectors = Vectors::kSome);  // kNone leaves their buffers unwritten
Call PlanEig(const Matrices& a, Vectors vectors);
Call PlanSchur(const Matrices& a);
Call PlanSvd(const Matrices& a, int64_t columns, Vectors vectors);

// Any of the above but sorts and transforms. The numbers are those of proto::cuda::Linalg::Routine.
enum class Routine : uint8_t {
  kCholesky,
  kTriangularSolve,
  kLu,
  kQr,
  kHouseholderProduct,
  kTridiagonalSolve,
  kEigh,
  kEigValues,
  kEigRight,
  kEigBoth,
  kSvdValues,
  kSvdThin,
  kSvdFull,
  kPivotedQr,
  kHessenberg,
  kSchur,
  kPerturbedTridiagonalSolve,
};
struct LinalgProblem {
  Routine routine;
  int part_bytes = 0;
  bool complex = false;
  int64_t batch = 0, rows = 0, columns = 0;  // Of the right-hand sides of a solve, and otherwise of the first operand
  int64_t reflectors = 0;                    // Of a Householder product
  bool lower = false, transpose = false, unit_diagonal = false;  // Of a triangular solve
  bool skips_vectors = false;                                    // Of kEigh: nothing reads them
};
Call PlanLinalg(const LinalgProblem& problem);

// For work of about `nanoseconds` on each of `items`, which all threads can share only if it is `divisible`.
Sharing ChooseSharing(int64_t items, double nanoseconds, bool divisible);

}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_PLAN_H_
