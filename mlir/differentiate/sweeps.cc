#include "mlir/differentiate/sweeps.h"

#include <llvm/ADT/MapVector.h>

#include "mlir/differentiate/rules.h"
#include "mlir/differentiate/slopes.h"
#include "mlir/hlo/analysis/access.h"

namespace ferry::differentiate {
namespace {

Operation* LastEmitted(Emitter& b) {
  const mlir::Block::iterator point = b.op_builder().getInsertionPoint();
  return point == b.op_builder().getInsertionBlock()->begin() ? nullptr : &*std::prev(point);
}

Ops EmittedAfter(Emitter& b, Operation* last) {
  return Ops(llvm::make_pointer_range(
      llvm::make_range(last ? std::next(last->getIterator()) : b.op_builder().getInsertionBlock()->begin(),
                       b.op_builder().getInsertionPoint())));
}

// Tangents of the op's results.
FailureOr<Values> PushThrough(Operation* op, const ValueSet& active, TangentOf tangent) {
  mlir::OpBuilder builder(op->getBlock(), std::next(op->getIterator()));
  Emitter b(builder, op->getLoc());
  const std::optional<Values> plain = Decompose(b, op, active);
  if (!plain) return PushForward(b, op, active, tangent);
  const Ops ops = EmittedAfter(b, op);
  const Values inputs = ActiveInputsOf(op, active);
  auto user = b.Create<hlo::BarrierOp>(op->getResultTypes(), *plain);
  return Forward(ops, inputs, llvm::map_to_vector(inputs, tangent), user.getInputs());
}

// An op without a reverse rule of its own is reversed as the ops that it comes to, or as those of its forward rule.
LogicalResult PullThrough(Emitter& b, const Limits& limits, Operation* op, Cotangents& cotangents) {
  if (auto loop = mlir::dyn_cast<hlo::WhileOp>(op)) return ReverseLoop(b, limits, loop, cotangents);
  if (auto choice = mlir::dyn_cast<hlo::CaseOp>(op)) return ReverseBranches(b, limits, choice, cotangents);
  if (PullBack(b, op, cotangents)) return mlir::success();

  Operation* const last = LastEmitted(b);
  Values inputs = ActiveInputsOf(op, cotangents.active()), variables = inputs;
  std::optional<Values> results = Decompose(b, op, cotangents.active());
  llvm::SmallMapVector<Value, Value, 2> placeholders;
  if (!results) {
    results = PushForward(b, op, cotangents.active(), [&](Value value) {
      if (cotangents.Wants(value) && !placeholders.contains(value)) placeholders[value] = OrZeros(b, Value(), value);
      return placeholders.lookup(value);
    });
    if (!results) return mlir::failure();
    inputs = Values(placeholders.keys());
    variables = Values(placeholders.values());
  }
  Ops ops = EmittedAfter(b, last);
  llvm::erase_if(ops, llvm::IsaPred<hlo::ConstantOp>);
  const FailureOr<Values> sums =
      Reverse(b, limits, ops, variables, *results, cotangents.OfAll(op->getResults()), cotangents.OfAll(inputs));
  if (mlir::failed(sums)) return mlir::failure();
  for (auto [input, sum] : llvm::zip(inputs, *sums)) cotangents.Set(input, sum);
  return mlir::success();
}

}  // namespace

FailureOr<Values> Forward(ArrayRef<Operation*> ops, ValueRange variables, ValueRange tangents, ValueRange results) {
  llvm::DenseMap<Value, Value> known;
  Values moving;
  for (auto [variable, tangent] : llvm::zip(variables, tangents)) {
    if (tangent) known[moving.emplace_back(variable)] = tangent;
  }
  ValueSet active = FindActive(ops, moving, results);
  const auto tangent_of = [&](Value value) { return active.contains(value) ? known.lookup(value) : Value(); };
  for (Operation* op : ops) {
    const auto is_active = llvm::map_to_vector(op->getResults(), [&](Value result) { return active.contains(result); });
    if (!llvm::is_contained(is_active, true)) continue;
    const FailureOr<Values> pushed =
        hlo::IsControlFlow(op) ? ForwardControlFlow(op, active, tangent_of) : PushThrough(op, active, tangent_of);
    if (mlir::failed(pushed)) return mlir::failure();
    for (auto [result, tangent, counts] : llvm::zip(op->getResults(), *pushed, is_active)) {
      if (!counts) continue;
      active.insert(result);
      known[result] = tangent;
    }
  }
  return llvm::map_to_vector<2>(results, tangent_of);
}

Values Cotangents::OfAll(ValueRange values) const {
  return llvm::map_to_vector<2>(values, [&](Value value) { return Of(value); });
}

void Cotangents::Add(Emitter& b, Value value, Value cotangent) {
  if (!cotangent || !Wants(value)) return;
  Value& sum = sums_[value];
  sum = Plus(b, sum, cotangent);
}

FailureOr<Values> Reverse(Emitter& b, const Limits& limits, ArrayRef<Operation*> ops, ValueRange variables,
                          ValueRange results, ValueRange cotangents, ArrayRef<Value> sums) {
  Values ends, seeds;
  for (auto [result, cotangent] : llvm::zip(results, cotangents)) {
    if (!result || !cotangent) continue;
    ends.push_back(result);
    seeds.push_back(cotangent);
  }
  Cotangents all(FindActive(ops, variables, ends));
  for (auto [variable, sum] : llvm::zip(variables, sums)) all.Set(variable, sum);
  for (auto [result, seed] : llvm::zip(ends, seeds)) all.Add(b, result, seed);
  const auto slopes = FindSlopes(ops, all.active());
  if (mlir::failed(slopes)) return mlir::failure();
  for (Operation* op : llvm::reverse(ops)) {
    if (llvm::none_of(op->getResults(), [&](Value result) { return all.Of(result); })) continue;
    Emitter at_op(b.op_builder(), op->getLoc());
    if (const Slope slope = slopes->lookup(op->getResult(0)); slope.value) {
      all.Add(at_op, slope.source, slope.Scale({at_op, all.Of(op->getResult(0))}));
    } else if (mlir::failed(PullThrough(at_op, limits, op, all))) {
      return mlir::failure();
    }
  }
  return all.OfAll(variables);
}

Value OrZeros(Emitter& b, Value derivative, Value like) {
  return derivative ? derivative : b.Zeros(ShapeOf(like), ElementTypeOf(like));
}

Values OrZeros(Emitter& b, ValueRange derivatives, ValueRange like) {
  Values all;
  for (auto [derivative, model] : llvm::zip(derivatives, like)) all.push_back(OrZeros(b, derivative, model));
  return all;
}

}  // namespace ferry::differentiate
