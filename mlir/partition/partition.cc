// hlo-partition: rewrites the function for one device's shards. Each op is cut as its operands are, and an operand that
// does not fit is resharded, which is always right.

#include <mlir/IR/TypeUtilities.h>
#include <mlir/Transforms/RegionUtils.h>

#include "mlir/hlo/analysis/access.h"
#include "mlir/lowering/core/entry.h"
#include "mlir/optimize/dead_code.h"
#include "mlir/partition/passes.h"
#include "mlir/partition/propagate.h"
#include "mlir/partition/reshard.h"

namespace ferry::partition {
namespace {

using mlir::func::FuncOp;

// How many ops back a replicated value is computed anew for one shard, rather than whole and then cut.
constexpr int kMaxRecomputedDepth = 300;

// Puts shards in a list of types as users see it, which has complex types and tokens.
void RecordShards(Operation* op, llvm::StringRef types_name, llvm::StringRef shardings_name,
                  llvm::ArrayRef<Sharding> shardings, const Devices& devices) {
  auto types = llvm::to_vector(op->getAttrOfType<mlir::ArrayAttr>(types_name).getAsValueRange<mlir::TypeAttr>());
  llvm::SmallVector<mlir::Attribute> attributes;
  for (Type& type : types) {
    auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
    if (!tensor) continue;
    Sharding sharding = shardings[attributes.size()];
    sharding.dims.truncate(tensor.getRank());
    type = tensor.clone(sharding.ShardShape(tensor.getShape()));
    attributes.push_back(sharding.ToAttribute(op->getContext(), devices.partitions));
  }
  mlir::Builder builder(op);
  op->setAttr(types_name, builder.getTypeArrayAttr(types));
  op->setAttr(shardings_name, builder.getArrayAttr(attributes));
}

// The last dimension of an interleaved complex array is not the user's to cut.
Sharding WithWholePairs(Sharding sharding, Type declared) {
  if (IsComplex(mlir::getElementTypeOrSelf(declared))) sharding.dims.back() = {};
  return sharding;
}

class Partitioner {
 public:
  Partitioner(FuncOp function, const Propagation& propagation)
      : propagation_(propagation), devices_(Devices::Of(function)) {}

  void Bind(ValueRange old, ValueRange shards) {
    for (auto [value, shard] : llvm::zip(old, shards)) versions_[value] = {{propagation_.Of(value), shard}};
  }

  // Appends the ops of `old` to `block`, but for the terminator.
  void EmitOps(mlir::Block& old, mlir::Block& block) {
    new_blocks_[&old] = &block;
    for (Operation& op : old.without_terminator()) {
      if (auto manual = mlir::dyn_cast<hlo::ManualOp>(op)) {
        mlir::Block& body = manual.getBody().front();
        EmitOps(body, block);
        Bind(op.getResults(), GetAs(body.back().getOperands(), op.getResults(), &op));
      } else if (hlo::IsControlFlow(&op)) {
        Bind(op.getResults(), EmitControlFlow(&op));
      } else if (auto call = mlir::dyn_cast<hlo::CustomCallOp>(op); call && call.getOnShards()) {
        EmitOnShards(call);
      } else if (mlir::isa<hlo::SendOp, hlo::RecvOp, hlo::CustomCallOp>(op)) {
        Bind(op.getResults(), EmitTransfer(&op));
      } else {
        Bind(op.getResults(), Emit(&op, propagation_.CutOf(&op), 0));
      }
    }
  }

  // The shard of `old` that `user` needs. It is made where the value is, so that no loop repeats the work.
  Value Get(Value old, const Sharding& wanted, Operation* user, int depth = 0) {
    for (const auto& [sharding, shard] : versions_.at(old)) {
      if (sharding == wanted) return shard;
    }
    Operation* maker = old.getDefiningOp();
    const bool may_recompute =
        mlir::isa_and_present<hlo::ConstantOp, hlo::IotaOp, hlo::MapOp, hlo::ViewOp, hlo::ReshapeOp>(maker) &&
        propagation_.Of(old).is_replicated() && depth < kMaxRecomputedDepth;
    const std::optional<Cut> cut = may_recompute ? CutFor(maker, wanted) : std::nullopt;
    const Value shard = cut ? Emit(maker, *cut, depth + 1)[0] : Reshard(old, wanted, user);
    versions_[old].emplace_back(wanted, shard);
    return shard;
  }

