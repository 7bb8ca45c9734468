#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "mlir/dialects/sdy/mesh.h"
#include "mlir/dialects/sdy/sdy.h"
#include "mlir/dialects/sdy/spell.h"

namespace ferry::sdy {
namespace {

bool IsSharding(mlir::NamedAttribute attribute) { return attribute.getName().getValue().starts_with("sdy."); }

mlir::DictionaryAttr WithoutShardings(mlir::DictionaryAttr attributes) {
  if (llvm::none_of(attributes, IsSharding)) return attributes;
  llvm::SmallVector<mlir::NamedAttribute> kept(attributes.getValue());
  llvm::erase_if(kept, IsSharding);
  return mlir::DictionaryAttr::getWithSorted(attributes.getContext(), kept);
}

// For a function's attributes of arguments or of results.
mlir::ArrayAttr WithoutShardings(mlir::ArrayAttr list) {
  if (!list) return list;
  llvm::SmallVector<mlir::Attribute> kept(list.getValue());
  for (mlir::Attribute& entry : kept) {
    if (auto attributes = mlir::dyn_cast<mlir::DictionaryAttr>(entry)) entry = WithoutShardings(attributes);
  }
  return mlir::ArrayAttr::get(list.getContext(), kept);
}

// On one device a computation's body sees whole tensors, and so can stand in its place.
mlir::LogicalResult Inline(mlir::Operation* op) {
  mlir::Block* body = op->getRegion(0).hasOneBlock() ? &op->getRegion(0).front() : nullptr;
  if (!body || body->empty() || body->back().getName().getStringRef() != "sdy.return" ||
      !llvm::equal(body->getArgumentTypes(), op->getOperandTypes()) ||
      !llvm::equal(body->back().getOperandTypes(), op->getResultTypes())) {
    return op->emitError() << op->getName().getStringRef() << " has a body that does not fit its operands and results";
  }
  for (auto [argument, operand] : llvm::zip(body->getArguments(), op->getOperands()))
    argument.replaceAllUsesWith(operand);
  op->replaceAllUsesWith(body->back().getOperands());
  op->getBlock()->getOperations().splice(op->getIterator(), body->getOperations(), body->begin(),
                                         body->back().getIterator());
  return mlir::success();
}

mlir::LogicalResult Remove(mlir::Operation* op) {
  if (op->getNumRegions() == 1) {
    if (failed(Inline(op))) return mlir::failure();
  } else if (op->getNumResults() > 0) {
    if (!llvm::equal(op->getOperandTypes(), op->getResultTypes())) {
      return op->emitError() << op->getName().getStringRef() << " is not supported";
    }
    op->replaceAllUsesWith(op->getOperands());
  }
  // Text that is not verified yet may use a value in its own definition.
  if (!op->use_empty()) return op->emitError() << op->getName().getStringRef() << " uses its own result";
  op->erase();
  return mlir::success();
}

// Removes all that is Shardy's, but for the ops that are to be kept.
mlir::LogicalResult RemoveAllBut(mlir::ModuleOp module, llvm::ArrayRef<llvm::StringRef> kept) {
  const mlir::Dialect* dialect = module.getContext()->getOrLoadDialect<SdyDialect>();
  const mlir::WalkResult result = module.walk([&](mlir::Operation* op) -> mlir::WalkResult {
    const llvm::StringRef name = op->getName().getStringRef();
    if (op->getDialect() == dialect)
      return name == "sdy.return" || is_contained(kept, name) ? mlir::success() : Remove(op);
    op->setDiscardableAttrs(WithoutShardings(op->getRawDictionaryAttrs()));
    if (auto function = mlir::dyn_cast<mlir::func::FuncOp>(op)) {
      function.setArgAttrsAttr(WithoutShardings(function.getArgAttrsAttr()));
      function.setResAttrsAttr(WithoutShardings(function.getResAttrsAttr()));
    }
    return mlir::success();
  });
  return mlir::failure(result.wasInterrupted());
}

int64_t Declared(mlir::ModuleOp module, llvm::StringRef name) {
  const auto count = module->getAttrOfType<mlir::IntegerAttr>(name);
  return count ? std::max<int64_t>(static_cast<int64_t>(count.getValue().getLimitedValue(INT64_MAX)), 1) : 1;
}

int64_t RankOf(mlir::Type type) {
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  return tensor ? tensor.getRank() : 0;
}

class Resolver {
 public:
  explicit Resolver(mlir::ModuleOp module) : builder_(module), devices_(DeclaredPartitions(module)) {
    for (mlir::Operation& op : module.getOps()) {
      if (op.getName().getStringRef() == "sdy.mesh") meshes_[op.getAttr("sym_name")] = op.getAttr("mesh");
    }
  }

