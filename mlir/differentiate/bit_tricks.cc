#include "mlir/differentiate/bit_tricks.h"

#include <cmath>

#include "mlir/optimize/core/evaluate.h"

namespace ferry::differentiate {
namespace {

// For an integer, the float whose last bit it has.
using Carriers = llvm::DenseMap<Value, Value>;

bool ClearsLastBit(Value mask) {
  const mlir::DenseElementsAttr constant = SplatBehind(mask);
  return constant && !constant.getSplatValue<llvm::APInt>()[0];
}

Value CarrierOf(Emitter& b, hlo::MapOp op, const Carriers& carriers) {
  using enum Kind;
  const Value first = carriers.lookup(op.getOperand(op.getKind() == select)),
              last = carriers.lookup(op.getInputs().back());
  if (op.getKind() == bitcast) return hlo::IsStandardFloat(ElementTypeOf(op.getOperand(0))) ? op.getOperand(0) : first;
  if ((!first && !last) || (first && last && first.getType() != last.getType())) return nullptr;
  const Term either(b, first ? first : last);
  switch (op.getKind()) {
    case select:
      return Select({b, op.getOperand(0)}, first ? either : 1, last ? Term(b, last) : 1);
    case bit_and:
      return llvm::any_of(op.getInputs(), ClearsLastBit) ? Value() : either;
    case bit_or:
    case bit_xor:
    case add:
      return either;
    case sub:
      return last ? Value() : first;
    default:
      return nullptr;
  }
}

// Its sign and exponent, and so its last place but for a constant factor.
Term ScaleOf(const Term& x) {
  const llvm::fltSemantics& format = mlir::cast<mlir::FloatType>(x.element()).getFloatSemantics();
  const int64_t fraction_bits = llvm::APFloat::semanticsPrecision(format) - 1;
  const Term power = (x.Bitcast(x.emitter().Int(x.width())) & -(int64_t{1} << fraction_bits)).Bitcast(x.element());
  return Select(power == 0, std::ldexp(1, llvm::APFloat::semanticsMinExponent(format)), power);
}

}  // namespace

void ExplainBitTricks(Operation* root) {
  Carriers carriers;
  llvm::SmallVector<hlo::MapOp> maps;
  root->walk([&](hlo::MapOp op) { maps.push_back(op); });
  for (hlo::MapOp op : maps) {
    mlir::OpBuilder builder(op->getBlock(), std::next(op->getIterator()));
    Emitter b(builder, op.getLoc());
    if (ElementTypeOf(op).isInteger()) {
      if (const Value carrier = CarrierOf(b, op, carriers)) carriers[op] = carrier;
    } else if (const Value carrier = carriers.lookup(op.getOperand(0));
               op.getKind() == Kind::bitcast && carrier && carrier.getType() == op.getType()) {
      Explain(op, [&](const Term& y) {
        const Term x(y.emitter(), carrier);
        return x * (ScaleOf(y) / ScaleOf(x));
      });
    }
  }
}

}  // namespace ferry::differentiate
