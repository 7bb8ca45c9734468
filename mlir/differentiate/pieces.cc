#include "mlir/differentiate/pieces.h"

namespace ferry::differentiate {
namespace {

constexpr size_t kMinDegree = 4;  // less does not repay choosing the variable

// If nothing else reads it.
hlo::MapOp OwnedMap(Value value, Kind kind) {
  auto map = value.getDefiningOp<hlo::MapOp>();
  return map && map.getKind() == kind && value.hasOneUse() ? map : nullptr;
}

// A polynomial by Horner's rule. It is chosen where `condition` holds, and that of no earlier piece.
struct Piece {
  Value condition, variable;
  Values coefficients;  // of the powers from zero up
};

std::optional<Piece> AsPiece(Value value, Value condition) {
  Piece piece{condition};
  while (auto sum = OwnedMap(value, Kind::add)) {
    auto product = OwnedMap(sum.getOperand(0), Kind::mul);
    if (!product || !SplatBehind(sum.getOperand(1)) || (piece.variable && product.getOperand(1) != piece.variable))
      return std::nullopt;
    piece.variable = product.getOperand(1);
    piece.coefficients.push_back(sum.getOperand(1));
    value = product.getOperand(0);
  }
  piece.coefficients.push_back(value);
  return SplatBehind(value) && piece.coefficients.size() > kMinDegree ? std::optional(piece) : std::nullopt;
}

// None, unless all that is chosen from are polynomials.
llvm::SmallVector<Piece> PiecesOf(hlo::MapOp choice) {
  llvm::SmallVector<Piece> pieces;
  Value rest;
  for (; choice; choice = OwnedMap(rest, Kind::select)) {
    const std::optional<Piece> piece = AsPiece(choice.getOperand(1), choice.getOperand(0));
    if (!piece) return {};
    pieces.push_back(*piece);
    rest = choice.getOperand(2);
  }
  const std::optional<Piece> last = AsPiece(rest, nullptr);
  if (!last) return {};
  pieces.push_back(*last);
  return pieces;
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
  // The outermost first, which takes in those under it.
  llvm::DenseSet<Operation*> taken;
  for (hlo::MapOp choice : llvm::reverse(choices)) {
    const llvm::SmallVector<Piece> pieces = taken.contains(choice) ? llvm::SmallVector<Piece>() : PiecesOf(choice);
    if (pieces.empty()) continue;
    for (auto inner = choice; inner; inner = OwnedMap(inner.getOperand(2), Kind::select)) taken.insert(inner);
    mlir::OpBuilder builder(choice);
    Emitter b(builder, choice.getLoc());
    choice.replaceAllUsesWith(Value(Joined(b, pieces)));
  }
}

}  // namespace ferry::differentiate
