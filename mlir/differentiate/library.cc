// Derivatives of Fourier transforms, solves and factorizations. The ops take a complex array as its two parts.

#include "mlir/differentiate/matrix.h"
#include "mlir/differentiate/rules.h"
#include "mlir/lowering/custom_calls/lapack_variants.h"

namespace ferry::differentiate {
namespace {

using hlo::LinalgOp;
using hlo::Routine;

Term Join(Emitter& b, ValueRange parts) { return {b, parts.size() == 2 ? b.Map(Kind::complex, parts) : parts[0]}; }

// The parts of each array in turn.
Values Split(std::initializer_list<Term> arrays) {
  Values parts;
  for (const Term& x : arrays)
    parts.append(IsComplex(x.element()) ? Values{Apply(Kind::real, {x}), Apply(Kind::imag, {x})} : Values{x});
  return parts;
}

// The LinalgOp whose first result is `part`, give or take slices from the corner and the joining of parts.
LinalgOp SourceOf(Value part, Routine routine) {
  while (Operation* op = part.getDefiningOp()) {
    auto map = mlir::dyn_cast<hlo::MapOp>(op);
    auto view = mlir::dyn_cast<hlo::ViewOp>(op);
    if (auto linalg = mlir::dyn_cast<LinalgOp>(op))
      return linalg.getRoutine() == routine && part == op->getResult(0) ? linalg : nullptr;
    if (!(map && (map.getKind() == Kind::real || map.getKind() == Kind::complex)) &&
        !(view && view.getDims().equals(Sequence(RankOf(view.getInput()))) &&
          view.getSteps().equals(Dims(RankOf(view), 1)) && view.getOffsets().equals(Dims(RankOf(view), 0)))) {
      break;
    }
    part = op->getOperand(0);
  }
  return nullptr;
}

// An element of a mask that is made of iotas, as a triangle's is.
std::optional<int64_t> MaskAt(Value mask, ArrayRef<int64_t> index) {
  if (auto iota = mask.getDefiningOp<hlo::IotaOp>()) return index[iota.getDim()];
  if (const mlir::DenseElementsAttr constant = ConstantOf(mask);
      constant && constant.isSplat() && ElementTypeOf(mask).isInteger())
    return constant.getSplatValue<llvm::APInt>().getSExtValue();
  if (auto view = mask.getDefiningOp<hlo::ViewOp>()) {
    Dims inner(view.getOffsets());
    for (auto [dim, step, place] : llvm::zip(view.getDims(), view.getSteps(), index)) {
      if (dim >= 0) inner[dim] += step * place;
    }
    return MaskAt(view.getInput(), inner);
  }
  auto map = mask.getDefiningOp<hlo::MapOp>();
  if (!map || !llvm::is_contained({Kind::add, Kind::sub, Kind::le, Kind::lt}, map.getKind())) return std::nullopt;
  const std::optional<int64_t> x = MaskAt(map.getOperand(0), index), y = MaskAt(map.getOperand(1), index);
  if (!x || !y) return std::nullopt;
  if (map.getKind() == Kind::add || map.getKind() == Kind::sub) return map.getKind() == Kind::add ? *x + *y : *x - *y;
  return map.getKind() == Kind::le ? *x <= *y : *x < *y;
}

// Whether a result of QR is only read as R, or to make Q.
bool HidesReflectors(Value value, const ValueSet& active) {
  return llvm::all_of(value.getUses(), [&](mlir::OpOperand& use) {
    Operation* user = use.getOwner();
    if (user->getNumResults() == 0) return !active.contains(value) || user->getBlock() != value.getParentBlock();
    const Value result = user->getResult(0);
    auto linalg = mlir::dyn_cast<LinalgOp>(user);
    auto map = mlir::dyn_cast<hlo::MapOp>(user);
    if (!active.contains(result) || (linalg && linalg.getRoutine() == Routine::householder_product)) return true;
    if (map && map.getKind() == Kind::select && RankOf(value) >= 2) {
      Dims below(RankOf(value), 0);
      below[below.size() - 2] = 1;
      return MaskAt(map.getOperand(0), below) == (use.getOperandNumber() == 2);
    }
    const bool passes_on = mlir::isa<hlo::ViewOp, hlo::PadOp>(user) ||
                           (map && llvm::is_contained({Kind::real, Kind::imag, Kind::complex}, map.getKind()));
    return passes_on && HidesReflectors(result, active);
  });
}

class RoutineRules {
 public:
  RoutineRules(Emitter& b, const ValueSet& active, TangentOf tangent) : b_(b), active_(active), tangent_(tangent) {}

