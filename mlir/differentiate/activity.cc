#include "mlir/differentiate/activity.h"

#include <mlir/Transforms/RegionUtils.h>

namespace ferry::differentiate {
namespace {

// Their results are constant between jumps.
bool IsFlat(hlo::MapOp op) {
  using enum Kind;
  return llvm::is_contained({ceil, floor, round_even, round_away, bitcast}, op.getKind()) ||
         (op.getKind() == sign && !IsComplex(ElementTypeOf(op)));
}

class Dependences {
 public:
  void Add(Operation* op) {
    if (auto map = mlir::dyn_cast<hlo::MapOp>(op)) {
      if (!IsFlat(map)) LinkAll(map.getInputs().drop_front(map.getKind() == Kind::stand_in), op->getResults());
    } else if (auto loop = mlir::dyn_cast<hlo::WhileOp>(op)) {
      LinkEach(loop.getInits(), loop.getBody().getArguments());
      LinkEach(loop.getBody().getArguments(), loop.getResults());
      AddRegion(loop.getBody(), loop.getBody().getArguments());
    } else if (mlir::isa<hlo::CaseOp>(op)) {
      for (mlir::Region& branch : op->getRegions()) AddRegion(branch, op->getResults());
    } else if (mlir::isa<hlo::BarrierOp>(op)) {
      LinkEach(op->getOperands(), op->getResults());
    } else {
      LinkAll(op->getOperands(), op->getResults());
      mlir::visitUsedValuesDefinedAbove(op->getRegions(),
                                        [&](mlir::OpOperand* use) { LinkAll(use->get(), op->getResults()); });
    }
  }

  ValueSet Between(ValueRange sources, ValueRange sinks) const {
    const ValueSet varied = Reach(users_, sources, [](Value) { return true; });
    return Reach(inputs_, sinks, [&](Value value) { return varied.contains(value); });
  }

 private:
  using Edges = llvm::DenseMap<Value, Values>;

  static ValueSet Reach(const Edges& edges, ValueRange starts, llvm::function_ref<bool(Value)> counts) {
    ValueSet reached;
    for (Values pending(starts); !pending.empty();) {
      const Value value = pending.pop_back_val();
      if (!IsDifferentiable(value) || !counts(value) || !reached.insert(value).second) continue;
      if (const auto found = edges.find(value); found != edges.end()) pending.append(found->second);
    }
    return reached;
  }

  void LinkAll(ValueRange from, ValueRange to) {
    for (Value input : from) llvm::append_range(users_[input], to);
    for (Value user : to) llvm::append_range(inputs_[user], from);
  }
  void LinkEach(ValueRange from, ValueRange to) {
    for (auto [input, user] : llvm::zip(from, to)) LinkAll(input, user);
  }
  void AddRegion(mlir::Region& region, ValueRange yields_to) {
    for (Operation& op : region.front().without_terminator()) Add(&op);
    LinkEach(region.front().back().getOperands(), yields_to);
  }

  Edges users_, inputs_;
};

}  // namespace

ValueSet FindActive(ArrayRef<Operation*> ops, ValueRange variables, ValueRange results) {
  Dependences dependences;
  for (Operation* op : ops) dependences.Add(op);
  return dependences.Between(variables, results);
}

FailureOr<Ops> OpsOf(hlo::DerivativeOp derivative) {
  ValueSet missing(llvm::from_range, derivative.getVariables());
  const ValueSet seeds(llvm::from_range, derivative.getForward() ? derivative.getSeeds() : ValueRange());
  bool fits = missing.size() == derivative.getVariables().size();
  Ops ops;
  for (Operation* op = derivative->getPrevNode(); op && !missing.empty(); op = op->getPrevNode()) {
    auto map = mlir::dyn_cast<hlo::MapOp>(op);
    if (!map || map.getKind() != Kind::stand_in || !missing.erase(map)) ops.push_back(op);
    fits &= llvm::none_of(op->getResults(), [&](Value result) { return seeds.contains(result); });
  }
  if (!fits || !missing.empty()) {
    return mlir::emitError(derivative.getLoc())
           << "a derivative needs distinct variables that are made in its own block, and after any tangents";
  }
  std::ranges::reverse(ops);
  return ops;
}

Ops OpsOf(mlir::Block& block) { return Ops(llvm::make_pointer_range(block.without_terminator())); }

mlir::DenseElementsAttr SplatBehind(Value value) {
  while (auto view = value.getDefiningOp<hlo::ViewOp>()) value = view.getInput();
  const mlir::DenseElementsAttr constant = ConstantOf(value);
  return constant && constant.isSplat() ? constant : nullptr;
}

bool IsSplatOf(Value value, llvm::function_ref<bool(const llvm::APFloat&)> holds) {
  const mlir::DenseElementsAttr constant = SplatBehind(value);
  return constant && IsFloat(ElementTypeOf(value)) && holds(constant.getSplatValue<llvm::APFloat>());
}

void Explain(Value value, llvm::function_ref<Term(const Term&)> model) {
  const auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
  mlir::OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  Emitter b(builder, value.getLoc());
  const Value explained = StandIn({b, value}, model({b, value}));
  for (mlir::OpOperand* use : uses) use->set(explained);
}

llvm::SmallVector<unsigned> NumbersOfActive(ValueRange values, const ValueSet& active) {
  return llvm::filter_to_vector(llvm::seq<unsigned>(values.size()),
                                [&](unsigned number) { return active.contains(values[number]); });
}

Values At(ValueRange values, ArrayRef<unsigned> numbers) {
  return llvm::map_to_vector<2>(numbers, [&](unsigned number) { return values[number]; });
}

Values CapturedBy(Operation* op, const ValueSet& active) {
  llvm::SetVector<Value> captured;
  mlir::getUsedValuesDefinedAbove(op->getRegions(), captured);
  return llvm::filter_to_vector<2>(captured, [&](Value value) { return active.contains(value); });
}

Values ActiveInputsOf(Operation* op, const ValueSet& active) {
  llvm::SetVector<Value> inputs(llvm::from_range, CapturedBy(op, active));
  inputs.insert_range(llvm::make_filter_range(op->getOperands(), [&](Value value) { return active.contains(value); }));
  return Values(inputs.getArrayRef());
}

}  // namespace ferry::differentiate
