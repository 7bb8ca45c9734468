#include "mlir/lowering/custom_calls/lapack.h"

#include "mlir/lowering/core/term.h"
#include "mlir/lowering/ops/linear_algebra.h"

namespace ferry::lowering {
namespace {

using hlo::Routine;
using MaybeValues = std::optional<Values>;

bool IsOneOf(int64_t option, llvm::StringRef letters) { return llvm::is_contained(letters, option); }

bool IsSquare(Value array) {
  return RankOf(array) >= 2 && ShapeOf(array).back() == ShapeOf(array).drop_back().back() &&
         IsFloat(PartType(ElementTypeOf(array)));
}

bool TakesTriangle(const LapackCall& call) {
  return call.operands.size() == 1 && IsSquare(call.operands[0]) && IsOneOf(call.option("uplo"), "LU");
}

// For a result that the options turn off: zeros like `model`, with `matrix` as the last two dimensions.
Value Unwanted(Emitter& b, Value model, ArrayRef<int64_t> matrix) {
  Dims shape(ShapeOf(model).drop_back(2));
  llvm::append_range(shape, matrix);
  return b.Zeros(shape, ElementTypeOf(model));
}

Term Rows(Emitter& b, Value matrices) { return {b, b.Iota(ShapeOf(matrices), b.Int(32), RankOf(matrices) - 2)}; }
Term Columns(Emitter& b, Value matrices) { return {b, b.Iota(ShapeOf(matrices), b.Int(32), RankOf(matrices) - 1)}; }

// A zero for each matrix, which as a status is success.
Value ZeroForEach(Emitter& b, Value matrices) { return b.Zeros(ShapeOf(matrices).drop_back(2), b.Int(32)); }

// The real parts of the diagonal that starts `below` rows down.
Value Diagonal(Emitter& b, Value matrices, int64_t below) {
  const int64_t rank = RankOf(matrices) - 1, n = ShapeOf(matrices).back();
  Dims shape(ShapeOf(matrices).drop_back()), starts(rank, 0), strides(rank, 1);
  shape.back() = n * n;
  const Value flat = b.Reshape(IsComplex(ElementTypeOf(matrices)) ? b.Map(Kind::real, matrices) : matrices, shape);
  shape.back() = std::max<int64_t>(n - below, 0);
  if (shape.back() == 0) return b.Zeros(shape, ElementTypeOf(flat));
  starts.back() = below * n;
  strides.back() = n + 1;
  return b.StridedSlice(flat, shape, starts, strides);
}

// The real and imaginary parts of eigenvalues are separate results if the matrix is real.
Values AsEigenvalues(Emitter& b, Value values, Value a) {
  return IsComplex(ElementTypeOf(a)) ? Values{values} : Values{b.Map(Kind::real, values), b.Map(Kind::imag, values)};
}

Term HasFailed(Emitter& b, Value factor) {
  return IsNan({b, b.Pick(b.Pick(factor, RankOf(factor) - 1, 0), RankOf(factor) - 2, 0)});
}

// The order of the first leading minor that is not positive definite, by bisection.
Term FailingMinor(Emitter& b, const Term& a, bool lower) {
  const int64_t n = ShapeOf(a).back();
  const Term none(b, ZeroForEach(b, a));
  const Values bounds = b.For(llvm::Log2_64_Ceil(n), {none, none + n}, [&](Value, ValueRange now) {
    const Term good(b, now[0]), bad(b, now[1]), middle = (good + bad) / 2;
    const Term size(b, b.Broadcast(middle, ShapeOf(a), Sequence(RankOf(a) - 2))), rows = Rows(b, a),
                                                                                  columns = Columns(b, a);
    const Term minor = Select(Max(rows, columns) < size, a, (rows == columns).To(a.element()));
    const Term failed = HasFailed(b, Cholesky(b, minor, lower));
    return Values{Select(failed, good, middle), Select(failed, middle, bad)};
  });
  return {b, bounds[1]};
}

// The other triangle keeps its input.
MaybeValues LowerPotrf(Emitter& b, const LapackCall& call) {
  if (!TakesTriangle(call)) return {};
  const Term a(b, call.operands[0]);
  const bool lower = call.option("uplo") == 'L';
  if (SizeOf(a) == 0) return Values{a, ZeroForEach(b, a)};
  const Term factor(b, Cholesky(b, a, lower)), rows = Rows(b, a), columns = Columns(b, a);
  Term status = HasFailed(b, factor).To(b.Int(32));
  if (call.reads_status) status = status * FailingMinor(b, a, lower);
  return Values{Select(lower ? rows >= columns : rows <= columns, factor, a), status};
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

Term Adjoint(Emitter& b, Value matrices) { return Conjugate({b, TransposeMatrices(b, matrices)}); }

MaybeValues LowerSyevd(Emitter& b, const LapackCall& call) {
  if (!TakesTriangle(call)) return {};
  const Value a = call.operands[0];
  return RunRoutine(b, Routine::eigh, call.option("uplo") == 'L' ? a : Value(Adjoint(b, a)));
}

// The Hessenberg form of a Hermitian matrix is tridiagonal. For the upper triangle, LAPACK starts at the last column.
MaybeValues LowerSytrd(Emitter& b, const LapackCall& call) {
  if (!TakesTriangle(call)) return {};
  const int64_t rank = RankOf(call.operands[0]);
  const auto orient = [&](Value array) {
    return call.option("uplo") == 'L' ? array
                                      : b.Reverse(array, ArrayRef(Sequence(RankOf(array))).drop_front(rank - 2));
  };
  const Term a(b, orient(call.operands[0])), rows = Rows(b, a), columns = Columns(b, a);
  const auto with_real_diagonal = [&](const Term& x) {
    return IsComplex(x.element()) ? Select(rows == columns, Apply(Kind::real, {x}).To(x.element()), x) : x;
  };
  const MaybeValues reduced =
      RunRoutine(b, Routine::hessenberg, Value(with_real_diagonal(Select(rows >= columns, a, Adjoint(b, a)))));
  if (!reduced) return {};
  const Term form(b, reduced->front());
  return Values{orient(Select(rows >= columns, with_real_diagonal(form), a)), orient(Diagonal(b, form, 0)),
                orient(Diagonal(b, form, 1)), orient(reduced->back()), ZeroForEach(b, a)};
}

// Only for whole matrices.
MaybeValues LowerGehrd(Emitter& b, const LapackCall& call) {
  MaybeValues results = RunRoutine(b, Routine::hessenberg, call.operands);
  if (!results || call.option("low") != 1 || call.option("high") != ShapeOf(call.operands[0]).back()) return {};
  results->push_back(ZeroForEach(b, call.operands[0]));
  return results;
}

MaybeValues LowerGeqp3(Emitter& b, const LapackCall& call) {
  if (call.operands.size() != 2) return {};
  const Value a = call.operands[0];
  return RunRoutine(b, Routine::pivoted_qr, {a, b.Convert(call.operands[1], ElementTypeOf(a))});
}

// Unsorted, so the count of selected eigenvalues is 0.
MaybeValues LowerGees(Emitter& b, const LapackCall& call) {
  const MaybeValues found = RunRoutine(b, Routine::schur, call.operands);
  if (!found || call.option("sort") != 'N') return {};
  Values results = {(*found)[0], (*found)[1]};
  results.append(AsEigenvalues(b, (*found)[2], call.operands[0]));
  results.append({ZeroForEach(b, call.operands[0]), found->back()});
  return results;
}

MaybeValues LowerPerturbedGtsv(Emitter& b, const LapackCall& call) {
  const MaybeValues results = RunRoutine(b, Routine::perturbed_tridiagonal_solve, call.operands);
  return results ? MaybeValues({(*results)[3]}) : std::nullopt;
}

// A matrix that is far from square is first reduced to its triangle from QR, whose work is done in blocks.
MaybeValues Svd(Emitter& b, Routine routine, ValueRange operands) {
  constexpr int64_t kMinOrder = 16, kMinAspect = 2;
  if (routine == Routine::svd_full || operands.size() != 1 || RankOf(operands[0]) < 2)
    return RunRoutine(b, routine, operands);
  const Value a = operands[0];
  const int64_t rank = RankOf(a), rows = ShapeOf(a)[rank - 2], columns = ShapeOf(a).back(), n = std::min(rows, columns);
  if (n < kMinOrder || std::max(rows, columns) < kMinAspect * n) return RunRoutine(b, routine, a);

  const MaybeValues qr = RunRoutine(b, Routine::qr, rows > columns ? a : Value(Adjoint(b, a)));
  if (!qr) return {};
  const Term top(b, b.Slice(qr->front(), rank - 2, 0, n));
  MaybeValues results = RunRoutine(
      b, routine, Value(Select(Rows(b, top) <= Columns(b, top), top, {b, b.Zeros(ShapeOf(top), top.element())})));
  if (!results) return results;
  if (routine == Routine::svd_values) {
    // The values have a derivative at any rank, which QR has not.
    if (const MaybeValues direct = RunRoutine(b, routine, a))
      results->front() = StandIn({b, results->front()}, {b, direct->front()});
    return results;
  }
  const MaybeValues q = RunRoutine(b, Routine::householder_product, *qr);
  if (!q) return {};
  Dims q_labels = Sequence(rank), u_labels = q_labels;
  q_labels[rank - 1] = u_labels[rank - 2] = rank;
  const Value u = b.Dot(q->front(), (*results)[1], q_labels, u_labels, rank), vh = (*results)[2];
  (*results)[1] = rows > columns ? u : Adjoint(b, vh);
  (*results)[2] = rows > columns ? vh : Adjoint(b, u);
  return results;
}

// The first result is what LAPACK leaves of the operand, which has no meaning.
MaybeValues LowerGesdd(Emitter& b, const LapackCall& call) {
  const int64_t mode = call.option("mode");
  if (!IsOneOf(mode, "ASN")) return {};
  MaybeValues results = Svd(b,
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

MaybeValues LowerGeev(Emitter& b, const LapackCall& call) {
  if (!IsOneOf(call.option("compute_left"), "VN") || !IsOneOf(call.option("compute_right"), "VN")) return {};
  const Routine routine = call.option("compute_left") == 'V'    ? Routine::eig_both
                          : call.option("compute_right") == 'V' ? Routine::eig_right
                                                                : Routine::eig_values;
  MaybeValues results = RunRoutine(b, routine, call.operands);
  if (!results) return {};
  const Value a = call.operands[0], values = results->front();
  while (results->size() < 4) results->insert(results->begin() + 1, b.Zeros(ShapeOf(a), ElementTypeOf(values)));
  Values all = AsEigenvalues(b, values, a);
  all.append(results->begin() + 1, results->end());
  return all;
}

// Without the letter for the element type.
constexpr std::pair<llvm::StringLiteral, LapackRule> kRules[] = {
    {"gees", LowerGees},
    {"geev", LowerGeev},
    {"gehrd", LowerGehrd},
    {"geqp3", LowerGeqp3},
    {"geqrf", LowerDirectly<Routine::qr>},
    {"gesdd", LowerGesdd},
    {"gesvd", LowerGesdd},
    {"getrf", LowerDirectly<Routine::lu>},
    {"gtsv", LowerDirectly<Routine::tridiagonal_solve>},
    {"heevd", LowerSyevd},
    {"hetrd", LowerSytrd},
    {"orgqr", LowerDirectly<Routine::householder_product>},
    {"potrf", LowerPotrf},
    {"syevd", LowerSyevd},
    {"sytrd", LowerSytrd},
    {"trsm", LowerTrsm},
    {"ungqr", LowerDirectly<Routine::householder_product>},
};

}  // namespace

LapackRule FindLapackRule(llvm::StringRef target) {
  if (target == "tridiagonal_solve_perturbed_ffi") return LowerPerturbedGtsv;
  if (!target.consume_front("lapack_") || !target.consume_back("_ffi") || target.find_first_of("sdcz") != 0)
    return nullptr;
  for (const auto& [name, rule] : kRules) {
    if (name == target.drop_front()) return rule;
  }
  return nullptr;
}

}  // namespace ferry::lowering