 private:
  // Builds at the end of what stands for an old block.
  struct Place {
    Place(Partitioner& owner, mlir::Block* old, Operation* cause)
        : ops(cause->getContext()),
          b(ops, cause->getLoc()),
          resharder(b, owner.devices_, owner.propagation_.ContextOf(old), ReasonFor(cause)) {
      ops.setInsertionPointToEnd(owner.new_blocks_.at(old));
    }

    mlir::OpBuilder ops;
    Emitter b;
    Resharder resharder;
  };

  static std::string ReasonFor(Operation* user) {
    if (mlir::isa<mlir::func::ReturnOp>(user)) return "a result";
    if (auto shard = mlir::dyn_cast<hlo::ShardOp>(user))
      return shard.getKind() == hlo::ShardKind::constrain ? "a sharding constraint" : "a shard_map";
    auto map = mlir::dyn_cast<hlo::MapOp>(user);
    return (map ? stringifyKind(map.getKind()) : user->getName().stripDialect()).str();
  }

  Value Reshard(Value old, const Sharding& wanted, Operation* user) {
    Place place(*this, old.getParentBlock(), user);
    if (SizeOf(old) == 0) return place.b.Zeros(wanted.ShardShape(ShapeOf(old)), ElementTypeOf(old));
    const auto& versions = versions_.at(old);
    const auto* whole = llvm::find_if(versions, [](const auto& version) { return version.first.is_replicated(); });
    const auto& [sharding, shard] = whole != versions.end() && wanted.terms.is_whole() ? *whole : versions[0];
    return place.resharder.Reshard(shard, sharding, wanted);
  }

  // Each of `old`, as the value that it becomes lies.
  Values GetAs(ValueRange old, ValueRange models, Operation* user) {
    Values shards;
    for (auto [value, model] : llvm::zip(old, models)) shards.push_back(Get(value, propagation_.Of(model), user));
    return shards;
  }

  Value GetWhole(Value old, Operation* user) { return Get(old, Sharding::Replicated(RankOf(old)), user); }

  // A copy of `op` with these operands, whose combiner may use scalars from outside.
  Operation* Clone(Operation* op, ValueRange operands, mlir::TypeRange types, Place& place) {
    mlir::IRMapping mapping;
    mlir::visitUsedValuesDefinedAbove(op->getRegions(),
                                      [&](mlir::OpOperand* use) { mapping.map(use->get(), GetWhole(use->get(), op)); });
    Operation* copy = place.ops.clone(*op, mapping);
    copy->setOperands(operands);
    for (auto [result, type] : llvm::zip(copy->getResults(), types)) result.setType(type);
    return copy;
  }

  Values Emit(Operation* op, const Cut& cut, int depth) {
    Values operands;
    for (auto [operand, sharding] : llvm::zip(op->getOperands(), cut.operands))
      operands.push_back(Get(operand, sharding, op, depth));
    if (mlir::isa<hlo::ShardOp>(op)) return operands;
    llvm::SmallVector<Type> types;
    for (auto [result, sharding] : llvm::zip(op->getResults(), cut.results))
      types.push_back(TypeOf(result).clone(sharding.ShardShape(ShapeOf(result))));

    Place place(*this, op->getBlock(), op);
    if (auto constant = mlir::dyn_cast<hlo::ConstantOp>(op); constant && types[0] != constant.getType())
      return {place.b.Constant(constant.getValue().resizeSplat(mlir::cast<mlir::ShapedType>(types[0])))};
    if (auto iota = mlir::dyn_cast<hlo::IotaOp>(op); iota && !cut.results[0].dims[iota.getDim()].is_whole())
      return {EmitIota(iota, cut.results[0], place)};
    const Values results = Clone(op, operands, types, place)->getResults();
    return cut.reduced.is_whole() ? results
                                  : FinishReduction(mlir::cast<hlo::ReduceOp>(op), cut, operands, results, place);
  }

  static Value EmitIota(hlo::IotaOp iota, const Sharding& sharding, Place& place) {
    Emitter& b = place.b;
    const auto dim = static_cast<int64_t>(iota.getDim());
    const Dims shape = sharding.ShardShape(ShapeOf(iota));
    const Type index = b.Int(llvm::isInt<32>(ShapeOf(iota)[dim]) ? 32 : 64);
    const Value first = b.Expand(place.resharder.PartOf(sharding.dims[dim]).To(index) * shape[dim], shape);
    return b.Convert(b.Map(Kind::add, {b.Iota(shape, index, dim), first}), ElementTypeOf(iota));
  }