  // Bytecode leaves the types of Shardy's ops to be worked out, so this goes in order, and sets them.
  mlir::LogicalResult Resolve(mlir::Operation* op) {
    const llvm::StringRef name = op->getName().getStringRef();
    if (name == kManualOp) return ResolveManual(op);
    if (auto function = mlir::dyn_cast<mlir::func::FuncOp>(op); function && failed(ResolveSignature(function)))
      return mlir::failure();
    if (auto groups = op->getAttrOfType<stablehlo::ReplicaGroupMeshAxesAttr>("replica_groups");
        groups && MeshOf(groups.getMesh())) {
      op->setAttr("replica_groups", stablehlo::ReplicaGroupMeshAxesAttr::get(op->getContext(), MeshOf(groups.getMesh()),
                                                                             groups.getAxes()));
    }
    if (!name.starts_with("sdy.")) return ResolveRegions(op);

    if (op->getNumRegions() > 0) {
      for (auto [argument, operand] : llvm::zip(op->getRegion(0).getArguments(), op->getOperands()))
        argument.setType(operand.getType());
    }
    if (failed(ResolveRegions(op))) return mlir::failure();
    for (auto [result, source] : llvm::zip(op->getResults(), SourcesOf(op))) result.setType(source.getType());
    if (name != kConstraintOp) return mlir::success();
    if (op->getNumOperands() != 1 || op->getNumResults() != 1 || op->getNumRegions() != 0) return Misfit(op);
    const mlir::Attribute sharding = Convert(op->getAttr("sharding"), op->getOperand(0).getType());
    if (!sharding) return Misfit(op);
    op->setAttrs({{kShardingAttribute, sharding}});
    return mlir::success();
  }

 private:
  static mlir::ValueRange SourcesOf(mlir::Operation* op) {
    const bool has_body = op->getNumRegions() > 0 && !op->getRegion(0).empty() && !op->getRegion(0).front().empty();
    return (has_body ? &op->getRegion(0).front().back() : op)->getOperands();
  }

  mlir::LogicalResult Misfit(mlir::Operation* op) const {
    return op->emitError() << op->getName().getStringRef()
                           << " has a sharding that does not fit its array, its mesh or " << devices_ << " partitions";
  }

  mlir::LogicalResult ResolveRegions(mlir::Operation* op) {
    for (mlir::Region& region : op->getRegions()) {
      for (mlir::Operation& inner : region.getOps()) {
        if (failed(Resolve(&inner))) return mlir::failure();
      }
    }
    return mlir::success();
  }

  stablehlo::MeshAttr MeshOf(mlir::Attribute mesh) const {
    if (auto symbol = mlir::dyn_cast<mlir::FlatSymbolRefAttr>(mesh)) mesh = meshes_.lookup(symbol.getAttr());
    return mlir::dyn_cast_or_null<stablehlo::MeshAttr>(mesh);
  }

  // With `manual`, only those axes count.
  std::optional<Sharding> Read(mlir::Attribute attribute, mlir::Type type, llvm::SmallVector<int64_t>& open_dims,
                               std::optional<llvm::ArrayRef<mlir::Attribute>> manual = std::nullopt) const {
    const llvm::ArrayRef<mlir::Attribute> fields = ListIn(attribute);
    if (fields.size() != 3) return std::nullopt;
    Split joined;
    const auto along = [&](mlir::Attribute axes, Split& split) {
      const auto counted = llvm::filter_to_vector(
          ListIn(axes), [&](mlir::Attribute axis) { return !manual || llvm::is_contained(*manual, axis); });
      const std::optional<Split> found = SplitAlong(MeshOf(fields[0]), counted, devices_);
      if (!found || !found->IsIndependentOf(joined)) return false;
      joined = joined.Then(split = *found);
      return true;
    };
    Sharding sharding = Sharding::Replicated(RankOf(type));
    if (ListIn(fields[1]).size() > sharding.dims.size() || !along(fields[2], sharding.terms)) return std::nullopt;
    for (auto [dim, dimension] : llvm::enumerate(ListIn(fields[1]))) {
      const llvm::ArrayRef<mlir::Attribute> parts = ListIn(dimension);
      if (parts.size() != 2 || !along(parts[0], sharding.dims[dim])) return std::nullopt;
      if (sharding.dims[dim].is_whole() && parts[1] == mlir::BoolAttr::get(type.getContext(), false))
        open_dims.push_back(static_cast<int64_t>(dim));
    }
    return sharding;
  }

