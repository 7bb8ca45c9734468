#include "runtime/cuda/host_linalg.h"

#include <algorithm>
#include <string_view>

#include <absl/strings/str_split.h>

#include "runtime/float_mode.h"
#include "runtime/library/library.h"
#include "runtime/library/plan.h"

namespace ferry::cuda {
namespace {

using proto::cuda::Linalg;

// By routine. An array is a letter for its type (x: real or complex, as the command says; r: real; c: complex; i: i32),
// and then its rows and columns: m and n are the command's, k is the lesser of them, l is m - 1, and j is the
// reflectors.
constexpr std::pair<const char*, const char*> kSignatures[Linalg::Routine_ARRAYSIZE] = {
    {"xmm", "xmm"},
    {"xmm xmn", "xmn"},
    {"xmn", "xmn ik1 i11"},
    {"xmn", "xmn xk1"},
    {"xmn xj1", "xmn"},
    {"xm1 xm1 xm1 xmn", "xm1 xm1 xm1 xmn i11"},
    {"xmm", "xmm rm1 i11"},
    {"xmm", "cm1 i11"},
    {"xmm", "cm1 cmm i11"},
    {"xmm", "cm1 cmm cmm i11"},
    {"xmn", "rk1 i11"},
    {"xmn", "rk1 xmk xkn i11"},
    {"xmn", "rk1 xmm xnn i11"},
    {"xmn xn1", "xmn in1 xk1"},
    {"xmm", "xmm xl1"},
    {"xmm", "xmm xmm cm1 i11"},
    {"xm1 xm1 xm1 xmn", "xm1 xm1 xm1 xmn i11"},
};

std::vector<LinalgArray> ArraysOf(const char* signature, const LinalgSpec& linalg) {
  const int64_t sizes[] = {linalg.rows,
                           linalg.columns,
                           std::min(linalg.rows, linalg.columns),
                           std::max<int64_t>(linalg.rows - 1, 0),
                           linalg.reflectors,
                           1};
  const auto size_of = [&](char letter) { return sizes[std::string_view("mnklj1").find(letter)]; };
  std::vector<LinalgArray> arrays;
  for (absl::string_view array : absl::StrSplit(signature, ' ')) {
    const bool complex = array[0] == 'c' || (array[0] == 'x' && linalg.complex);
    arrays.push_back({size_of(array[1]), size_of(array[2]), complex ? 2 : 1, array[0] == 'i' ? 4 : linalg.part_bytes,
                      array[0] == 'i'});
  }
  return arrays;
}

library::Call Plan(const LinalgSpec& linalg) {
  using library::Vectors;
  const library::Matrices a = {linalg.part_bytes, linalg.complex, linalg.batch, linalg.rows};
  const int64_t columns = linalg.columns;
  switch (linalg.routine) {
    case Linalg::CHOLESKY:
      return library::PlanCholesky(a);
    case Linalg::TRIANGULAR_SOLVE:
      return library::PlanTriangularSolve(a, columns, {linalg.lower, linalg.transpose, linalg.unit_diagonal});
    case Linalg::LU:
      return library::PlanLu(a, columns);
    case Linalg::QR:
      return library::PlanQr(a, columns);
    case Linalg::HOUSEHOLDER_PRODUCT:
      return library::PlanHouseholderProduct(a, columns, linalg.reflectors);
    case Linalg::TRIDIAGONAL_SOLVE:
    case Linalg::PERTURBED_TRIDIAGONAL_SOLVE:
      return library::PlanTridiagonalSolve(a, columns, linalg.routine == Linalg::PERTURBED_TRIDIAGONAL_SOLVE);
    case Linalg::PIVOTED_QR:
      return library::PlanPivotedQr(a, columns);
    case Linalg::HESSENBERG:
      return library::PlanHessenberg(a);
    case Linalg::SCHUR:
      return library::PlanSchur(a);
    case Linalg::EIGH:
      return library::PlanEigh(a);
    // Each family is listed in the order of Vectors.
    case Linalg::EIG_VALUES:
    case Linalg::EIG_RIGHT:
    case Linalg::EIG_BOTH:
      return library::PlanEig(a, static_cast<Vectors>(linalg.routine - Linalg::EIG_VALUES));
    default:
      return library::PlanSvd(a, columns, static_cast<Vectors>(linalg.routine - Linalg::SVD_VALUES));
  }
}

struct alignas(abi::kAlignment) Line {
  char bytes[abi::kAlignment];
};

}  // namespace

LinalgArrays::LinalgArrays(const LinalgSpec& linalg)
    : operands(ArraysOf(kSignatures[linalg.routine].first, linalg)),
      results(ArraysOf(kSignatures[linalg.routine].second, linalg)) {}

void RunOnHost(const LinalgSpec& linalg, std::vector<void*> buffers) {
  const library::Call call = Plan(linalg);
  std::vector<Line> workspace(call.workspace_bytes / sizeof(Line) + 1),
      scratch(call.worker_scratch_bytes / sizeof(Line) + 1);
  buffers.push_back(workspace.data());
  const int32_t never = 0;
  abi::Context context{.scratch = scratch.data()->bytes, .stop = &never};
  context.parallel_for = [](abi::Context* context, abi::Task task, void* const* arguments, int64_t count) {
    task(arguments, 0, count, context->scratch);
  };
  const ScopedIeeeMode ieee;
  std::ranges::find(library::Symbols(), call.symbol + SuffixOf(library::HostIsa()), &library::Symbol::name)
      ->function(&context, buffers.data(), call.parameters.data());
}

}  // namespace ferry::cuda
