// Rules for the ops that involve other devices, and for those of Shardy.

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/IR/TypeUtilities.h>

#include "mlir/dialects/sdy/mesh.h"
#include "mlir/dialects/sdy/sdy.h"
#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/core/exchanges.h"
#include "mlir/lowering/core/term.h"
#include "mlir/lowering/ops/random.h"
#include "mlir/lowering/ops/rules.h"

namespace ferry::lowering {
namespace {

using hlo::ShardKind;

// What the ids in an op's groups count, by the specification's names for them.
enum class Strategy : uint8_t { kCrossReplica, kCrossPartition, kCrossReplicaAndPartition, kFlattenedIds };

Strategy StrategyOf(Operation* op) {
  if (op->hasAttr("use_global_device_ids")) return Strategy::kFlattenedIds;
  auto channel = op->getAttrOfType<stablehlo::ChannelHandleAttr>("channel_handle");
  if (!channel || channel.getHandle() <= 0) return Strategy::kCrossReplica;
  if (mlir::isa<stablehlo::AllGatherOp, stablehlo::AllReduceOp, stablehlo::ReduceScatterOp>(op))
    return Strategy::kCrossReplicaAndPartition;
  // The specification leaves open what the pairs of a send count.
  const bool has_only_replicas = mlir::isa<stablehlo::SendOp, stablehlo::RecvOp>(op) && Devices::Of(op).partitions == 1;
  return has_only_replicas ? Strategy::kCrossReplica : Strategy::kCrossPartition;
}

// As they are written, of `count` ids. Short groups are filled with -1, and an empty table means all.
std::optional<DeviceGroups> ReadGroups(mlir::Attribute attribute, int64_t count, bool are_pairs) {
  if (auto axes = mlir::dyn_cast_or_null<stablehlo::ReplicaGroupMeshAxesAttr>(attribute); axes && count > 1) {
    auto mesh = mlir::dyn_cast<stablehlo::MeshAttr>(axes.getMesh());
    const std::optional<Split> split = sdy::SplitAlong(mesh, axes.getAxes().getValue(), count);
    if (!split) return std::nullopt;
    if (!split->is_whole()) return split->Groups({});
    DeviceGroups alone;
    for (int64_t id = 0; id < count; ++id) alone.push_back({id});
    return alone;
  }
  auto table = mlir::dyn_cast_or_null<mlir::DenseIntElementsAttr>(attribute);
  if (!table || table.empty()) return are_pairs ? DeviceGroups() : DeviceGroups{llvm::ArrayRef(Sequence(count)).vec()};
  if (table.getType().getRank() != 2 || table.size() > count * (count + 1)) return std::nullopt;
  DeviceGroups groups(table.getType().getDimSize(0));
  for (auto [position, id] : llvm::enumerate(table.getValues<int64_t>())) {
    if (id >= count) return std::nullopt;
    if (id >= 0) groups[position / table.getType().getDimSize(1)].push_back(id);
  }
  std::erase(groups, std::vector<int64_t>());
  return groups;
}

// By device numbers. `are_pairs` reads source_target_pairs instead of replica_groups.
FailureOr<DeviceGroups> GroupsOf(Legalizer& b, Operation* op, bool are_pairs = false) {
  const Devices devices = Devices::Of(op);
  const Strategy strategy = StrategyOf(op);
  const int64_t count = strategy == Strategy::kFlattenedIds     ? devices.count()
                        : strategy == Strategy::kCrossPartition ? devices.partitions
                                                                : devices.replicas;
  const auto misfit = [&] {
    return b.Error() << "does not fit the devices of --replicas " << devices.replicas << " --partitions "
                     << devices.partitions;
  };
  auto module = op->getParentOfType<mlir::ModuleOp>();
  if (devices.count() == 1 && std::max(sdy::DeclaredReplicas(module), sdy::DeclaredPartitions(module)) > 1)
    return misfit();
  const std::optional<DeviceGroups> written =
      ReadGroups(op->getAttr(are_pairs ? "source_target_pairs" : "replica_groups"), count, are_pairs);
  if (!written) return misfit();

  DeviceGroups groups;
  std::vector<bool> is_member(devices.count());
  for (const std::vector<int64_t>& ids : *written) {
    for (int64_t other = 0; other < devices.count() / count; ++other) {
      if (other == 0 || strategy != Strategy::kCrossReplicaAndPartition) groups.emplace_back();
      for (const int64_t id : ids) {
        groups.back().push_back(strategy == Strategy::kFlattenedIds     ? id
                                : strategy == Strategy::kCrossPartition ? other * devices.partitions + id
                                                                        : id * devices.partitions + other);
        if (!are_pairs && is_member[groups.back().back()]) return misfit();
        is_member[groups.back().back()] = true;
      }
    }
  }
  const bool may_leave_out = are_pairs || mlir::isa<stablehlo::CollectiveBroadcastOp>(op);
  if (!may_leave_out && llvm::is_contained(is_member, false)) return misfit();
  return groups;
}

// Applies `exchange` to each operand that has a result, in that result's element type.
using Exchange = llvm::function_ref<FailureOr<Value>(Exchanges&, const DeviceGroups&, Value input, unsigned number)>;
Lowered ExchangeEach(Legalizer& b, Operation* op, Exchange exchange) {
  const FailureOr<DeviceGroups> groups = GroupsOf(b, op, mlir::isa<stablehlo::CollectivePermuteOp>(op));
  if (mlir::failed(groups)) return mlir::failure();
  Exchanges exchanges(b, Devices::Of(op));
  Values results;
  for (mlir::OpResult result : op->getResults()) {
    const Value operand = op->getOperand(result.getResultNumber());
    const Value input = op->getNumRegions() > 0 ? b.GetAs(operand, mlir::getElementTypeOrSelf(result)) : b.Get(operand);
    const FailureOr<Value> output = exchange(exchanges, *groups, input, result.getResultNumber());
    if (mlir::failed(output)) return mlir::failure();
    results.push_back(*output);
  }
  return results;
}

LogicalResult CheckDivides(Legalizer& b, Value input, int64_t dim, const DeviceGroups& groups) {
  if (ShapeOf(input)[dim] % std::ssize(groups[0]) == 0) return mlir::success();
  return b.Error() << "cannot split a dimension of size " << ShapeOf(input)[dim] << " among " << groups[0].size()
                   << " devices";
}

// Whether this device is its group's root for operand `number`.
Term IsRoot(Legalizer& b, Operation* op, Exchanges& exchanges, const DeviceGroups& groups, unsigned number) {
  Dims positions(Devices::Of(op).count(), -1);
  for (const std::vector<int64_t>& group : groups) {
    for (auto [position, device] : llvm::enumerate(group)) positions[device] = static_cast<int64_t>(position);
  }
  const Value root = op->hasAttr("has_dynamic_root") ? b.Pick(b.Get(op->getOperands().back()), 0, number) : b.Index(0);
  return Term(b, exchanges.Lookup(positions)) == Term(b, root);
}

Lowered LowerReduction(Legalizer& b, Operation* op) {
  const FailureOr<ScalarFunction> combiner = b.LowerScalarFunction(op->getRegion(0));
  if (mlir::failed(combiner)) return mlir::failure();
  const Reducer reducer = {*combiner, IsSum(combiner->body(), combiner->results())};
  return ExchangeEach(
      b, op, [&](Exchanges& exchanges, const DeviceGroups& groups, Value input, unsigned number) -> FailureOr<Value> {
        if (auto scatter = mlir::dyn_cast<stablehlo::ReduceScatterOp>(op)) {
          const int64_t dim = scatter.getScatterDimensionAttr().getInt();
          if (mlir::failed(CheckDivides(b, input, dim, groups))) return mlir::failure();
          return exchanges.ReduceScatter(input, dim, groups, reducer);
        }
        const Value total = exchanges.AllReduce(input, groups, reducer);
        if (!mlir::isa<stablehlo::CollectiveReduceOp>(op)) return total;
        const Term is_root(b, b.Expand(IsRoot(b, op, exchanges, groups, number), ShapeOf(total)));
        return Value(Select(is_root, {b, total}, 0));
      });
}

Lowered LowerCrossReplicaSum(Legalizer& b, Operation* op) {
  return ExchangeEach(b, op, [&](Exchanges& exchanges, const DeviceGroups& groups, Value input, unsigned) {
    return exchanges.AllReduce(input, groups, {[&](ValueRange pair) { return Values{b.Map(Kind::add, pair)}; }, true});
  });
}

Lowered LowerAllGather(Legalizer& b, stablehlo::AllGatherOp op) {
  return ExchangeEach(b, op, [&](Exchanges& exchanges, const DeviceGroups& groups, Value input, unsigned) {
    return exchanges.AllGather(input, op.getAllGatherDimAttr().getInt(), groups);
  });
}

Lowered LowerAllToAll(Legalizer& b, stablehlo::AllToAllOp op) {
  return ExchangeEach(b, op,
                      [&](Exchanges& exchanges, const DeviceGroups& groups, Value input, unsigned) -> FailureOr<Value> {
                        const int64_t dim = op.getSplitDimensionAttr().getInt();
                        if (mlir::failed(CheckDivides(b, input, dim, groups))) return mlir::failure();
                        return exchanges.AllToAll(input, dim, op.getConcatDimensionAttr().getInt(), groups);
                      });
}

Lowered LowerCollectiveBroadcast(Legalizer& b, stablehlo::CollectiveBroadcastOp op) {
  return ExchangeEach(b, op, [&](Exchanges& exchanges, const DeviceGroups& groups, Value input, unsigned number) {
    if (!op.getHasDynamicRoot()) return exchanges.Broadcast(input, groups);
    const Value stack = exchanges.Stack(input, groups), root = b.Pick(b.Get(op->getOperands().back()), 0, number);
    return b.Gather(stack, ShapeOf(input), {{root}, {0}, OtherDims(RankOf(stack), 0)});
  });
}

Lowered LowerCollectivePermute(Legalizer& b, stablehlo::CollectivePermuteOp op) {
  return ExchangeEach(b, op, [](Exchanges& exchanges, const DeviceGroups& pairs, Value input, unsigned) {
    return exchanges.Permute(input, pairs);
  });
}

Lowered LowerDeviceId(Legalizer& b, Operation* op) {
  const Devices devices = Devices::Of(op);
  const bool of_replica = mlir::isa<stablehlo::ReplicaIdOp>(op);
  if ((of_replica ? devices.replicas : devices.partitions) == 1) return Values{b.Zeros({}, b.ResultElement())};
  const Term id(b, Exchanges(b, devices).DeviceId());
  return Values{(of_replica ? id / devices.partitions : id % devices.partitions).To(b.ResultElement())};
}

Value Shard(Legalizer& b, ShardKind kind, Value input, ArrayRef<int64_t> shape, mlir::Attribute sharding) {
  return b.Create<hlo::ShardOp>(TypeOf(input).clone(shape), kind, input,
                                mlir::cast<mlir::DenseIntElementsAttr>(sharding));
}

Lowered LowerConstraint(Legalizer& b, Operation* op) {
  Values inputs = b.GetAll(op->getOperands());
  // A known value may be a size, which later ops must be able to see.
  if (inputs.size() != 1 || (RankOf(inputs[0]) == 0 && b.state().known.Evaluate(inputs[0]) &&
                             Sharding::FromAttribute(op->getAttr(sdy::kShardingAttribute), {}).is_replicated())) {
    return inputs;
  }
  return Values{Shard(b, ShardKind::constrain, inputs[0], ShapeOf(inputs[0]), op->getAttr(sdy::kShardingAttribute))};
}

// Takes the shards of `values` as they enter a manual computation, or joins them as they leave it.
Lowered CrossBorder(Legalizer& b, ShardKind kind, ValueRange values, mlir::ArrayAttr shardings) {
  Values crossed;
  for (auto [old, attribute] : llvm::zip(values, shardings)) {
    if (CountTensors(old.getType()) == 0) continue;
    if (!mlir::isa<mlir::TensorType>(old.getType())) return b.Error() << "takes and returns tensors, not tuples";
    const Value value = b.Get(old);
    const Sharding sharding = Sharding::FromAttribute(attribute, Sharding::Replicated(RankOf(value)));
    Dims shape(ShapeOf(value));
    for (auto [size, split] : llvm::zip(shape, sharding.dims)) {
      if (kind == ShardKind::enter && size % split.count() != 0)
        return b.Error() << "cannot split a dimension of size " << size << " among " << split.count() << " devices";
      size = kind == ShardKind::enter ? size / split.count() : size * split.count();
    }
    const bool is_size = kind == ShardKind::enter && shape.empty() && sharding.is_replicated();
    const mlir::DenseElementsAttr known = is_size ? b.state().known.Evaluate(value) : nullptr;
    crossed.push_back(known ? b.Constant(known) : Shard(b, kind, value, shape, attribute));
  }
  return crossed;
}

Lowered LowerManualComputation(Legalizer& b, Operation* op) {
  const auto devices = op->getAttrOfType<mlir::DenseIntElementsAttr>(sdy::kShardingAttribute);
  mlir::Region body;
  Lowered results;
  b.FillRegion(body, {}, [&](ValueRange) {
    const llvm::SaveAndRestore outer_key(b.state().random_key);
    if (const Split parts = Sharding::FromAttribute(devices, {}).terms;
        b.state().random_key && !parts.is_whole() && HasRng(op))
      b.state().random_key = SplitKey(b, NewRandomKey(b), Exchanges(b, Devices::Of(op)).Lookup(parts.parts()));
    results = CrossBorder(b, ShardKind::enter, op->getOperands(), op->getAttrOfType<mlir::ArrayAttr>("in_shardings"));
    if (mlir::succeeded(results)) results = b.Inline(op->getRegion(0), Values(*results));
    if (mlir::succeeded(results)) {
      results = CrossBorder(b, ShardKind::leave, op->getRegion(0).front().back().getOperands(),
                            op->getAttrOfType<mlir::ArrayAttr>("out_shardings"));
    }
    return results.value_or(Values());
  });
  if (mlir::failed(results)) return mlir::failure();
  auto manual = b.Create<hlo::ManualOp>(ValueRange(*results).getTypes(), devices);
  manual.getBody().takeBody(body);
  return Values(manual.getResults());
}

}  // namespace

Lowered TransferBetweenDevices(Legalizer& b, Operation* op, mlir::TypeRange results) {
  const FailureOr<DeviceGroups> pairs = GroupsOf(b, op, /*are_pairs=*/true);
  if (mlir::failed(pairs)) return mlir::failure();
  if (pairs->empty() || Devices::Of(op).count() == 1) {
    return b.Error() << "between devices needs source_target_pairs and several devices; set is_host_transfer to reach "
                        "the host";
  }
  const auto kind = mlir::isa<stablehlo::SendOp>(op) ? hlo::CollectiveKind::send : hlo::CollectiveKind::recv;
  return Exchanges(b, Devices::Of(op))
      .Emit(kind, b.GetAll(op->getOperands()), results, *pairs,
            op->getAttrOfType<stablehlo::ChannelHandleAttr>("channel_handle").getHandle());
}

void AddCollectiveRules(RuleTable& rules) {
  for (const char* name : {"stablehlo.all_reduce", "stablehlo.collective_reduce", "stablehlo.reduce_scatter"})
    rules.Add(name, LowerReduction);
  rules.Add("stablehlo.cross-replica-sum", LowerCrossReplicaSum);
  rules.Add(LowerAllGather);
  rules.Add(LowerAllToAll);
  rules.Add(LowerCollectiveBroadcast, Quantized::kAsFloats);
  rules.Add(LowerCollectivePermute, Quantized::kAsFloats);
  rules.Add("stablehlo.partition_id", LowerDeviceId);
  rules.Add("stablehlo.replica_id", LowerDeviceId);
  rules.Add(sdy::kConstraintOp, LowerConstraint);
  rules.Add(sdy::kManualOp, LowerManualComputation);
}

}  // namespace ferry::lowering
