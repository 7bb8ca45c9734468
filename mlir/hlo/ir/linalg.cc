// The operands and results of each routine of hlo.linalg.

#include <algorithm>

#include <llvm/ADT/StringExtras.h>

#include "mlir/hlo/ir/ops.h"

namespace ferry::hlo {
namespace {

// An array is a letter for its type and one for each dimension after the batch; k is min(m, n), and l is m - 1. The
// types are x: real or complex, as the op says; r: real; c: complex; i: i32.
struct Signature {
  llvm::StringLiteral operands, results;
  bool only_f64 = false;
};

Signature SignatureOf(Routine routine) {
  switch (routine) {
    case Routine::lu:
      return {"xmn", "xmn ik i"};
    case Routine::qr:
      return {"xmn", "xmn xk"};
    case Routine::pivoted_qr:
      return {"xmn xn", "xmn in xk"};
    case Routine::hessenberg:
      return {"xmm", "xmm xl"};
    case Routine::householder_product:
      return {"xmn xj", "xmn"};
    case Routine::tridiagonal_solve:
    case Routine::perturbed_tridiagonal_solve:
      return {"xm xm xm xmn", "xm xm xm xmn i"};
    case Routine::eigh:
      return {"xmm", "xmm rm i", true};
    case Routine::eig_values:
      return {"xmm", "cm i", true};
    case Routine::eig_right:
      return {"xmm", "cm cmm i", true};
    case Routine::eig_both:
      return {"xmm", "cm cmm cmm i", true};
    case Routine::schur:
      return {"xmm", "xmm xmm cm i", true};
    case Routine::svd_values:
      return {"xmn", "rk i", true};
    case Routine::svd_thin:
      return {"xmn", "rk xmk xkn i", true};
    case Routine::svd_full:
      return {"xmn", "rk xmm xnn i", true};
  }
}

int CountParts(llvm::StringRef array, bool complex) { return array[0] == 'c' || (array[0] == 'x' && complex) ? 2 : 1; }

}  // namespace

bool LinalgOp::needsF64(Routine routine) { return SignatureOf(routine).only_f64; }

std::optional<LinalgOp::ResultArrays> LinalgOp::inferResults(Routine routine, mlir::ValueRange parts, bool complex) {
  const Signature signature = SignatureOf(routine);
  const int64_t batch_rank =
      parts.empty() ? -1 : RankOf(parts[0]) + 1 - std::ssize(signature.operands.split(' ').first);
  if (batch_rank < 0) return std::nullopt;
  const llvm::ArrayRef<int64_t> batch = ShapeOf(parts[0]).take_front(batch_rank);
  const mlir::Type real = ElementTypeOf(parts[0]);
  if (!real.isF64() && (signature.only_f64 || !real.isF32())) return std::nullopt;

  llvm::SmallDenseMap<int, int64_t> sizes;
  const auto type_of = [&](llvm::StringRef array) {
    Dims shape(batch);
    for (char letter : array.drop_front()) shape.push_back(sizes.lookup(letter));
    return mlir::RankedTensorType::get(shape, array[0] == 'i' ? mlir::IntegerType::get(real.getContext(), 32) : real);
  };
  for (llvm::StringRef array : llvm::split(signature.operands, ' ')) {
    for (int i = 0; i < CountParts(array, complex); ++i, parts = parts.drop_front()) {
      if (parts.empty()) return std::nullopt;
      for (auto [letter, size] : llvm::zip(llvm::reverse(array.drop_front()), llvm::reverse(ShapeOf(parts[0])))) {
        sizes.try_emplace(letter, size);
      }
      if (parts[0].getType() != type_of(array)) return std::nullopt;
    }
  }
  const int64_t m = sizes.lookup('m'), n = sizes.lookup('n');
  if (!parts.empty() || (sizes.contains('j') && (sizes['j'] > n || n > m))) return std::nullopt;
  sizes['k'] = std::min(m, n);
  sizes['l'] = std::max<int64_t>(m - 1, 0);

  ResultArrays results;
  for (llvm::StringRef array : llvm::split(signature.results, ' ')) {
    results.emplace_back(CountParts(array, complex), type_of(array));
  }
  return results;
}

mlir::LogicalResult LinalgOp::verify() {
  const std::optional<ResultArrays> arrays = inferResults(getRoutine(), getParts(), getComplex());
  if (!arrays) return emitOpError("needs operands that fit its routine");
  llvm::SmallVector<mlir::Type> types;
  for (const auto& parts : *arrays) types.append(parts);
  return llvm::equal(types, getResultTypes()) ? mlir::success() : emitOpError("needs results that fit its routine");
}

}  // namespace ferry::hlo