  mlir::Attribute Convert(mlir::Attribute attribute, mlir::Type type) const {
    llvm::SmallVector<int64_t> open_dims;
    const std::optional<Sharding> sharding = Read(attribute, type, open_dims);
    return sharding ? sharding->ToAttribute(type.getContext(), devices_, open_dims) : nullptr;
  }

  mlir::LogicalResult ResolveSignature(mlir::func::FuncOp function) {
    bool fits = function.getFunctionTypeAttr() != nullptr;
    const auto convert = [&](mlir::ArrayAttr list, llvm::ArrayRef<mlir::Type> types) {
      llvm::SmallVector<mlir::Attribute> converted(ListIn(list));
      for (auto [entry, type] : llvm::zip(converted, types)) {
        mlir::NamedAttrList attributes(mlir::dyn_cast<mlir::DictionaryAttr>(entry));
        attributes.erase(kShardingAttribute);
        if (const mlir::Attribute given = attributes.get("sdy.sharding")) {
          const mlir::Attribute sharding = Convert(given, type);
          fits = fits && sharding;
          if (sharding) attributes.set(kShardingAttribute, sharding);
        }
        entry = attributes.getDictionary(function.getContext());
      }
      return list ? builder_.getArrayAttr(converted) : list;
    };
    if (fits) {
      function.setArgAttrsAttr(convert(function.getArgAttrsAttr(), function.getArgumentTypes()));
      function.setResAttrsAttr(convert(function.getResAttrsAttr(), function.getResultTypes()));
    }
    return fits ? mlir::success() : Misfit(function);
  }

  // Gives each of `targets` the type of its source: a shard of it, or with `join` the whole that it is a shard of.
  mlir::Attribute ConvertManual(mlir::Attribute shardings, llvm::ArrayRef<mlir::Attribute> manual,
                                mlir::ValueRange sources, mlir::ValueRange targets, bool join) {
    if (ListIn(shardings).size() != sources.size() || targets.size() != sources.size()) return nullptr;
    llvm::SmallVector<mlir::Attribute> converted;
    for (auto [attribute, source, target] : llvm::zip(ListIn(shardings), sources, targets)) {
      llvm::SmallVector<int64_t> open_dims;
      const std::optional<Sharding> sharding = Read(attribute, source.getType(), open_dims, manual);
      if (!sharding) return nullptr;
      converted.push_back(sharding->ToAttribute(builder_.getContext(), devices_));
      auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(source.getType());
      if (tensor) {
        llvm::SmallVector<int64_t> shape(tensor.getShape());
        for (auto [size, split] : llvm::zip(shape, sharding->dims)) {
          if (size == mlir::ShapedType::kDynamic) continue;
          if (join ? llvm::MulOverflow(size, split.count(), size) : size % split.count() != 0) return nullptr;
          if (!join) size /= split.count();
        }
        tensor = tensor.clone(shape);
      }
      mlir::Value(target).setType(tensor ? tensor : source.getType());
    }
    return builder_.getArrayAttr(converted);
  }

  mlir::LogicalResult ResolveManual(mlir::Operation* op) {
    mlir::Block* body =
        op->getNumRegions() == 1 && op->getRegion(0).hasOneBlock() ? &op->getRegion(0).front() : nullptr;
    if (!body || body->empty() || body->back().getName().getStringRef() != "sdy.return") return Misfit(op);
    const llvm::ArrayRef<mlir::Attribute> manual = ListIn(op->getAttr("manual_axes"));
    // With no operand and no result it names no mesh, and is taken to be manual along all of one.
    Split devices(llvm::to_vector(llvm::seq(devices_)));
    for (const llvm::StringRef list : {"in_shardings", "out_shardings"}) {
      if (ListIn(op->getAttr(list)).empty()) continue;
      const llvm::ArrayRef<mlir::Attribute> fields = ListIn(ListIn(op->getAttr(list))[0]);
      const std::optional<Split> split =
          fields.empty() ? std::nullopt : SplitAlong(MeshOf(fields[0]), manual, devices_);
      if (!split) return Misfit(op);
      devices = *split;
    }
    const mlir::Attribute inputs =
        ConvertManual(op->getAttr("in_shardings"), manual, op->getOperands(), body->getArguments(), /*join=*/false);
    if (!inputs) return Misfit(op);
    if (failed(ResolveRegions(op))) return mlir::failure();
    const mlir::Attribute outputs =
        ConvertManual(op->getAttr("out_shardings"), manual, SourcesOf(op), op->getResults(), /*join=*/true);
    if (!outputs) return Misfit(op);
    op->setAttrs({{"in_shardings", inputs},
                  {"out_shardings", outputs},
                  {kShardingAttribute, Sharding{.terms = devices}.ToAttribute(op->getContext(), devices_)}});
    return mlir::success();
  }

