#include "mlir/fusion/clusters.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/IRMapping.h>

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

// How many of a value's latest readers are tried as siblings.
constexpr size_t kSiblingsTried = 4;

void FillBody(Operation* group, const Cluster& cluster, llvm::ArrayRef<Value> inputs, llvm::ArrayRef<Value> results) {
  mlir::Block& body = group->getRegion(0).emplaceBlock();
  mlir::IRMapping inside;
  for (Value input : inputs) inside.map(input, body.addArgument(input.getType(), input.getLoc()));
  auto builder = mlir::OpBuilder::atBlockEnd(&body);
  for (const Unit& unit : cluster.units) {
    for (Operation* op : unit.ops) {
      if (inside.contains(op)) continue;
      Operation* clone = builder.clone(*op, inside);
      for (size_t i = 0; i < OverwrittenBy(op).size(); ++i) clone->setOperand(i, body.getArgument(i));
    }
  }
  YieldOp::create(builder, group->getLoc(),
                  llvm::map_to_vector(results, [&](Value value) { return inside.lookup(value); }));
}

}  // namespace

llvm::SmallVector<mlir::Block*> ProgramBlocks(Operation* root) {
  llvm::SmallVector<mlir::Block*> blocks;
  root->walk([&](mlir::Block* block) {
    if (mlir::isa<mlir::func::FuncOp, WhileOp, CaseOp>(block->getParentOp())) blocks.push_back(block);
  });
  return blocks;
}

// Makers come before siblings, since joining one saves a store as well as a load.
llvm::SmallVector<Cluster*> Clustering::CandidatesFor(const Unit& unit) const {
  llvm::SmallSetVector<Cluster*, 8> makers, siblings;
  int64_t latest_input = -1;
  for (const auto& [value, access] : unit.reads) {
    if (Cluster* maker = makers_.lookup(value.getDefiningOp())) {
      makers.insert(maker);
      latest_input = std::max(latest_input, maker->position_);
    }
    if (auto readers = readers_.find(value);
        readers != readers_.end() && SizeOf(value) >= SizeOf(unit.root()->getResult(0))) {
      siblings.insert_range(llvm::ArrayRef(readers->second).take_back(kSiblingsTried));
    }
  }
  llvm::SmallVector<Cluster*> candidates;
  for (auto* group : {&makers, &siblings}) {
    const size_t first = candidates.size();
    llvm::copy_if(*group, std::back_inserter(candidates),
                  [&](const Cluster* cluster) { return cluster->movable_ || cluster->position_ >= latest_input; });
    llvm::sort(llvm::drop_begin(candidates, first), [](auto* a, auto* b) { return a->position_ > b->position_; });
  }
  return candidates;
}

Cluster& Clustering::Add(Unit unit, llvm::function_ref<bool(const Unit&, const Cluster&)> fits) {
  Cluster* home = nullptr;
  for (Cluster* candidate : fits ? CandidatesFor(unit) : llvm::SmallVector<Cluster*>()) {
    // Moving a reader past the op that overwrites its input would cost a copy of the whole input.
    auto reads_stale = [&](const Unit& member) {
      return llvm::any_of(member.reads, [&](const auto& read) { return overwritten_.contains(read.first); });
    };
    if (fits(unit, *candidate) && llvm::none_of(candidate->units, reads_stale)) {
      home = candidate;
      break;
    }
  }
  if (!home) home = &clusters_.emplace_back();
  if (home->movable_) home->position_ = next_position_++;

  for (const auto& [value, access] : unit.reads) {
    Cluster* maker = makers_.lookup(value.getDefiningOp());
    if (maker == home) continue;
    if (maker) maker->movable_ = false;
    escaping_.insert(value);
    auto& readers = readers_[value];
    if (!readers.empty() && readers.back() == home) continue;
    readers.push_back(home);
    ++home->read_count;
  }
  overwritten_.insert_range(MayOverwrite(unit.root()));
  makers_[unit.root()] = home;
  home->weight += unit.weight;
  home->units.push_back(std::move(unit));
  return *home;
}

void Clustering::AddAlone(Operation* op) {
  Unit unit{.ops = {op}};
  for (Value input : InputsOf(op)) unit.reads.insert({input, {false, 1}});
  Add(std::move(unit), nullptr);
}

void Clustering::Rewrite(
    llvm::function_ref<Operation*(mlir::OpBuilder&, const Cluster&, mlir::TypeRange, mlir::ValueRange)> wrap) {
  Operation* terminator = block_.getTerminator();
  escaping_.insert_range(terminator->getOperands());
  auto order = llvm::to_vector(llvm::make_pointer_range(clusters_));
  llvm::sort(order, [](const Cluster* a, const Cluster* b) { return a->position_ < b->position_; });

  // The new ops gather at the end of the block; what is left before them is dead.
  mlir::OpBuilder builder(terminator);
  Operation* first_new = terminator;
  llvm::SmallVector<std::pair<Value, Value>> replacements;
  for (const Cluster* cluster : order) {
    llvm::SmallVector<Value> inputs(OverwrittenBy(cluster->units[0].root())), results;
    llvm::SmallSetVector<Value, 8> read;
    for (const Unit& unit : cluster->units) {
      Operation* root = unit.root();
      const size_t overwritten = OverwrittenBy(root).size();
      for (Operation* op : unit.ops) {
        const llvm::SmallVector<Value> used = InputsOf(op);
        for (Value input : llvm::drop_begin(used, op == root ? overwritten : 0)) {
          if (unit.reads.contains(input) && ClusterOf(input) != cluster) read.insert(input);
        }
      }
      read.insert_range(unit.sizes);
      llvm::copy_if(root->getResults(), std::back_inserter(results),
                    [&](Value result) { return overwritten > 0 || escaping_.contains(result); });
    }
    llvm::append_range(inputs, read);

    Operation* placed = wrap(builder, *cluster, mlir::ValueRange(results).getTypes(), inputs);
    if (placed) {
      FillBody(placed, *cluster, inputs, results);
      llvm::append_range(replacements, llvm::map_range(llvm::zip(results, placed->getResults()), [](auto pair) {
                           return std::pair<Value, Value>(std::get<0>(pair), std::get<1>(pair));
                         }));
    } else {
      placed = cluster->units[0].root();
      for (const Unit& unit : cluster->units) unit.root()->moveBefore(terminator);
    }
    if (first_new == terminator) first_new = placed;
  }
  for (auto [old_value, new_value] : replacements) old_value.replaceAllUsesWith(new_value);
  while (Operation* dead = first_new->getPrevNode()) dead->erase();
}

}  // namespace ferry::hlo
