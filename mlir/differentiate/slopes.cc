#include "mlir/differentiate/slopes.h"

#include <llvm/ADT/MapVector.h>

#include "mlir/differentiate/rules.h"

namespace ferry::differentiate {
namespace {

constexpr size_t kMinFormula = 12;
constexpr unsigned kMinUsesOfVariable = 5;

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

// A polynomial inside a formula gets its slope by its own variable first, which halves the cost of each term.
class Formula {
 public:
  Formula(Value source, const ValueSet& active) : source_(source), active_(active) {}

  // Returns the slope of the op's result by the source.
  FailureOr<Value> Add(hlo::MapOp op) {
    const Values inputs = ActiveInputsOf(op, active_);
    const Value variable = VariableOf(inputs, /*is_choice=*/op.getKind() == Kind::select);
    Operation* const next = op->getNextNode();
    const FailureOr<Value> by_variable = Push(op, inputs, variable);
    if (mlir::failed(by_variable)) return mlir::failure();
    Known known = {variable, *by_variable, *by_variable, op.getResult().hasNUsesOrMore(kMinUsesOfVariable)};
    if (variable != source_ && op.getKind() == Kind::select) {
      const FailureOr<Value> by_source = Push(op, inputs, source_);
      if (mlir::failed(by_source)) return mlir::failure();
      known.by_source = *by_source;
      known.hides_variable = true;
    } else if (variable != source_ && *by_variable) {
      known.by_source = Chained(next, known_[variable].by_source, *by_variable);
    }
    known_[op] = known;
    return known.by_source;
  }

 private:
  struct Known {
    Value variable, by_variable, by_source;
    bool is_variable = false;
    bool hides_variable = false;  // a choice may, and must then hide an infinite slope of it too
  };

  FailureOr<Value> Push(hlo::MapOp op, const Values& inputs, Value variable) {
    mlir::OpBuilder builder(op);
    Emitter b(builder, op.getLoc());
    const auto slope_of = [&](Value input) {
      if (input == variable) return b.Full(ShapeOf(input), ElementTypeOf(input), 1);
      return variable == source_ ? known_[input].by_source : known_[input].by_variable;
    };
    const FailureOr<Values> pushed =
        Forward(op.getOperation(), inputs, llvm::map_to_vector<2>(inputs, slope_of), op.getResult());
    return mlir::failed(pushed) ? FailureOr<Value>() : pushed->front();
  }

  // Made before `next`.
  static Value Chained(Operation* next, Value inner, Value outer) {
    mlir::OpBuilder builder(next);
    Emitter b(builder, outer.getLoc());
    return inner ? Value(Times(Term(b, inner).To(ElementTypeOf(outer)), {b, outer})) : Value();
  }

  Value VariableOf(ValueRange inputs, bool is_choice) const {
    const auto serves = [&](Value variable) {
      const auto follows = [&](Value x) {
        const Known known = known_.lookup(x);
        return known.variable == variable &&
               (is_choice || !known.hides_variable || llvm::is_contained(inputs, variable));
      };
      return variable && llvm::all_of(inputs, [&](Value x) { return x == variable || follows(x); });
    };
    for (const Value input : inputs) {
      if (known_.lookup(input).is_variable && serves(input)) return input;
    }
    for (const Value input : inputs) {
      if (serves(known_.lookup(input).variable)) return known_.lookup(input).variable;
    }
    return source_;
  }

  const Value source_;
  const ValueSet& active_;
  llvm::DenseMap<Value, Known> known_;
};

}  // namespace

FailureOr<llvm::DenseMap<Value, Slope>> FindSlopes(ArrayRef<Operation*> ops, const ValueSet& active) {
  llvm::DenseMap<Value, Slope> slopes;
  for (const auto& [source, formula_ops] : FindFormulas(ops, active)) {
    Formula formula(source, active);
    for (Operation* op : formula_ops) {
      const FailureOr<Value> slope = formula.Add(mlir::cast<hlo::MapOp>(op));
      if (mlir::failed(slope)) return mlir::failure();
      slopes[op->getResult(0)] = {source, *slope};
    }
  }
  return slopes;
}

}  // namespace ferry::differentiate