  mlir::Builder builder_;
  const int64_t devices_;
  llvm::DenseMap<mlir::Attribute, mlir::Attribute> meshes_;  // by name
};

mlir::LogicalResult Resolve(mlir::ModuleOp module) {
  if (DeclaredPartitions(module) <= kMaxDevices) return Resolver(module).Resolve(module);
  return module.emitError() << "the program is for " << DeclaredPartitions(module) << " devices; the limit is "
                            << kMaxDevices;
}

// Those of an op of sdy, or of an argument or a result, where only the shardings are Shardy's.
mlir::DictionaryAttr Spelled(mlir::DictionaryAttr attributes, bool of_sdy) {
  mlir::NamedAttrList spelled;
  for (const mlir::NamedAttribute attribute : attributes) {
    const bool is_shardys = of_sdy || IsSharding(attribute);
    if (const mlir::Attribute value =
            is_shardys ? Spell(attribute.getName(), attribute.getValue()) : attribute.getValue())
      spelled.set(attribute.getName(), value);
  }
  return spelled.getDictionary(attributes.getContext());
}

mlir::ArrayAttr Spelled(mlir::ArrayAttr list) {
  if (!list) return list;
  llvm::SmallVector<mlir::Attribute> spelled(list.getValue());
  for (mlir::Attribute& entry : spelled) {
    if (auto attributes = mlir::dyn_cast<mlir::DictionaryAttr>(entry)) entry = Spelled(attributes, /*of_sdy=*/false);
  }
  return mlir::ArrayAttr::get(list.getContext(), spelled);
}

}  // namespace

int64_t DeclaredReplicas(mlir::ModuleOp module) { return Declared(module, "mhlo.num_replicas"); }
int64_t DeclaredPartitions(mlir::ModuleOp module) { return Declared(module, "mhlo.num_partitions"); }

mlir::LogicalResult StripShardings(mlir::ModuleOp module) {
  const int64_t devices = DeclaredPartitions(module);
  const auto refuse = [&](mlir::Operation* op) -> mlir::WalkResult {
    if (op->getName().getStringRef() != kManualOp) return mlir::success();
    return op->emitError() << "this shard_map is written for " << devices << " devices, not for one";
  };
  return devices > 1 && module.walk(refuse).wasInterrupted() ? mlir::failure() : RemoveAllBut(module, {});
}

mlir::LogicalResult ResolveShardings(mlir::ModuleOp module) {
  return failed(Resolve(module)) ? mlir::failure() : RemoveAllBut(module, {kConstraintOp, kManualOp});
}

// Resolving checks the shardings and sets the types, but replaces the attributes, so those are put back afterwards.
mlir::LogicalResult KeepShardings(mlir::ModuleOp module) {
  const llvm::StringRef kept[] = {"sdy.mesh", "sdy.reshard", kConstraintOp, kManualOp};
  llvm::SmallVector<std::pair<mlir::Operation*, mlir::DictionaryAttr>> ops;
  llvm::SmallVector<std::tuple<mlir::func::FuncOp, mlir::ArrayAttr, mlir::ArrayAttr>> functions;
  module.walk([&](mlir::Operation* op) {
    if (llvm::is_contained(kept, op->getName().getStringRef()))
      ops.emplace_back(op, Spelled(op->getAttrDictionary(), /*of_sdy=*/true));
    if (auto function = mlir::dyn_cast<mlir::func::FuncOp>(op))
      functions.emplace_back(function, Spelled(function.getArgAttrsAttr()), Spelled(function.getResAttrsAttr()));
  });
  if (failed(Resolve(module)) || failed(RemoveAllBut(module, kept))) return mlir::failure();
  for (auto [op, attributes] : ops) op->setAttrs(attributes);
  for (auto [function, arguments, results] : functions) {
    function.setArgAttrsAttr(arguments);
    function.setResAttrsAttr(results);
  }
  return mlir::success();
}

}  // namespace ferry::sdy