  Values Push(hlo::CholeskyOp op) {
    const Term l = Join(b_, op.getResults());
    const Term both = Solve(l, Triangle::kLower, Adjoint(Solve(l, Triangle::kLower, FromLower(Change(op.getParts())))));
    return Split({Product(l, StrictlyLower(both) + 0.5 * OnDiagonal(both))});
  }

  Values Push(hlo::TriangularSolveOp op) {
    if (const std::optional<Term> change = ChangeOfLuSolve(op)) return Split({*change});
    Term sides = Change(op.getB());
    if (Moves(op.getA())) {
      const Term d = Change(op.getA()), depth = op.getLower() ? Depth(d) : -Depth(d);
      const Term read = Select(depth >= static_cast<int>(op.getUnitDiagonal()), d, 0);
      sides =
          sides - Product(op.getTranspose() ? Term(b_, TransposeMatrices(b_, read)) : read, Join(b_, op.getResults()));
    }
    const Values parts = Split({sides});
    auto solve = mlir::cast<hlo::TriangularSolveOp>(b_.op_builder().clone(*op));
    solve.getBMutable().assign(parts);
    return solve.getResults();
  }

  FailureOr<Values> Push(LinalgOp op) {
    switch (op.getRoutine()) {
      case Routine::lu:
        return PushLu(op);
      case Routine::qr:
      case Routine::pivoted_qr:
        if (!llvm::all_of(op.getResults(), [&](Value result) { return HidesReflectors(result, active_); }))
          return NoDerivative(op, "the reflectors of QR, but only of Q and R");
        return Split({Resized(ChangeOfQr(op).second, RowsOf(op.getResult(0)), ColumnsOf(op.getResult(0)))});
      case Routine::householder_product:
        return PushHouseholderProduct(op);
      case Routine::tridiagonal_solve:
      case Routine::perturbed_tridiagonal_solve:
        return PushTridiagonalSolve(op);
      case Routine::eigh:
        return PushEigh(op);
      case Routine::eig_values:
      case Routine::eig_right:
      case Routine::eig_both:
        return PushEig(op);
      case Routine::svd_values:
      case Routine::svd_thin:
      case Routine::svd_full:
        return PushSvd(op);
      default:
        return NoDerivative(op, "the " + hlo::stringifyRoutine(op.getRoutine()) + " form of a matrix");
    }
  }

 private:
  static size_t PartsOf(LinalgOp op) { return op.getComplex() ? 2 : 1; }
  static ValueRange Operand(LinalgOp op, size_t array) { return op.getParts().slice(array * PartsOf(op), PartsOf(op)); }
  Term Result(LinalgOp op, size_t first) { return Join(b_, op.getResults().slice(first, PartsOf(op))); }
  bool Moves(ValueRange parts) const {
    return llvm::any_of(parts, [&](Value part) { return active_.contains(part); });
  }
  Term Change(ValueRange parts) { return Join(b_, OrZeros(b_, llvm::map_to_vector(parts, tangent_), parts)); }
  // The routine is one that the operands are known to fit.
  llvm::SmallVector<Term> Run(Routine routine, ValueRange arrays) {
    return llvm::map_to_vector(RunRoutine(b_, routine, arrays).value_or(Values()),
                               [&](Value result) { return Term(b_, result); });
  }

  // With its rows in the order of the factors.
  Term ChangeOfFactored(LinalgOp lu) {
    const Term d = Change(lu.getParts()), pivots(b_, lu.getResult(PartsOf(lu)));
    const Term order(b_, PermutationOf(b_, pivots - 1, RowsOf(d)));
    return {b_, b_.TakeAlong(d, AsColumns(order, d), RankOf(d) - 2)};
  }

