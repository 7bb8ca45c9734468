#include "mlir/partition/propagate.h"

namespace ferry::partition {
namespace {

// A split for each label of one op, and the terms that pass through it.
class Choice {
 public:
  explicit Choice(Operation* op) : op_(op), factors_(FactorsOf(op)), splits_(factors_.count), sizes_(factors_.count) {
    const auto note_sizes = [&](ValueRange values, const std::vector<Dims>& labels) {
      for (auto [value, own] : llvm::zip(values, labels)) {
        for (auto [size, label] : llvm::zip(ShapeOf(value), own)) {
          if (label != Factors::kWhole) sizes_[label] = std::gcd(sizes_[label], size);
        }
      }
    };
    note_sizes(op->getOperands(), factors_.operands);
    note_sizes(op->getResults(), factors_.results);
  }

  const Factors& factors() const { return factors_; }

  void PassTerms(const Split& terms) { joined_ = terms_ = terms; }

  // Takes the splits of `sharding` for the labels that have none yet, where they fit with those taken before.
  void Follow(const Dims& labels, const Sharding& sharding) {
    for (auto [label, split] : llvm::zip(labels, sharding.dims)) {
      if (label == Factors::kWhole || !splits_[label].is_whole() || sizes_[label] % split.count() != 0 ||
          !split.IsIndependentOf(joined_)) {
        continue;
      }
      joined_ = joined_.Then(splits_[label] = split);
    }
  }

  Cut ToCut() const {
    Cut cut;
    for (int64_t label = 0; label < factors_.count; ++label) {
      if (factors_.IsReduced(label)) cut.reduced = cut.reduced.Then(splits_[label]);
    }
    const Split terms = factors_.sums ? std::exchange(cut.reduced, {}) : terms_;
    for (const Dims& labels : factors_.operands) cut.operands.push_back(ShardingOf(labels));
    for (const Dims& labels : factors_.results) cut.results.push_back({ShardingOf(labels).dims, terms});
    for (const int64_t operand : factors_.linear_in) cut.operands[operand].terms = terms;
    // What a scatter adds to must be counted once.
    if (mlir::isa<hlo::ScatterOp>(op_)) cut.operands[0].terms = terms;
    return cut;
  }

 private:
  Sharding ShardingOf(const Dims& labels) const {
    return {llvm::map_to_vector<4>(labels,
                                   [&](int64_t label) { return label == Factors::kWhole ? Split() : splits_[label]; })};
  }

