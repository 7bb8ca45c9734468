// Dimensions that an op cuts together are joined in a class. A class is spoiled by an op that needs it whole.

#include "mlir/fusion/independent_dims.h"

#include <llvm/ADT/IntEqClasses.h>

#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/hlo/analysis/masked_loop.h"
#include "mlir/partition/factors.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::OpOperand;
using mlir::Value;

// Of the values, that a dimension must be in. It bounds how many are looked at.
constexpr double kMinShare = 1.0 / 32;

// The condition's reduction, if members that have stopped stay so, and as they are. Some may then stop before others.
ReduceOp AnyOfIndependentMembers(WhileOp loop) {
  ReduceOp any = AnyThatDecides(loop);
  auto tested = any ? mlir::dyn_cast<mlir::BlockArgument>(any.getInputs()[0]) : nullptr;
  if (!tested || tested.getOwner() != any->getBlock()) return nullptr;
  const Value mask = loop.getBody().getArgument(tested.getArgNumber());
  const auto is_kept = [&](unsigned number) { return IsUnchanged(loop, number) || MaskOfState(loop, number) == mask; };
  return llvm::all_of(llvm::seq(loop.getNumResults()), is_kept) ? any : nullptr;
}

// The states that the results of `summing` are added to. Nothing if they have any other effect.
std::optional<llvm::SmallVector<unsigned>> StatesThatGather(WhileOp loop, llvm::ArrayRef<Operation*> summing) {
  llvm::SmallVector<unsigned> states;
  if (summing.empty()) return states;
  llvm::DenseMap<Value, mlir::BlockArgument> terms;  // with the state that each includes, if any
  for (Operation* op : summing) terms.try_emplace(op->getResult(0));
  mlir::Block& body = loop.getBody().front();
  const auto is_idle_state = [&](Value value) {
    auto state = mlir::dyn_cast<mlir::BlockArgument>(value);
    return state && state.getOwner() == &body && state.hasOneUse() &&
           loop.getCondition().getArgument(state.getArgNumber()).use_empty();
  };
  for (Operation& op : body.without_terminator()) {
    if (llvm::none_of(InputsOf(&op), [&](Value input) { return terms.contains(input); })) continue;
    auto sum = mlir::dyn_cast<MapOp>(op);
    if (!mlir::isa<ViewOp, ReshapeOp>(op) && !(sum && sum.getKind() == Kind::add)) return std::nullopt;
    mlir::BlockArgument included;
    for (const Value input : op.getOperands()) {
      if (!terms.contains(input) && !is_idle_state(input)) return std::nullopt;
      const mlir::BlockArgument state = terms.lookup_or(input, mlir::dyn_cast<mlir::BlockArgument>(input));
      if (state && (included || !sum || !input.hasOneUse())) return std::nullopt;
      if (state) included = state;
    }
    terms[op.getResult(0)] = included;
  }
  for (auto [state, next] : llvm::zip(body.getArguments(), body.back().getOperands())) {
    if (!terms.contains(next)) continue;
    const mlir::Type element = ElementTypeOf(state);
    if (terms.at(next) != state || !(element.isF32() || element.isF64() || element.isInteger(32))) return std::nullopt;
    states.push_back(state.getArgNumber());
  }
  return states;
}

class Classes {
 public:
  explicit Classes(WhileOp loop) : loop_(loop), has_trips_(AsCountedLoop(loop).value_or(CountedLoop()).trips > 0) {
    VisitControlFlow(loop);
  }

  std::vector<IndependentDim> Finish() && {
    classes_.compress();
    std::vector<IndependentDim> all(classes_.getNumClasses());
    std::vector<bool> is_spoiled(all.size());
    const auto note = [&](auto member, auto key, Value value, unsigned first) {
      for (auto [dim, size] : llvm::enumerate(ShapeOf(value))) {
        const unsigned number = classes_[first + dim];
        IndependentDim& found = all[number];
        const bool is_only = (found.*member).insert({key, dim}).second;
        if (!is_only || (found.size != 0 && found.size != size)) is_spoiled[number] = true;
        found.size = size;
      }
    };
    for (auto [value, first] : values_) note(&IndependentDim::of_values, value, value, first);
    for (auto [use, first] : inputs_) note(&IndependentDim::of_inputs, use, use->get(), first);
    for (const unsigned node : whole_) is_spoiled[classes_[node]] = true;
    llvm::DenseMap<unsigned, llvm::SmallVector<Operation*>> summing;
    for (auto [op, node] : sums_) summing[classes_[node]].push_back(op);

    llvm::SetVector<unsigned> candidates;
    for (const Value result : loop_.getResults()) {
      for (const unsigned dim : llvm::seq<unsigned>(RankOf(result))) {
        if (const unsigned number = classes_[values_.lookup(result) + dim]; !is_spoiled[number])
          candidates.insert(number);
      }
    }
    std::vector<IndependentDim> independent;
    for (const unsigned number : candidates) {
      IndependentDim& found = all[number];
      if (kMinShare * values_.size() > found.of_values.size()) continue;
      const auto keeps_it = [&](Operation* op) { return found.of_values.contains(op->getResult(0)); };
      const auto has_it = [&](unsigned state) { return found.of_values.contains(loop_.getResult(state)); };
      const auto sums = StatesThatGather(loop_, summing[number]);
      if (sums && llvm::none_of(summing[number], keeps_it) && llvm::none_of(*sums, has_it))
        independent.emplace_back(std::move(found)).sums = *sums;
    }
    return independent;
  }