  Values PushLu(LinalgOp op) {
    const Term factors = Result(op, 0);
    const int64_t m = RowsOf(factors), n = ColumnsOf(factors);
    Term l = Resized(StrictlyLower(factors), m, m), u = Resized(Upper(factors), n, n);
    const Term column(b_, b_.Iota(ShapeOf(u), b_.Int(32), RankOf(u) - 1));
    l = Select(Depth(l) == 0, 1, l);
    u = Select((Depth(u) == 0) & (column >= m), 1, u);
    const Term both =
        Solve(u, Triangle::kUpper, Solve(l, Triangle::kUnitLower, ChangeOfFactored(op)), /*from_left=*/false);
    return Split({Product(l, StrictlyLower(both)) + Product(Upper(both), u)});
  }

  // If the op ends the solution of `a x = b` by LU, the factors need no derivative, which would cost a cube.
  std::optional<Term> ChangeOfLuSolve(hlo::TriangularSolveOp op) {
    auto first = op.getB()[0].getDefiningOp<hlo::TriangularSolveOp>();
    LinalgOp lu = op.getA()[0].getDefiningOp<LinalgOp>();
    if (!first || !lu || lu.getRoutine() != Routine::lu || !Moves(lu.getParts()) || !Moves(op.getA()) ||
        op.getA().size() != 1 || first.getA()[0] != op.getA()[0] || op.getLower() || op.getUnitDiagonal() ||
        op.getTranspose() || !first.getLower() || !first.getUnitDiagonal() || first.getTranspose() ||
        lu->getBlock() != op->getBlock()) {
      return std::nullopt;
    }
    const Term factors = Result(lu, 0),
               sides = Change(first.getB()) - Product(ChangeOfFactored(lu), Join(b_, op.getResults()));
    return Solve(factors, Triangle::kUpper, Solve(factors, Triangle::kUnitLower, sides));
  }

  // Those of the thin Q and R.
  std::pair<Term, Term> ChangeOfQr(LinalgOp op) {
    const Term packed = Result(op, 0), taus = Result(op, op.getNumResults() - PartsOf(op));
    const int64_t m = RowsOf(packed), n = ColumnsOf(packed), k = std::min(m, n);
    const Term q = Run(Routine::householder_product, {Resized(packed, m, k), taus})[0],
               r = Resized(Upper(packed), k, n);
    Term d = Change(Operand(op, 0));
    if (op.getRoutine() == Routine::pivoted_qr)
      d = {b_, b_.TakeAlong(d, AsRows(Term(b_, op.getResult(PartsOf(op))) - 1, d), RankOf(d) - 1)};
    const Term scaled = Solve(Resized(r, k, k), Triangle::kUpper, Resized(d, m, k), /*from_left=*/false);
    const Term inside = Product(Adjoint(q), scaled), lower = StrictlyLower(inside);
    const Term turn = lower - Adjoint(lower) + OnDiagonal(inside - RealPart(inside).To(inside.element()));
    return {Product(q, turn - inside) + scaled,
            Upper(n == k ? Product(inside - turn, r) : Product(Adjoint(q), d) - Product(turn, r))};
  }

  FailureOr<Values> PushHouseholderProduct(LinalgOp op) {
    LinalgOp qr = SourceOf(op.getParts()[0], Routine::qr);
    if (!qr) qr = SourceOf(op.getParts()[0], Routine::pivoted_qr);
    if (!qr || !Moves(Operand(qr, 0)) || ColumnsOf(op.getResult(0)) != ColumnsOf(qr.getResults().back()))
      return NoDerivative(op, "a product of reflectors, other than the reduced Q of a QR");
    return Split({ChangeOfQr(qr).first});
  }

  Values PushTridiagonalSolve(LinalgOp op) {
    const Term x = Result(op, 3 * PartsOf(op));
    Term sides = Change(Operand(op, 3));
    for (int band = 0; band < 3; ++band) {
      if (!Moves(Operand(op, band))) continue;
      Dims low(RankOf(x), 0);
      low[low.size() - 2] = 1 - band;
      const Term neighbours(b_, b_.Pad(x, b_.Zeros({}, x.element()), ShapeOf(x), low, Dims(low.size(), 0)));
      sides = sides - AsColumns(Change(Operand(op, band)), x) * neighbours;
    }
    Values tangents(3 * PartsOf(op));
    tangents.append(Split({Run(
        op.getRoutine(), {Join(b_, Operand(op, 0)), Join(b_, Operand(op, 1)), Join(b_, Operand(op, 2)), sides})[3]}));
    return tangents;
  }

