#include "runtime/cuda/driver/host_linalg.h"

#include <algorithm>

#include "runtime/library/library.h"
#include "runtime/library/plan.h"
#include "runtime/os/float_mode.h"

namespace ferry::cuda {
namespace {

using proto::cuda::Linalg;

// The kinds of arrays that a command's routine takes and gives.
struct Arrays {
  // Real or complex, as the command says.
  LinalgArray Elements(int64_t rows, int64_t columns = 1) const {
    return {rows, columns, linalg.complex ? 2 : 1, linalg.part_bytes, false};
  }
  LinalgArray Reals(int64_t rows) const { return {rows, 1, 1, linalg.part_bytes, false}; }
  LinalgArray Complexes(int64_t rows, int64_t columns = 1) const {
    return {rows, columns, 2, linalg.part_bytes, false};
  }
  static LinalgArray Integers(int64_t rows) { return {rows, 1, 1, sizeof(int32_t), true}; }

  std::vector<LinalgArray> Operands() const {
    if (linalg.routine == Linalg::TRIANGULAR_SOLVE) return {Elements(m, m), matrix};
    if (linalg.routine == Linalg::HOUSEHOLDER_PRODUCT) return {matrix, Elements(linalg.reflectors)};
    if (linalg.routine == Linalg::PIVOTED_QR) return {matrix, Elements(n)};
    if (linalg.routine == Linalg::TRIDIAGONAL_SOLVE || linalg.routine == Linalg::PERTURBED_TRIDIAGONAL_SOLVE)
      return {band, band, band, matrix};
    return {IsSquare() ? square : matrix};
  }

  std::vector<LinalgArray> Results() const {
    const LinalgArray pivots = Integers(k), scales = Elements(k), singular_values = Reals(k), info = Integers(1);
    const LinalgArray eigenvalues = Complexes(m), eigenvectors = Complexes(m, m);
    // clang-format off
    switch (linalg.routine) {
      case Linalg::CHOLESKY: return {square};
      case Linalg::LU: return {matrix, pivots, info};
      case Linalg::QR: return {matrix, scales};
      case Linalg::PIVOTED_QR: return {matrix, Integers(n), scales};
      case Linalg::HESSENBERG: return {square, Elements(std::max<int64_t>(m - 1, 0))};
      case Linalg::TRIDIAGONAL_SOLVE:
      case Linalg::PERTURBED_TRIDIAGONAL_SOLVE: return {band, band, band, matrix, info};
      case Linalg::EIGH: return {square, Reals(m), info};
      case Linalg::EIG_VALUES: return {eigenvalues, info};
      case Linalg::EIG_RIGHT: return {eigenvalues, eigenvectors, info};
      case Linalg::EIG_BOTH: return {eigenvalues, eigenvectors, eigenvectors, info};
      case Linalg::SCHUR: return {square, square, eigenvalues, info};
      case Linalg::SVD_VALUES: return {singular_values, info};
      case Linalg::SVD_THIN: return {singular_values, Elements(m, k), Elements(k, n), info};
      case Linalg::SVD_FULL: return {singular_values, square, Elements(n, n), info};
      default: return {matrix};
    }
    // clang-format on
  }

  bool IsSquare() const {
    constexpr Linalg::Routine kSquare[] = {Linalg::CHOLESKY,  Linalg::HESSENBERG, Linalg::EIGH, Linalg::EIG_VALUES,
                                           Linalg::EIG_RIGHT, Linalg::EIG_BOTH,   Linalg::SCHUR};
    return std::ranges::find(kSquare, linalg.routine) != std::end(kSquare);
  }

  const LinalgSpec& linalg;
  const int64_t m = linalg.rows, n = linalg.columns, k = std::min(m, n);
  const LinalgArray matrix = Elements(m, n), square = Elements(m, m), band = Elements(m);
};

static_assert(static_cast<int>(library::Routine::kPerturbedTridiagonalSolve) == Linalg::Routine_MAX);

struct alignas(abi::kAlignment) Line {
  char bytes[abi::kAlignment];
};

}  // namespace

LinalgArrays::LinalgArrays(const LinalgSpec& linalg)
    : operands(Arrays{linalg}.Operands()), results(Arrays{linalg}.Results()) {}

void RunOnHost(const LinalgSpec& linalg, std::vector<void*> buffers) {
  const library::Call call = library::PlanLinalg(
      {static_cast<library::Routine>(linalg.routine), linalg.part_bytes, linalg.complex, linalg.batch, linalg.rows,
       linalg.columns, linalg.reflectors, linalg.lower, linalg.transpose, linalg.unit_diagonal});
  std::vector<Line> workspace(call.workspace_bytes / sizeof(Line) + 1),
      scratch(call.worker_scratch_bytes / sizeof(Line) + 1);
  buffers.push_back(workspace.data());
  const int32_t never = 0;
  abi::Context context{.scratch = scratch.data()->bytes, .parallel_for = abi::RunAlone, .stop = &never, .threads = 1};
  const ScopedFloatMode float_mode;
  library::FindRoutine(call.symbol + SuffixOf(library::HostIsa()))(&context, buffers.data(), call.parameters.data());
}

}  // namespace ferry::cuda
