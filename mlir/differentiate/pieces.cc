#include "mlir/differentiate/pieces.h"

#include "mlir/optimize/core/rewrite.h"

namespace ferry::differentiate {
namespace {

constexpr size_t kMinDegree = 4;  // less does not repay choosing the variable

hlo::MapOp OwnedOperand(Operation* user, unsigned number, Kind kind) {
  auto map = hlo::OwnedProducer<hlo::MapOp>(user->getOperand(number), user);
  return map && map.getKind() == kind ? map : nullptr;
}

// A polynomial by Horner's rule. It is chosen where `condition` holds, and that of no earlier piece.
struct Piece {
  Value condition, variable;
  Values coefficients;  // of the powers from zero up
};

// The operand of `user` with that number.
std::optional<Piece> AsPiece(Operation* user, unsigned number, Value condition) {
  Piece piece{condition};
  while (auto sum = OwnedOperand(user, number, Kind::add)) {
    auto product = OwnedOperand(sum, 0, Kind::mul);
    if (!product || !SplatBehind(sum.getOperand(1)) || (piece.variable && product.getOperand(1) != piece.variable))
      return std::nullopt;
    piece.variable = product.getOperand(1);
    piece.coefficients.push_back(sum.getOperand(1));
    user = product, number = 0;
  }
  const Value leading = piece.coefficients.emplace_back(user->getOperand(number));
  return SplatBehind(leading) && piece.coefficients.size() > kMinDegree ? std::optional(piece) : std::nullopt;
}

// The outermost of the choices among polynomials around `choice`, and those polynomials, the outermost first.
std::pair<hlo::MapOp, llvm::SmallVector<Piece>> PiecesFrom(hlo::MapOp choice) {
  const std::optional<Piece> last = AsPiece(choice, 2, nullptr);
  if (!last) return {};
  llvm::SmallVector<Piece> pieces = {*last};
  for (hlo::MapOp next = choice; next;) {
    const std::optional<Piece> piece = AsPiece(next, 1, next.getOperand(0));
    if (!piece) break;
    pieces.push_back(*piece);
    choice = next;
    next = choice->hasOneUse() ? mlir::dyn_cast<hlo::MapOp>(*choice->user_begin()) : nullptr;
    if (next && (next.getKind() != Kind::select || OwnedOperand(next, 2, Kind::select) != choice)) break;
  }
  std::ranges::reverse(pieces);
  return {choice, pieces};
}

Term Joined(Emitter& b, ArrayRef<Piece> pieces) {
  // Among the pieces that have this power. The value is of no account where another is chosen.
  const auto choose = [&](size_t power, auto value_of) {
    Value chosen;
    for (const Piece& piece : llvm::reverse(pieces)) {
      if (piece.coefficients.size() <= power) continue;
      const Value own = value_of(piece);
      chosen = chosen && chosen != own ? Select(Term(b, piece.condition), Term(b, own), Term(b, chosen)) : Term(b, own);
    }
    return Term(b, chosen);
  };
  const Term variable = choose(0, [](const Piece& piece) { return piece.variable; });
  size_t power = 0;
  for (const Piece& piece : pieces) power = std::max(power, piece.coefficients.size());
  Value sum;
  while (power-- > 0) {
    const auto coefficient_of = [&](const Piece& piece) { return piece.coefficients[power]; };
    if (sum) sum = Term(b, sum) * variable + choose(power + 1, coefficient_of);
    // A shorter piece starts afresh, since a leading zero times an infinite variable would be NaN.
    sum = choose(
        power, [&](const Piece& piece) { return piece.coefficients.size() > power + 1 ? sum : coefficient_of(piece); });
  }
  return {b, sum};
}

}  // namespace

void JoinPolynomials(Operation* root) {
  llvm::SmallVector<hlo::MapOp> choices;
  root->walk([&](hlo::MapOp op) {
    if (op.getKind() == Kind::select && IsFloat(ElementTypeOf(op))) choices.push_back(op);
  });
  for (hlo::MapOp innermost : choices) {
    auto [choice, pieces] = PiecesFrom(innermost);
    if (pieces.size() < 2) continue;
    mlir::OpBuilder builder(choice);
    Emitter b(builder, choice.getLoc());
    choice.replaceAllUsesWith(Value(Joined(b, pieces)));
  }
}

}  // namespace ferry::differentiate