  // 1 / gaps, with zeros on the diagonal.
  static Term OverGaps(const Term& gaps) { return Select(Depth(gaps) == 0, 0, 1 / Select(Depth(gaps) == 0, 1, gaps)); }

  Values PushEigh(LinalgOp op) {
    const Term v = Result(op, 0), w(b_, op.getResult(PartsOf(op)));
    const Term inside = Product(Product(Adjoint(v), FromLower(Change(op.getParts()))), v);
    return Split(
        {Product(v, inside * OverGaps(AsRows(w, v) - AsColumns(w, v)).To(v.element())), DiagonalOf(RealPart(inside))});
  }

  FailureOr<Values> PushEig(LinalgOp op) {
    if (Moves(op.getResults().drop_front(2))) return NoDerivative(op, "the eigenvectors of a general matrix");
    const llvm::SmallVector<Term> found = Run(Routine::eig_both, Value(Join(b_, op.getParts())));
    const Term left = Conjugate(found[1]), &right = found[2];
    const auto by_column = [&](const Term& x) { return Term(b_, b_.Sum(left * x, RankOf(x) - 2)); };
    return Split({by_column(Product(Change(op.getParts()).To(right.element()), right)) / by_column(right)});
  }

  FailureOr<Values> PushSvd(LinalgOp op) {
    const Term d = Change(op.getParts());
    const int64_t m = RowsOf(d), n = ColumnsOf(d), k = std::min(m, n);
    const bool has_vectors = op.getRoutine() != Routine::svd_values,
               moves_vectors = Moves(op.getResults().drop_front());
    if (moves_vectors && op.getRoutine() == Routine::svd_full && m != n)
      return NoDerivative(op, "the full singular vectors of a matrix that is not square; ask for the reduced ones");
    const llvm::SmallVector<Term> found =
        has_vectors ? llvm::SmallVector<Term>{{b_, op.getResult(0)}, Result(op, 1), Result(op, 1 + PartsOf(op))}
                    : Run(Routine::svd_thin, Value(Join(b_, op.getParts())));
    const Term u = Resized(found[1], m, k), v = Adjoint(Resized(found[2], k, n)), dv = Product(d, v);
    const Term inside = Product(Adjoint(u), dv), ds = DiagonalOf(RealPart(inside));
    if (!moves_vectors) return Split({ds});

    const Term s = found[0].To(d.element()), inverse = Select(s == 0, 0, 1 / Select(s == 0, 1, s));
    const Term across = AsRows(s, inside), down = AsColumns(s, inside),
               gaps = OverGaps((across + down) * (across - down));
    const auto turn = [&](const Term& scaled) { return gaps * (scaled + Adjoint(scaled)); };
    const Term phase = OnDiagonal(0.5 * (inside - Adjoint(inside)) * AsRows(inverse, inside));
    Term of_u = Product(u, turn(inside * across) + phase), of_v = Product(v, turn(inside * down));
    if (m > k) of_u = of_u + (dv - Product(u, inside)) / AsRows(s, u);
    if (n > k) of_v = of_v + (Product(Adjoint(d), u) - Product(v, Adjoint(inside))) / AsRows(s, v);
    return Split({ds, of_u, Adjoint(of_v)});
  }

