#include "mlir/differentiate/slopes.h"

#include <llvm/ADT/MapVector.h>

#include "mlir/differentiate/rules.h"

namespace ferry::differentiate {
namespace {

constexpr size_t kMinFormula = 12;
constexpr int kMaxClimb = 16;  // among dominators; more could take time and ops in the square of a formula's size

// A narrower type could overflow before the cotangent scales it down.
bool HoldsSlopes(Value value) { return ElementTypeOf(value).isF32() || ElementTypeOf(value).isF64(); }

llvm::MapVector<Value, Ops> FindFormulas(ArrayRef<Operation*> ops, const ValueSet& active) {
  llvm::DenseMap<Value, Value> source_of;
  llvm::MapVector<Value, Ops> formulas;
  for (Operation* op : ops) {
    if (!mlir::isa<hlo::MapOp>(op) || !active.contains(op->getResult(0)) || !HoldsSlopes(op->getResult(0))) continue;
    const auto sources =
        llvm::map_to_vector(ActiveInputsOf(op, active), [&](Value input) { return source_of.lookup_or(input, input); });
    if (!llvm::all_equal(sources) || !HoldsSlopes(sources[0])) continue;
    source_of[op->getResult(0)] = sources[0];
    formulas[sources[0]].push_back(op);
  }
  formulas.remove_if([](const auto& formula) { return formula.second.size() < kMinFormula; });
  return formulas;
}

Value Masked(Emitter& b, Value reaches, Value value) {
  return reaches ? Value(Select({b, reaches}, {b, value}, 0)) : value;
}

Value Both(Emitter& b, Value first, Value second) {
  return first && second ? b.Map(Kind::bit_and, {first, second}) : first ? first : second;
}

// Where paths meet, the slope is first made by the nearest value that they all pass, their dominator. A polynomial then
// gets its slope by its own variable, which halves the cost of each term.
class Formula {
 public:
  Formula(Value source, const ValueSet& active) : source_(source), active_(active) {}

  // Returns the slope of the op's result by the source.
  FailureOr<Slope> Add(hlo::MapOp op) {
    Values inputs = ActiveInputsOf(op, active_);
    if (op.getKind() == Kind::stand_in) inputs = {op.getInputs().back()};
    const Value dominator = DominatorOf(inputs);
    nodes_[op] = {inputs, dominator, DepthOf(dominator) + 1, op->getNextNode()};
    return SlopeOf(op, source_);
  }

 private:
  struct Node {
    Values inputs;  // the active ones
    Value dominator;
    int64_t depth;    // in the tree of dominators
    Operation* next;  // its slopes are made before this
  };

  int64_t DepthOf(Value value) const { return value == source_ ? 0 : nodes_.at(value).depth; }

  Value DominatorOf(Values values) const {
    for (int climbed = 0; !llvm::all_equal(values); ++climbed) {
      if (climbed == kMaxClimb) return source_;
      Value& deepest = *std::ranges::max_element(values, {}, [&](Value value) { return DepthOf(value); });
      deepest = nodes_.at(deepest).dominator;
    }
    return values[0];
  }

  // By one of its dominators, near or far.
  FailureOr<Slope> SlopeOf(hlo::MapOp op, Value variable) {
    if (const auto known = slopes_.find({op, variable}); known != slopes_.end()) return known->second;
    const Node& node = nodes_.at(op);
    mlir::OpBuilder builder(node.next);
    Emitter b(builder, op.getLoc());
    const bool is_chained = node.inputs.size() > 1 && node.dominator != variable;
    llvm::SmallDenseMap<Value, Slope> known;
    for (const Value value : is_chained ? Values{node.dominator} : node.inputs) {
      const FailureOr<Slope> slope = value == variable
                                         ? Slope{variable, b.Full(ShapeOf(value), ElementTypeOf(value), 1)}
                                         : SlopeOf(value.getDefiningOp<hlo::MapOp>(), variable);
      if (mlir::failed(slope)) return mlir::failure();
      known[value] = *slope;
    }
    FailureOr<Slope> slope = is_chained                     ? SlopeOf(op, node.dominator)
                             : op.getKind() == Kind::select ? Choose(b, op, known)
                                                            : Push(b, op, node.inputs, known);
    if (mlir::failed(slope)) return mlir::failure();
    if (is_chained) {
      const Slope inner = known[node.dominator];
      slope->value = Term(b, inner.value).To(ElementTypeOf(op)) * Term(b, slope->value);
      slope->reaches = Both(b, inner.reaches, slope->reaches);
    }
    slope->source = variable;
    return slopes_[{op, variable}] = *slope;
  }

  static Slope Choose(Emitter& b, hlo::MapOp op, const llvm::SmallDenseMap<Value, Slope>& known) {
    const Term condition(b, op.getOperand(0));
    const Slope first = known.lookup(op.getOperand(1)), second = known.lookup(op.getOperand(2));
    if (!second.value) return {.value = first.value, .reaches = Both(b, condition, first.reaches)};
    if (!first.value) return {.value = second.value, .reaches = Both(b, ~condition, second.reaches)};
    Slope slope{.value = Select(condition, {b, first.value}, {b, second.value})};
    if (first.reaches || second.reaches)
      slope.reaches = Term(b, Both(b, condition, first.reaches)) | Term(b, Both(b, ~condition, second.reaches));
    return slope;
  }

  // A term that the source may not reach is made apart, since its factor need not be finite there.
  static FailureOr<Slope> Push(Emitter& b, hlo::MapOp op, const Values& inputs,
                               const llvm::SmallDenseMap<Value, Slope>& known) {
    llvm::SmallMapVector<Value, Values, 2> by_reach;
    for (const Value input : inputs) by_reach[known.lookup(input).reaches].push_back(input);
    Slope sum;
    for (const auto& [reaches, group] : by_reach) {
      const FailureOr<Values> term = PushForward(
          b, op, [&](Value input) { return llvm::is_contained(group, input) ? known.lookup(input).value : Value(); });
      if (mlir::failed(term)) return mlir::failure();
      if (by_reach.size() == 1) return Slope{.value = term->front(), .reaches = reaches};
      sum.value = Plus(b, sum.value, Masked(b, reaches, term->front()));
      if (!by_reach.contains(Value()))
        sum.reaches = sum.reaches ? b.Map(Kind::bit_or, {sum.reaches, reaches}) : reaches;
    }
    return sum;
  }

  const Value source_;
  const ValueSet& active_;
  llvm::DenseMap<Value, Node> nodes_;
  llvm::DenseMap<std::pair<Value, Value>, Slope> slopes_;  // of a value, by a variable
};

}  // namespace

Value Slope::Scale(const Term& cotangent) const {
  Emitter& b = cotangent.emitter();
  return Masked(b, reaches, Times(cotangent, {b, value}).To(ElementTypeOf(source)));
}

FailureOr<llvm::DenseMap<Value, Slope>> FindSlopes(ArrayRef<Operation*> ops, const ValueSet& active) {
  llvm::DenseMap<Value, Slope> slopes;
  for (const auto& [source, formula_ops] : FindFormulas(ops, active)) {
    Formula formula(source, active);
    for (Operation* op : formula_ops) {
      const FailureOr<Slope> slope = formula.Add(mlir::cast<hlo::MapOp>(op));
      if (mlir::failed(slope)) return mlir::failure();
      slopes[op->getResult(0)] = *slope;
    }
  }
  return slopes;
}

}  // namespace ferry::differentiate