  Operation* op_;
  Factors factors_;
  std::vector<Split> splits_;
  Dims sizes_;  // What each label's count must divide
  Split joined_, terms_;
};

// Adds the splits of `other` that fit. Returns whether there were any.
bool Refine(Sharding& sharding, const Sharding& other) {
  bool changed = false;
  for (auto [own, offered] : llvm::zip(sharding.dims, other.dims)) {
    if (!own.is_whole() || offered.is_whole() || !offered.IsIndependentOf(sharding.Joined())) continue;
    own = offered;
    changed = true;
  }
  return changed;
}

}  // namespace

std::optional<Cut> CutFor(Operation* op, const Sharding& result) {
  Choice choice(op);
  choice.Follow(choice.factors().results[0], result);
  Cut cut = choice.ToCut();
  return cut.results[0] == result ? std::optional(std::move(cut)) : std::nullopt;
}

Propagation::Propagation(mlir::func::FuncOp function, llvm::ArrayRef<Sharding> arguments) {
  for (auto [argument, sharding] : llvm::zip(function.getArguments(), arguments)) shardings_[argument] = sharding;
  Visit(function.front(), {});
}

Sharding Propagation::Constrain(Value value, mlir::Attribute attribute, mlir::Block* block) const {
  Sharding sharding = Sharding::FromAttribute(attribute, {Of(value).dims});
  // Shards are equal, so a dimension that does not divide stays whole.
  for (auto [split, size] : llvm::zip(sharding.dims, ShapeOf(value))) {
    if (size % split.count() != 0) split = {};
  }
  if (!sharding.terms.IsIndependentOf(ContextOf(block))) sharding.terms = {};
  return sharding.Joined().IsIndependentOf(ContextOf(block)) ? sharding : Sharding::Replicated(RankOf(value));
}

void Propagation::Visit(mlir::Block& block, const Split& context) {
  contexts_[&block] = context;
  for (Operation& op : block.without_terminator()) {
    if (auto loop = mlir::dyn_cast<hlo::WhileOp>(op)) {
      VisitWhile(loop, context);
    } else if (auto choice = mlir::dyn_cast<hlo::CaseOp>(op)) {
      VisitCase(choice, context);
    } else if (auto manual = mlir::dyn_cast<hlo::ManualOp>(op)) {
      const Split devices = Sharding::FromAttribute(manual.getDevices(), {}).terms;
      mlir::Block& body = manual.getBody().front();
      Visit(body, devices.IsIndependentOf(context) ? context.Then(devices) : devices);
      for (auto [result, yielded] : llvm::zip(op.getResults(), body.back().getOperands()))
        shardings_.insert_or_assign(result, Sharding(Of(yielded)));
    } else {
      auto shard = mlir::dyn_cast<hlo::ShardOp>(op);
      const Cut& cut = cuts_[&op] = shard ? CutShard(shard) : CutAsOperands(&op);
      for (auto [result, sharding] : llvm::zip(op.getResults(), cut.results)) shardings_[result] = sharding;
    }
  }
}

// State only ever gets more splits, so this ends. An inner loop goes on from what it had in the last round.
void Propagation::VisitWhile(hlo::WhileOp loop, const Split& context) {
  const auto refine_state = [&](ValueRange sources) {
    bool changed = false;
    for (auto [state, source] : llvm::zip(loop.getResults(), sources)) {
      const Sharding offered = Of(source);
      changed |= Refine(shardings_.try_emplace(state, Sharding::Replicated(RankOf(state))).first->second, offered);
    }
    return changed;
  };
  refine_state(loop.getInits());
  do {
    for (mlir::Region& region : loop->getRegions()) {
      for (auto [argument, state] : llvm::zip(region.getArguments(), loop.getResults()))
        shardings_.insert_or_assign(argument, Sharding(Of(state)));
      Visit(region.front(), context);
    }
  } while (refine_state(loop.getBody().front().back().getOperands()));
}

void Propagation::VisitCase(hlo::CaseOp choice, const Split& context) {
  for (mlir::Region& branch : choice.getBranches()) Visit(branch.front(), context);
  for (mlir::OpResult result : choice.getResults()) {
    Sharding sharding = Sharding::Replicated(RankOf(result));
    for (mlir::Region& branch : choice.getBranches())
      Refine(sharding, Of(branch.front().back().getOperand(result.getResultNumber())));
    shardings_[result] = sharding;
  }
}

Cut Propagation::CutShard(hlo::ShardOp shard) const {
  const Value input = shard.getInput();
  mlir::Block* block = shard->getBlock();
  if (shard.getKind() == hlo::ShardKind::constrain) {
    const Sharding sharding = Constrain(input, shard.getSharding(), block);
    return {{sharding}, {sharding}};
  }
  // Across the border of a manual computation, a value keeps its splits along the axes that are not manual.
  const bool enters = shard.getKind() == hlo::ShardKind::enter;
  Sharding outside = Sharding::FromAttribute(shard.getSharding(), Sharding::Replicated(RankOf(input)));
  Sharding inside = Sharding::Replicated(RankOf(input));
  for (auto [outer, inner, own] : llvm::zip(outside.dims, inside.dims, Of(input).dims)) {
    const std::optional<Split> rest = enters ? own.After(outer) : own;
    if (!rest || !rest->IsIndependentOf(ContextOf(block).Then(inside.Joined()))) continue;
    outer = outer.Then(inner = *rest);
  }
  return enters ? Cut{{outside}, {inside}} : Cut{{inside}, {outside}};
}

// The largest operand decides first, as it would cost most to move.
Cut Propagation::CutAsOperands(Operation* op) const {
  if (mlir::isa<hlo::BarrierOp>(op)) {
    std::vector<Sharding> unchanged;
    for (Value operand : op->getOperands()) unchanged.push_back(Of(operand));
    return {unchanged, unchanged};
  }
  Choice choice(op);
  const auto terms =
      llvm::map_to_vector(choice.factors().linear_in, [&](int64_t i) { return Of(op->getOperand(i)).terms; });
  if (!terms.empty() && llvm::all_equal(terms)) choice.PassTerms(terms[0]);
  Dims order = Sequence(op->getNumOperands());
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(-hlo::BytesOf(op->getOperand(i)), i); });
  for (const int64_t i : order) choice.Follow(choice.factors().operands[i], Of(op->getOperand(i)));
  return choice.ToCut();
}

}  // namespace ferry::partition