  Emitter& b_;
  const ValueSet& active_;
  TangentOf tangent_;
};

// The adjoint of a transform is a multiple of its inverse. A real one holds most frequencies once for two.
Values PullBack(Emitter& b, hlo::FftOp op, ValueRange cotangents) {
  using enum hlo::FftKind;
  const hlo::FftKind kind = op.getKind();
  const bool is_forward = kind == forward || kind == real_forward,
             is_real = kind == real_forward || kind == real_inverse;
  const auto size = static_cast<double>(llvm::product_of(op.getLengths()));
  const auto weighted = [&](Value part) -> Value {
    const Term x(b, part), frequency(b, b.Iota(ShapeOf(part), b.Int(64), RankOf(part) - 1));
    const double once = is_forward ? size : 1 / size, twice = is_forward ? size / 2 : 2 / size;
    return x *
           (is_real ? Select((frequency == 0) | (2 * frequency == op.getLengths().back()), x.Like(once), twice) : once);
  };
  const hlo::FftKind opposite = is_real ? (is_forward ? real_inverse : real_forward) : (is_forward ? inverse : forward);
  const Values inputs = is_forward ? llvm::map_to_vector<2>(cotangents, weighted) : Values(cotangents);
  const Values parts = b.Create<hlo::FftOp>(op.getParts().getTypes(), opposite, inputs, op.getLengths()).getResults();
  return is_forward ? parts : llvm::map_to_vector<2>(parts, weighted);
}

// The bands of the adjoint, from those of a tridiagonal matrix.
Values AdjointBands(Emitter& b, LinalgOp op, size_t parts) {
  Values bands;
  for (int band = 2; band >= 0; --band) {
    const Term x = Conjugate(Join(b, op.getParts().slice(band * parts, parts)));
    Dims low(RankOf(x), 0);
    low.back() = band - 1;
    bands.push_back(b.Pad(x, b.Zeros({}, x.element()), ShapeOf(x), low, Dims(low.size(), 0)));
  }
  return bands;
}

}  // namespace

FailureOr<Values> PushForwardRoutine(Emitter& b, Operation* op, const ValueSet& active, TangentOf tangent) {
  RoutineRules rules(b, active, tangent);
  if (auto cholesky = mlir::dyn_cast<hlo::CholeskyOp>(op)) return rules.Push(cholesky);
  if (auto solve = mlir::dyn_cast<hlo::TriangularSolveOp>(op)) return rules.Push(solve);
  FailureOr<Values> tangents = rules.Push(mlir::cast<LinalgOp>(op));
  if (mlir::succeeded(tangents)) tangents->resize(op->getNumResults());
  return tangents;
}

bool PullBackRoutine(Emitter& b, Operation* op, Cotangents& cotangents) {
  const auto of = [&](ValueRange results) { return OrZeros(b, cotangents.OfAll(results), results); };
  const auto add = [&](ValueRange operands, ValueRange parts) {
    for (auto [operand, part] : llvm::zip(operands, parts)) cotangents.Add(b, operand, part);
    return true;
  };
  const auto are_fixed = [&](ValueRange operands) {
    return llvm::none_of(operands, [&](Value operand) { return cotangents.Wants(operand); });
  };
  if (auto fft = mlir::dyn_cast<hlo::FftOp>(op)) return add(fft.getParts(), PullBack(b, fft, of(fft.getResults())));
  if (auto solve = mlir::dyn_cast<hlo::TriangularSolveOp>(op); solve && are_fixed(solve.getA())) {
    const Values a = Split({Conjugate(Join(b, solve.getA()))}), sides = of(solve.getResults());
    return add(solve.getB(), b.Create<hlo::TriangularSolveOp>(op->getResultTypes(), a, sides, solve.getLower(),
                                                              !solve.getTranspose(), solve.getUnitDiagonal())
                                 .getResults());
  }
  auto linalg = mlir::dyn_cast<LinalgOp>(op);
  if (!linalg ||
      !llvm::is_contained({Routine::tridiagonal_solve, Routine::perturbed_tridiagonal_solve}, linalg.getRoutine()))
    return false;
  const size_t parts = linalg.getParts().size() / 4;
  if (!are_fixed(linalg.getParts().drop_back(parts))) return false;
  Values arrays = AdjointBands(b, linalg, parts);
  arrays.push_back(Join(b, of(linalg.getResults().slice(3 * parts, parts))));
  const std::optional<Values> solved = RunRoutine(b, linalg.getRoutine(), arrays);
  return solved && add(linalg.getParts().take_back(parts), Split({{b, (*solved)[3]}}));
}

}  // namespace ferry::differentiate
