#include "mlir/differentiate/saving.h"

#include <mlir/Transforms/RegionUtils.h>

namespace ferry::differentiate {
namespace {

constexpr int kMaxCheapCost = 8;     // of a map, in instructions: a root is cheap, and an exponential is not
constexpr int64_t kSavingCost = 16;  // in bytes, for each value beside its own

bool HasEffect(Operation* op) {
  auto call = mlir::dyn_cast<hlo::CustomCallOp>(op);
  return call ? !call.getPure() : mlir::isa<hlo::SendOp, hlo::RecvOp, hlo::CollectiveOp>(op);
}

bool IsUnread(Operation* op) { return HasEffect(op) && op->use_empty(); }

bool IsCheap(Operation* op) {
  auto map = mlir::dyn_cast<hlo::MapOp>(op);
  return map ? hlo::InfoOf(map.getKind()).cost <= kMaxCheapCost
             : mlir::isa<hlo::ConstantOp, hlo::IotaOp, hlo::ViewOp, hlo::ReshapeOp, hlo::PadOp, hlo::ConcatenateOp,
                         hlo::GatherOp, hlo::BarrierOp>(op);
}

// The values of `forward` that the op or its regions use.
Values InputsIn(mlir::Block& forward, Operation* op) {
  Values inputs;
  op->walk([&](Operation* inner) {
    llvm::copy_if(inner->getOperands(), std::back_inserter(inputs),
                  [&](Value input) { return input.getParentBlock() == &forward; });
  });
  return inputs;
}

llvm::SetVector<Value> NeededBy(mlir::Block& reverse, mlir::Block& forward) {
  llvm::SetVector<Value> needed;
  for (Operation& op : reverse) needed.insert_range(InputsIn(forward, &op));
  return needed;
}

// A minimum cut, by augmenting paths. Of equal ones it finds the nearest to the source.
class Network {
 public:
  static constexpr int kSource = 0, kSink = 1;
  static constexpr int64_t kUnlimited = INT64_MAX / 2;

  int AddNode() {
    edges_from_.emplace_back();
    return static_cast<int>(edges_from_.size()) - 1;
  }
  void AddEdge(int from, int to, int64_t capacity = kUnlimited) {
    edges_from_[from].push_back(static_cast<int>(edges_.size()));
    edges_.push_back({to, capacity});
    edges_from_[to].push_back(static_cast<int>(edges_.size()));
    edges_.push_back({from, 0});
  }

  // For each node, whether it is on the source's side.
  std::vector<bool> Cut() {
    for (std::vector<bool> seen;;) {
      seen.assign(edges_from_.size(), false);
      std::vector<int> arrival(seen.size()), queue = {kSource};
      seen[kSource] = true;
      for (size_t i = 0; i < queue.size(); ++i) {
        for (int edge : queue[i] == kSink ? ArrayRef<int>() : edges_from_[queue[i]]) {
          const auto [to, room] = edges_[edge];
          if (room == 0 || seen[to]) continue;
          seen[to] = true;
          arrival[to] = edge;
          queue.push_back(to);
        }
      }
      if (!seen[kSink]) return seen;
      // One search serves every path that it has found.
      for (int back : edges_from_[kSink]) {
        arrival[kSink] = back ^ 1;
        if (seen[edges_[back].to]) Augment(arrival);
      }
    }
  }

 private:
  struct Edge {
    int to;
    int64_t room;
  };

  void Augment(ArrayRef<int> arrival) {
    int64_t flow = kUnlimited;
    for (int node = kSink; node != kSource && flow > 0; node = edges_[arrival[node] ^ 1].to)
      flow = std::min(flow, edges_[arrival[node]].room);
    for (int node = kSink; node != kSource && flow > 0; node = edges_[arrival[node] ^ 1].to) {
      edges_[arrival[node]].room -= flow;
      edges_[arrival[node] ^ 1].room += flow;
    }
  }

  std::vector<Edge> edges_;  // each is followed by its reverse
  std::vector<llvm::SmallVector<int, 4>> edges_from_{2};
};

}  // namespace

bool CanRepeat(Operation* op) {
  return !op->walk([](Operation* inner) {
              return mlir::WalkResult(mlir::failure(HasEffect(inner) && !IsUnread(inner)));
            }).wasInterrupted();
}

void Repeat(mlir::OpBuilder& builder, Operation* op, mlir::IRMapping& mapping) {
  if (IsUnread(op)) return;
  builder.clone(*op, mapping)->walk([&](Operation* inner) {
    if (IsUnread(inner)) inner->erase();
  });
}

// A path leads from each needed value, through the ops that can give it, to one that only saving can.
Values ChooseSaved(mlir::Block& forward, mlir::Block& reverse, Repeats repeats, Value given) {
  const bool is_loop = mlir::isa<hlo::WhileOp>(forward.getParentOp());
  // The same in every trip, so that it will leave the reverse loop.
  ValueSet fixed;
  for (Operation& op : forward) {
    if (is_loop && CanRepeat(&op) &&
        llvm::all_of(InputsIn(forward, &op), [&](Value input) { return fixed.contains(input); }))
      fixed.insert_range(op.getResults());
  }
  const auto repeatable = [&](Operation* op) {
    // What a branch reads a part of may be a loop's state, which would be saved whole.
    if (!op || (!is_loop && mlir::isa<hlo::GatherOp>(op))) return false;
    return IsCheap(op) || (repeats == Repeats::kAllOps && CanRepeat(op));
  };

  Network network;
  llvm::MapVector<Value, int> nodes;  // the first of two, between which the edge is its saving
  const auto link = [&](int from, Value value) {
    if (value == given || fixed.contains(value)) return;
    const auto [entry, is_new] = nodes.try_emplace(value);
    if (is_new) {
      entry->second = network.AddNode();
      network.AddEdge(entry->second, network.AddNode(), hlo::BytesOf(value) + kSavingCost);
    }
    network.AddEdge(from, entry->second);
  };
  for (Value value : NeededBy(reverse, forward)) link(Network::kSource, value);
  for (size_t i = 0; i < nodes.size(); ++i) {
    auto [value, node] = nodes.begin()[i];
    if (!repeatable(value.getDefiningOp())) {
      network.AddEdge(node + 1, Network::kSink);
      continue;
    }
    for (Value input : InputsIn(forward, value.getDefiningOp())) link(node + 1, input);
  }
  const std::vector<bool> is_near = network.Cut();
  Values saved;
  for (auto [value, node] : nodes) {
    if (is_near[node] && !is_near[node + 1]) saved.push_back(value);
  }
  return saved;
}

void RepeatTheRest(mlir::OpBuilder& builder, mlir::Block& forward, mlir::Block& reverse, mlir::IRMapping& known) {
  const llvm::SetVector<Value> needed = NeededBy(reverse, forward);
  llvm::DenseSet<Operation*> repeated;
  for (Values pending(needed.getArrayRef()); !pending.empty();) {
    const Value value = pending.pop_back_val();
    if (!known.contains(value) && repeated.insert(value.getDefiningOp()).second)
      pending.append(InputsIn(forward, value.getDefiningOp()));
  }
  for (Operation& op : forward) {
    if (repeated.contains(&op)) Repeat(builder, &op, known);
  }
  reverse.walk([&](Operation* op) {
    for (mlir::OpOperand& use : op->getOpOperands()) {
      if (needed.contains(use.get())) use.set(known.lookup(use.get()));
    }
  });
}

}  // namespace ferry::differentiate