  // Reduces the results that the devices got from their shards once more.
  Values FinishReduction(hlo::ReduceOp reduce, const Cut& cut, Values operands, ValueRange partial, Place& place) {
    const DeviceGroups groups = place.resharder.GroupsAlong(cut.reduced, cut.results[0]);
    for (auto [operand, result] : llvm::zip(operands, partial))
      operand = place.resharder.exchanges().Stack(result, groups);
    auto again = mlir::cast<hlo::ReduceOp>(Clone(reduce, operands, partial.getTypes(), place));
    again.setDims({0});
    return again.getResults();
  }

  // The regions are made first, so that what they need from outside comes before the op.
  Values EmitControlFlow(Operation* op) {
    const bool is_loop = mlir::isa<hlo::WhileOp>(op);
    mlir::OperationState state(op->getLoc(), op->getName());
    state.addOperands(is_loop ? GetAs(op->getOperands(), op->getResults(), op)
                              : Values{GetWhole(op->getOperand(0), op)});
    for (Value result : op->getResults())
      state.addTypes(TypeOf(result).clone(propagation_.Of(result).ShardShape(ShapeOf(result))));
    for (mlir::Region& region : op->getRegions()) {
      mlir::Block& block = state.addRegion()->emplaceBlock();
      if (is_loop) block.addArguments(state.types, llvm::SmallVector<mlir::Location>(state.types.size(), op->getLoc()));
      Bind(region.getArguments(), block.getArguments());
      EmitOps(region.front(), block);
      const ValueRange yielded = region.front().back().getOperands();
      const bool is_condition = is_loop && region.getRegionNumber() == 0;
      const Values shards = is_condition ? Values{GetWhole(yielded[0], op)} : GetAs(yielded, op->getResults(), op);
      Place(*this, &region.front(), op).b.Create<hlo::YieldOp>(shards);
    }
    return Place(*this, op->getBlock(), op).ops.create(state)->getResults();
  }

  // Of the devices that have the same values, the first talks to its host, and passes on what it receives.
  Values EmitTransfer(Operation* op) {
    const Values operands = llvm::map_to_vector<2>(op->getOperands(), [&](Value old) { return GetWhole(old, op); });
    Place place(*this, op->getBlock(), op);
    const auto transfer = [&](ValueRange) {
      return Values(Clone(op, operands, op->getResultTypes(), place)->getResults());
    };
    const Split copies = place.resharder.Copies();
    auto call = mlir::dyn_cast<hlo::CustomCallOp>(op);
    if (copies.is_whole() || (call && call.getPure())) return transfer({});
    auto choice = place.b.Create<hlo::CaseOp>(op->getResultTypes(), place.resharder.PartOf(copies), 2);
    place.b.FillRegion(choice.getBranches()[0], {}, transfer);
    place.b.FillRegion(choice.getBranches()[1], {}, [&](ValueRange) {
      return llvm::map_to_vector<2>(op->getResults(),
                                    [&](Value old) { return place.b.Zeros(ShapeOf(old), ElementTypeOf(old)); });
    });
    return llvm::map_to_vector<2>(choice.getResults(), [&](Value received) {
      return place.resharder.exchanges().Broadcast(received, place.resharder.GroupsAlong(copies, {}));
    });
  }

  void EmitOnShards(hlo::CustomCallOp call) {
    Values operands;
    std::vector<Sharding> shardings;
    for (auto [old, type] : llvm::zip(call.getInputs(), call.getTypes().getAsValueRange<mlir::TypeAttr>())) {
      shardings.push_back(WithWholePairs(propagation_.Of(old), type));
      shardings.back().terms = {};
      operands.push_back(Get(old, shardings.back(), call));
    }
    Place place(*this, call->getBlock(), call);
    RecordShards(Clone(call, operands, {}, place), call.getTypesAttrName(), kParameterShardingsAttribute, shardings,
                 devices_);
  }

