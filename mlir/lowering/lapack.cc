#include "mlir/lowering/lapack.h"

#include "mlir/lowering/linear_algebra.h"
#include "mlir/lowering/term.h"

namespace ferry::lowering {
namespace {

using hlo::Routine;
using MaybeValues = std::optional<Values>;

bool IsOneOf(char option, llvm::StringRef letters) { return letters.contains(option); }

bool IsSquare(Value array) {
  return RankOf(array) >= 2 && ShapeOf(array).back() == ShapeOf(array).drop_back().back() &&
         IsFloat(PartType(ElementTypeOf(array)));
}

// For a result that the options turn off: zeros like `model`, with `matrix` as the last two dimensions.
Value Unwanted(Emitter& b, Value model, ArrayRef<int64_t> matrix) {
  Dims shape(ShapeOf(model).drop_back(2));
  llvm::append_range(shape, matrix);
  return b.Zeros(shape, ElementTypeOf(model));
}

// The other triangle keeps its input. A failure has status 1, whichever minor it came from.
MaybeValues LowerPotrf(Emitter& b, const LapackCall& call) {
  if (call.operands.size() != 1 || !IsSquare(call.operands[0]) || !IsOneOf(call.option("uplo"), "LU")) return {};
  const Term a(b, call.operands[0]);
  const bool lower = call.option("uplo") == 'L';
  const int64_t rank = RankOf(a);
  const Value factor = Cholesky(b, a, lower);
  if (SizeOf(a) == 0) return Values{a, b.Zeros(ShapeOf(a).drop_back(2), b.Int(32))};
  const Term rows(b, b.Iota(ShapeOf(a), b.Int(32), rank - 2)), columns(b, b.Iota(ShapeOf(a), b.Int(32), rank - 1));
  const Term corner(b, b.Pick(b.Pick(factor, rank - 1, 0), rank - 2, 0));
  return Values{Select(lower ? rows >= columns : rows <= columns, {b, factor}, a), IsNan(corner).To(b.Int(32))};
}

// Older exports pass a scalar factor for the right-hand sides.
MaybeValues LowerTrsm(Emitter& b, const LapackCall& call) {
  const Values& operands = call.operands;
  if (operands.size() < 2 || operands.size() > 3 || !llvm::all_equal(llvm::map_range(operands, ElementTypeOf)) ||
      !IsOneOf(call.option("side"), "LR") || !IsOneOf(call.option("uplo"), "LU") ||
      !IsOneOf(call.option("trans_x"), "NTC") || !IsOneOf(call.option("diag"), "NU")) {
    return {};
  }
  const bool left = call.option("side") == 'L';
  const Value a = operands[0];
  Value sides = operands[1];
  if (!IsSquare(a) || RankOf(sides) != RankOf(a) || ShapeOf(sides).drop_back(2) != ShapeOf(a).drop_back(2) ||
      ShapeOf(sides).drop_back(left ? 1 : 0).back() != ShapeOf(a).back()) {
    return {};
  }
  if (operands.size() == 3) {
    if (RankOf(operands[2]) != 0) return {};
    sides = b.Map(Kind::mul, {sides, b.Expand(operands[2], ShapeOf(sides))});
  }
  const auto transpose = call.option("trans_x") == 'N'   ? stablehlo::Transpose::NO_TRANSPOSE
                         : call.option("trans_x") == 'T' ? stablehlo::Transpose::TRANSPOSE
                                                         : stablehlo::Transpose::ADJOINT;
  return Values{TriangularSolve(b, a, sides, left, call.option("uplo") == 'L', transpose, call.option("diag") == 'U')};
}

template <Routine routine>
MaybeValues LowerDirectly(Emitter& b, const LapackCall& call) {
  return RunRoutine(b, routine, call.operands);
}

MaybeValues LowerSyevd(Emitter& b, const LapackCall& call) {
  if (call.operands.size() != 1 || !IsSquare(call.operands[0]) || !IsOneOf(call.option("uplo"), "LU")) return {};
  Term a(b, call.operands[0]);
  if (call.option("uplo") == 'U') {
    a = {b, TransposeMatrices(b, a)};
    if (IsComplex(a.element())) a = Apply(Kind::complex, {Apply(Kind::real, {a}), -Apply(Kind::imag, {a})});
  }
  return RunRoutine(b, Routine::eigh, Value(a));
}

// The first result is what LAPACK leaves of the operand, which has no meaning.
MaybeValues LowerGesdd(Emitter& b, const LapackCall& call) {
  const char mode = call.option("mode");
  if (!IsOneOf(mode, "ASN")) return {};
  MaybeValues results = RunRoutine(b,
                                   mode == 'A'   ? Routine::svd_full
                                   : mode == 'S' ? Routine::svd_thin
                                                 : Routine::svd_values,
                                   call.operands);
  if (!results) return {};
  const Value a = call.operands[0];
  if (mode == 'N') {
    const int64_t m = ShapeOf(a).drop_back().back(), n = ShapeOf(a).back();
    results->insert(results->begin() + 1, {Unwanted(b, a, {m, m}), Unwanted(b, a, {n, n})});
  }
  results->insert(results->begin(), a);
  return results;
}

// A real matrix gives its eigenvalues as two real arrays.
MaybeValues LowerGeev(Emitter& b, const LapackCall& call) {
  if (!IsOneOf(call.option("compute_left"), "VN") || !IsOneOf(call.option("compute_right"), "VN")) return {};
  const Routine routine = call.option("compute_left") == 'V'    ? Routine::eig_both
                          : call.option("compute_right") == 'V' ? Routine::eig_right
                                                                : Routine::eig_values;
  MaybeValues results = RunRoutine(b, routine, call.operands);
  if (!results) return {};
  const Value a = call.operands[0], values = results->front();
  while (results->size() < 4) results->insert(results->begin() + 1, b.Zeros(ShapeOf(a), ElementTypeOf(values)));
  if (!IsComplex(ElementTypeOf(a))) {
    results->front() = b.Map(Kind::imag, values);
    results->insert(results->begin(), b.Map(Kind::real, values));
  }
  return results;
}

// Without the letter for the element type.
constexpr std::pair<llvm::StringLiteral, LapackRule> kRules[] = {
    {"geev", LowerGeev},
    {"geqrf", LowerDirectly<Routine::qr>},
    {"gesdd", LowerGesdd},
    {"getrf", LowerDirectly<Routine::lu>},
    {"gtsv", LowerDirectly<Routine::tridiagonal_solve>},
    {"heevd", LowerSyevd},
    {"orgqr", LowerDirectly<Routine::householder_product>},
    {"potrf", LowerPotrf},
    {"syevd", LowerSyevd},
    {"trsm", LowerTrsm},
    {"ungqr", LowerDirectly<Routine::householder_product>},
};

}  // namespace

LapackRule FindLapackRule(llvm::StringRef target) {
  if (!target.consume_front("lapack_") || !target.consume_back("_ffi") || target.find_first_of("sdcz") != 0)
    return nullptr;
  for (const auto& [name, rule] : kRules) {
    if (name == target.drop_front()) return rule;
  }
  return nullptr;
}

}  // namespace ferry::lowering
