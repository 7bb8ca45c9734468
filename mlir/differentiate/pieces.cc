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

// A row for each power, and a column for each piece. A power that a piece lacks has -0, which adds nothing.
Value TableOf(Emitter& b, ArrayRef<const Piece*> pieces, int64_t powers) {
  const Type element = ElementTypeOf(pieces[0]->variable);
  llvm::SmallVector<mlir::Attribute> entries;
  for (const size_t power : llvm::seq<size_t>(powers)) {
    for (const Piece* piece : pieces) {
      entries.push_back(power < piece->coefficients.size()
                            ? SplatBehind(piece->coefficients[power]).getSplatValue<mlir::Attribute>()
                            : mlir::FloatAttr::get(element, -0.0));
    }
  }
  return b.Constant(
      mlir::DenseElementsAttr::get(mlir::RankedTensorType::get({powers, std::ssize(pieces)}, element), entries));
}

// One polynomial, whose variable is chosen and whose coefficients are looked up.
Term Joined(Emitter& b, ArrayRef<Piece> pieces) {
  const auto powers_of = [](const Piece* piece) { return std::ssize(piece->coefficients); };
  auto columns = llvm::to_vector(llvm::make_pointer_range(pieces));
  std::ranges::sort(columns, std::greater(), [&](const Piece* piece) { return std::pair(powers_of(piece), piece); });
  const auto choose = [&](auto value_of) {
    Term chosen(b, value_of(pieces.back()));
    for (const Piece& piece : llvm::reverse(pieces.drop_back()))
      chosen = Select({b, piece.condition}, {b, value_of(piece)}, chosen);
    return chosen;
  };
  const ArrayRef<int64_t> shape = ShapeOf(pieces[0].variable);
  const Term variable = choose([](const Piece& piece) { return piece.variable; });
  const Term column = choose(
      [&](const Piece& piece) { return b.FullInt(shape, b.Int(32), llvm::find(columns, &piece) - columns.begin()); });
  const Value table = TableOf(b, columns, powers_of(columns[0]));
  const auto coefficient = [&](int64_t power) {
    return Term(b, b.Gather(table, shape, {{b.Index(power), column}, {0, 1}, Dims(shape.size(), -1)}));
  };
  Term sum = coefficient(powers_of(columns[0]) - 1);
  for (int64_t power = powers_of(columns[0]) - 1; power > 0; --power) {
    const int64_t having = llvm::count_if(columns, [&](const Piece* piece) { return powers_of(piece) > power; });
    // A shorter piece's leading zero times an infinite variable would be NaN.
    const Term factor =
        having == std::ssize(pieces) ? variable : StandIn(Select(column < having, variable, 0), variable);
    sum = sum * factor + coefficient(power - 1);
  }
  return sum;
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