  const Propagation& propagation_;
  const Devices devices_;
  llvm::DenseMap<mlir::Block*, mlir::Block*> new_blocks_;
  llvm::DenseMap<Value, llvm::SmallVector<std::pair<Sharding, Value>, 1>> versions_;  // The first is as it was made
};

LogicalResult PartitionFunction(FuncOp function, bool passes_shards) {
  mlir::Block& old = function.front();
  std::vector<Sharding> arguments, passed_in, passed_out;
  for (auto [argument, attribute] :
       llvm::zip(old.getArguments(), function->getAttrOfType<mlir::ArrayAttr>(kParameterShardingsAttribute))) {
    const Sharding whole = Sharding::Replicated(RankOf(argument));
    const Sharding& sharding = arguments.emplace_back(Sharding::FromAttribute(attribute, whole));
    for (auto [size, split] : llvm::zip(ShapeOf(argument), sharding.dims)) {
      if (size % split.count() == 0) continue;
      return mlir::emitError(function.getLoc())
             << "input " << argument.getArgNumber() << " has a dimension of size " << size << ", which "
             << split.count() << " devices cannot share equally";
    }
    passed_in.push_back(passes_shards ? sharding : whole);
  }
  const Propagation propagation(function, arguments);

  mlir::Region region;
  mlir::Block& body = region.emplaceBlock();
  mlir::OpBuilder ops(function.getContext());
  ops.setInsertionPointToEnd(&body);
  Emitter b(ops, function.getLoc());
  Partitioner partitioner(function, propagation);
  for (auto [argument, passed, sharding] : llvm::zip(old.getArguments(), passed_in, arguments)) {
    const Value shard =
        body.addArgument(TypeOf(argument).clone(passed.ShardShape(ShapeOf(argument))), argument.getLoc());
    partitioner.Bind(argument, Resharder(b, Devices::Of(function), Split(), "").Reshard(shard, passed, sharding));
  }
  partitioner.EmitOps(old, body);

  const auto declared = llvm::filter_to_vector(
      function->getAttrOfType<mlir::ArrayAttr>(kResultTypesAttribute).getAsValueRange<mlir::TypeAttr>(),
      llvm::IsaPred<mlir::TensorType>);
  Values results;
  for (auto [result, attribute, type] : llvm::zip(
           old.back().getOperands(), function->getAttrOfType<mlir::ArrayAttr>(kResultShardingsAttribute), declared)) {
    passed_out.push_back(passes_shards ? WithWholePairs(propagation.Constrain(result, attribute, &old), type)
                                       : Sharding::Replicated(RankOf(result)));
    results.push_back(partitioner.Get(result, passed_out.back(), &old.back()));
  }
  mlir::func::ReturnOp::create(ops, old.back().getLoc(), results);
  function.setType(ops.getFunctionType(body.getArgumentTypes(), ValueRange(results).getTypes()));
  function.getBody().takeBody(region);
  RecordShards(function, kParameterTypesAttribute, kParameterShardingsAttribute, passed_in, Devices::Of(function));
  RecordShards(function, kResultTypesAttribute, kResultShardingsAttribute, passed_out, Devices::Of(function));
  return mlir::success();
}

// Asking has an effect as far as passes know, which would keep it in loops and combiners.
void AskForDeviceIdOnce(FuncOp function) {
  Operation* first = nullptr;
  function.walk([&](hlo::CollectiveOp op) {
    if (op.getKind() != hlo::CollectiveKind::device_id) return;
    if (!first) first = mlir::OpBuilder::atBlockBegin(&function.front()).clone(*op);
    op->replaceAllUsesWith(first);
    op.erase();
  });
}

LogicalResult Partition(mlir::ModuleOp module) {
  for (FuncOp function : module.getOps<FuncOp>()) {
    if (Devices::Of(function).count() == 1) continue;
    if (function->hasAttr(kParameterShardingsAttribute)) {
      hlo::RemoveDeadCode(module);
      if (mlir::failed(PartitionFunction(function, module->hasAttr(kPassesShardsAttribute)))) return mlir::failure();
    }
    AskForDeviceIdOnce(function);
  }
  return mlir::success();
}

const PassInfo kPartitionPass = {"hlo-partition", "Rewrite a sharded program for the shards of one device", Partition};

}  // namespace
}  // namespace ferry::partition

llvm::ArrayRef<const ferry::PassInfo*> ferry::PartitionPasses() {
  static constexpr std::array kPasses = {&partition::kPartitionPass};
  return kPasses;
}
