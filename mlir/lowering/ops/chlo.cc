// Rules for the chlo ops.

#include <llvm/Support/SaveAndRestore.h>

#include "mlir/dialects/chlo/ops.h"
#include "mlir/lowering/math/complex_math.h"
#include "mlir/lowering/math/real_math.h"
#include "mlir/lowering/math/special_functions.h"
#include "mlir/lowering/ops/elementwise.h"
#include "mlir/lowering/ops/random.h"
#include "mlir/lowering/ops/rules.h"
#include "mlir/lowering/ops/sort.h"

namespace ferry::lowering {
namespace {

constexpr Kind kFunctions[] = {Kind::acos, Kind::acosh, Kind::asin,    Kind::asinh, Kind::atan,    Kind::atanh,
                               Kind::cosh, Kind::sinh,  Kind::digamma, Kind::erfc,  Kind::erf_inv, Kind::lgamma};

constexpr std::pair<llvm::StringLiteral, Term (*)(const Term&)> kFormulas[] = {
    {"chlo.square", [](const Term& x) { return ApplyToAny(Square, Square, x); }},
    {"chlo.bessel_i1e", [](const Term& x) { return ApplyToAny(BesselI1e, nullptr, x); }},
    {"chlo.conj", Conjugate},
    {"chlo.is_inf", [](const Term& x) { return IsInf(Widen(x)); }},
    {"chlo.is_neg_inf", [](const Term& x) { return Widen(x) == -kInfinity; }},
    {"chlo.is_pos_inf", [](const Term& x) { return Widen(x) == kInfinity; }},
};

// Neighbouring floats of one sign have neighbouring bits.
Term NextAfter(const Term& from, const Term& to) {
  const Term bits = from.Bitcast(from.emitter().Int(from.width())), to_bits = to.Bitcast(bits.element());
  const Term away = (from < to) == (from > 0);
  const Term next = Select(from == 0, (to_bits & llvm::minIntN(from.width())) | 1, Select(away, bits + 1, bits - 1));
  return Select(IsNan(from), from, Select(IsNan(to) | (from == to), to, next.Bitcast(from.element())));
}

// These have a broadcasting form too.
constexpr std::pair<llvm::StringLiteral, Term (*)(const Term&, const Term&)> kBinaryFunctions[] = {
    {"next_after", NextAfter},
    {"polygamma", [](const Term& n, const Term& x) { return Apply(Kind::polygamma, {n, x}); }},
    {"zeta", [](const Term& s, const Term& q) { return Apply(Kind::zeta, {s, q}); }}};

// The operands of a broadcast_* op, in the shape of its result.
llvm::SmallVector<Term, 3> GetBroadcast(Legalizer& b, Operation* op) {
  Dims shape(RankOf(op->getResult(0)), 1);
  for (Value operand : op->getOperands()) {
    for (auto [dim, size] : llvm::zip(chlo::PlacementOf(op, operand), ShapeOf(b.Get(operand)))) {
      if (size != 1) shape[dim] = size;
    }
  }
  return llvm::map_to_vector<3>(op->getOperands(), [&](Value operand) {
    return Term(b, b.Broadcast(b.Get(operand), shape, chlo::PlacementOf(op, operand)));
  });
}

Value LowerBroadcastCompare(Legalizer& b, chlo::BroadcastCompareOp op) {
  const auto operands = GetBroadcast(b, op);
  const chlo::ComparisonTypeAttr type = op.getCompareTypeAttr();
  return Compare(op.getComparisonDirection().getValue(), type ? Order(type.getValue()) : std::nullopt, operands[0],
                 operands[1]);
}

Value LowerBroadcastSelect(Legalizer& b, chlo::BroadcastSelectOp op) {
  const auto operands = GetBroadcast(b, op);
  return Select(operands[0], operands[1], operands[2]);
}

Value LowerConstantLike(Legalizer& b, chlo::ConstantLikeOp op) {
  const mlir::RankedTensorType type = TypeOf(b.Get(op.getOperand())).clone(b.ResultElement());
  return b.Constant(mlir::DenseElementsAttr::get(type, mlir::Attribute(op.getValue())));
}

// The loop's state is the outputs, and then the carries.
Lowered LowerScan(Legalizer& b, chlo::ScanOp op) {
  const Values inputs = b.GetAll(op.getInputs());
  const int64_t dim = op.getDimension(), outputs = op.getNumResults() - op.getInits().size();
  const int64_t steps = inputs.empty() ? op.getScanDimSize().value_or(0) : ShapeOf(inputs[0])[dim];
  Values inits;
  for (Value output : op.getResults().take_front(outputs)) {
    Dims shape(ShapeOf(output));
    shape[dim] = steps;
    if (mlir::ShapedType::isDynamicShape(shape)) return b.Error() << "needs outputs whose slices have static shapes";
    inits.push_back(b.Zeros(shape, ElementTypeOf(output)));
  }
  llvm::append_range(inits, b.GetAll(op.getInits()));
  const auto slice_shape = [&](Value array) {
    return Dims(llvm::map_range(OtherDims(RankOf(array), dim), [&](int64_t other) { return ShapeOf(array)[other]; }));
  };
  bool failed = false;
  Values results = b.For(steps, inits, [&](Value step, ValueRange state) {
    const Value position = op.getIsReverse() ? Value(steps - 1 - Term(b, step)) : step;
    Values arguments;
    for (Value input : inputs) arguments.push_back(b.PickAt(input, dim, position));
    llvm::append_range(arguments, state.drop_front(outputs));
    const llvm::SaveAndRestore outer_key(b.state().random_key);
    if (b.state().random_key && HasRng(op)) b.state().random_key = SplitKey(b, NewRandomKey(b), step);
    Lowered next = b.Inline(op.getBody(), arguments);
    failed = mlir::failed(next);
    if (failed) return Values(state);
    bool fits = true;
    for (auto [slice, output] : llvm::zip(*next, state.take_front(outputs))) {
      fits &= ShapeOf(slice) == ArrayRef(slice_shape(output));
      slice = b.Overwrite(output, slice, SliceAt(output, dim, position));
    }
    if (!fits || ValueRange(*next).getTypes() != state.getTypes()) {
      failed = mlir::failed(b.Error() << "has a body whose results do not have the shapes of its own");
    }
    return *next;
  });
  if (failed) return mlir::failure();
  return results;
}

Value LowerMulhi(Legalizer& b, chlo::MulhiOp op) {
  const Term x = b.GetTerm(op.getLhs()), y = b.GetTerm(op.getRhs());
  if (x.width() < 64) {
    const Type wide = b.Int(x.width() < 32 ? 32 : 64);
    return ((x.To(wide) * y.To(wide)) >> x.width()).To(x.element());
  }
  constexpr int64_t kLow = 0xffffffff;
  const Term middle = (x >> 32) * (y & kLow) + (((x & kLow) * (y & kLow)) >> 32);
  const Term carry = ((x & kLow) * (y >> 32) + (middle & kLow)) >> 32;
  const Term high = (x >> 32) * (y >> 32) + (middle >> 32) + carry;
  return x.element().isUnsignedInteger() ? high : high - Select(x < 0, y, 0) - Select(y < 0, x, 0);
}

Lowered LowerTopK(Legalizer& b, chlo::TopKOp op) { return TopK(b, b.Get(op.getOperand()), op.getK()); }

}  // namespace

void AddChloRules(RuleTable& rules) {
  for (Kind kind : kFunctions) {
    rules.Add(("chlo." + hlo::stringifyKind(kind)).str(),
              [kind](Legalizer& b, Operation* op) { return Values{b.Map(kind, b.Get(op->getOperand(0)))}; });
  }
  for (auto [name, function] : kBinaryFunctions) {
    rules.Add(("chlo." + name).str(), [function](Legalizer& b, Operation* op) {
      return Values{function(b.GetTerm(op->getOperand(0)), b.GetTerm(op->getOperand(1)))};
    });
    rules.Add(("chlo.broadcast_" + name).str(), [function](Legalizer& b, Operation* op) {
      const auto operands = GetBroadcast(b, op);
      return Values{function(operands[0], operands[1])};
    });
  }
  for (const std::string name :
       {"add", "and", "atan2", "complex", "divide", "maximum", "minimum", "multiply", "or", "power", "remainder",
        "shift_left", "shift_right_arithmetic", "shift_right_logical", "subtract", "xor"}) {
    rules.Add("chlo.broadcast_" + name, [kind = KindOfOp("stablehlo." + name)](Legalizer& b, Operation* op) {
      const auto operands = GetBroadcast(b, op);
      return Values{Apply(kind, {operands[0], operands[1]})};
    });
  }
  for (auto [name, formula] : kFormulas) {
    rules.Add(name, [formula](Legalizer& b, Operation* op) { return Values{formula(b.GetTerm(op->getOperand(0)))}; });
  }
  rules.Add(LowerBroadcastCompare);
  rules.Add(LowerBroadcastSelect);
  rules.Add(LowerConstantLike);
  rules.Add(LowerScan);
  rules.Add(LowerMulhi);
  rules.Add(LowerTopK);
}

}  // namespace ferry::lowering