 private:
  unsigned NewNodes(int64_t count) {
    classes_.grow(nodes_ += count);
    return nodes_ - count;
  }

  // The first of the nodes of its dimensions.
  unsigned NodesOf(Value value) {
    const auto [entry, is_new] = values_.insert({value, 0});
    if (is_new) entry->second = NewNodes(RankOf(value));
    return entry->second;
  }

  unsigned NodesOf(OpOperand& use) {
    Value value = use.get();
    if (!value.getDefiningOp<ConstantOp>() && loop_->isAncestor(value.getParentBlock()->getParentOp()))
      return NodesOf(value);
    return inputs_[&use] = NewNodes(RankOf(value));
  }

  void Join(unsigned nodes, Value value) {
    for (const unsigned dim : llvm::seq<unsigned>(RankOf(value))) classes_.join(nodes + dim, NodesOf(value) + dim);
  }

  void VisitControlFlow(Operation* op) {
    auto loop = mlir::dyn_cast<WhileOp>(op);
    Operation* any = loop ? AnyOfIndependentMembers(loop) : nullptr;
    for (mlir::Region& region : op->getRegions()) {
      for (auto [state, result] : llvm::zip(region.getArguments(), op->getResults())) Join(NodesOf(state), result);
      for (Operation& inner : region.front().without_terminator()) {
        if (&inner != any) Visit(&inner);
      }
      if (loop && &region == &loop.getCondition()) continue;
      for (auto [use, result] : llvm::zip(region.front().back().getOpOperands(), op->getResults()))
        Join(NodesOf(use), result);
    }
    if (loop) PassOn(op);
  }

  void PassOn(Operation* op) {
    for (auto [use, result] : llvm::zip(op->getOpOperands(), op->getResults())) Join(NodesOf(use), result);
  }

  void Visit(Operation* op) {
    if (mlir::isa<ConstantOp>(op)) return;
    if (IsControlFlow(op)) return VisitControlFlow(op);
    if (mlir::isa<BarrierOp>(op)) return PassOn(op);
    const partition::Factors factors = partition::FactorsOf(op);
    const unsigned first_label = NewNodes(factors.count);
    // Without a trip, adding the ranges' zeros would turn a -0 into +0.
    const bool may_sum = factors.sums && !mlir::isa<ScatterOp>(op) && op->getNumResults() == 1 && has_trips_ &&
                         op->getParentRegion() == &loop_.getBody();
    for (const int64_t label : llvm::seq(factors.count)) {
      if (factors.IsReduced(label) && may_sum) sums_.emplace_back(op, first_label + label);
      if (factors.IsReduced(label) && !may_sum) whole_.push_back(first_label + label);
    }
    const auto label = [&](unsigned nodes, llvm::ArrayRef<int64_t> labels) {
      for (auto [dim, each] : llvm::enumerate(labels)) {
        if (each == partition::Factors::kWhole) {
          whole_.push_back(nodes + dim);
        } else {
          classes_.join(nodes + dim, first_label + each);
        }
      }
    };
    for (auto [use, labels] : llvm::zip(op->getOpOperands(), factors.operands)) label(NodesOf(use), labels);
    for (auto [result, labels] : llvm::zip(op->getResults(), factors.results)) label(NodesOf(result), labels);
  }

  WhileOp loop_;
  const bool has_trips_;
  llvm::IntEqClasses classes_;
  unsigned nodes_ = 0;
  llvm::MapVector<Value, unsigned> values_;
  llvm::MapVector<OpOperand*, unsigned> inputs_;
  std::vector<unsigned> whole_;
  std::vector<std::pair<Operation*, unsigned>> sums_;  // with the node that each sums over
};

}  // namespace

std::vector<IndependentDim> FindIndependentDims(WhileOp loop) {
  return mlir::isMemoryEffectFree(loop) ? Classes(loop).Finish() : std::vector<IndependentDim>();
}

}  // namespace ferry::hlo
