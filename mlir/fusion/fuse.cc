// Makes the kernels. Each stored value starts as a loop nest of its own, with its inlined producers. Nests of one size
// then merge: a consumer with its producer, which gives epilogues and several results, and siblings with each other.

#include "mlir/fusion/fuse.h"

#include "mlir/fusion/clusters.h"
#include "mlir/fusion/passes.h"
#include "mlir/fusion/storage.h"
#include "mlir/hlo/ir/reasons.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;

Unit UnitOf(Operation* root, const Decisions& decisions, const Demands& demands) {
  llvm::SmallSetVector<Operation*, 16> members;
  members.insert(root);
  for (size_t i = 0; i < members.size(); ++i) {
    // A scatter's target is a buffer, whatever made it.
    for (mlir::Value input : members[i]->getOperands().drop_front(OverwrittenBy(members[i]).size())) {
      const Storage kind = decisions.lookup_or(input.getDefiningOp(), Decision{Storage::kAlone}).storage;
      if (kind == Storage::kInlined || kind == Storage::kBoth) members.insert(input.getDefiningOp());
    }
  }
  Unit unit{.ops = llvm::to_vector(members)};
  llvm::sort(unit.ops, [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); });
  unit.reads = AccessesOf(unit.ops, root->getResults());
  for (mlir::Value target : OverwrittenBy(root)) unit.reads.insert({target, {false, 1}});
  unit.sizes = demands.lookup(root).Sizes();
  for (mlir::Value size : unit.sizes) unit.reads[size] = {false, 1};
  for (Operation* op : unit.ops) unit.weight += WeightOf(op);
  return unit;
}

// Whether each dimension of `coarse` is a run of those of `fine`, so that loops over that need no divisions for it.
bool Refines(llvm::ArrayRef<int64_t> fine, llvm::ArrayRef<int64_t> coarse) {
  return llvm::all_of(coarse, [&](int64_t size) {
    int64_t run = 1;
    while (run < size && !fine.empty()) run *= fine.consume_front();
    return run == size;
  });
}

Dims WithoutOnes(llvm::ArrayRef<int64_t> shape) {
  return llvm::filter_to_vector<6>(shape, [](int64_t size) { return size != 1; });
}

bool SameLoops(ReduceOp a, ReduceOp b) {
  return b && ShapeOf(a.getInputs()[0]) == ShapeOf(b.getInputs()[0]) && a.getDims() == b.getDims() &&
         a.getAnyOrder() == b.getAnyOrder();
}

bool Fits(const Unit& unit, const Cluster& cluster, const Clustering& clustering, const Decisions& decisions,
          const FusionSizes& sizes) {
  Operation* root = unit.root();
  Operation* leader = cluster.units[0].root();
  if (decisions.at(leader).storage != Storage::kKernel || mlir::isa<ScatterOp, ScanOp>(leader) ||
      mlir::isa<ScatterOp, ScanOp, DotOp>(root)) {
    return false;
  }
  const int64_t size = SizeOf(root->getResult(0));
  if (size != SizeOf(leader->getResult(0)) || cluster.weight + unit.weight > kMaxKernelWeight) return false;
  if (size > sizes.max_unrolled_elements && cluster.read_count >= sizes.max_streams) return false;

  bool consumes = false, any_shape = true;
  for (const auto& [value, access] : unit.reads) {
    any_shape &= access.aligned || SizeOf(value) == 1;
    if (clustering.ClusterOf(value) != &cluster) continue;
    if (!access.aligned) return false;
    consumes = true;
  }
  if (auto reduce = mlir::dyn_cast<ReduceOp>(root)) return SameLoops(reduce, mlir::dyn_cast<ReduceOp>(leader));
  if (!consumes && mlir::isa<DotOp, ReduceOp>(leader)) return false;
  // Pieces of a concatenation or pad get loops of their own, and would take a copy of the whole cluster with them.
  if (mlir::isa<ConcatenateOp, PadOp>(root) != mlir::isa<ConcatenateOp, PadOp>(leader) && !consumes) return false;
  if (mlir::isa<DotOp>(leader) && Refines(ShapeOf(leader->getResult(0)), ShapeOf(root->getResult(0)))) return true;
  return any_shape || WithoutOnes(ShapeOf(root->getResult(0))) == WithoutOnes(ShapeOf(leader->getResult(0)));
}

bool AreSame(const Limits& a, const Limits& b) {
  return a.size() == b.size() && llvm::all_of(a, [&](const Limit& limit) { return Implies(b, limit); }) &&
         llvm::all_of(b, [&](const Limit& limit) { return Implies(a, limit); });
}

// A nest covers what any of its results needs, and its reductions share their steps.
bool HaveLikeLimits(Operation* root, Operation* leader, const Demands& demands) {
  if (demands.empty()) return true;
  const Demand own = demands.lookup(root), other = demands.lookup(leader);
  return Join(own.results, other.results).size() >= std::max(own.results.size(), other.results.size()) &&
         (!mlir::isa<ReduceOp>(root) || AreSame(own.steps, other.steps));
}

mlir::ArrayAttr ToAttribute(const Limits& limits, mlir::ValueRange operands) {
  if (limits.empty()) return nullptr;
  return mlir::ArrayAttr::get(limits[0].size.getContext(), llvm::map_to_vector(limits, [&](const Limit& limit) {
                                return limit.ToAttribute(operands);
                              }));
}

mlir::LogicalResult Fuse(mlir::ModuleOp module, const Target& target) {
  const Demands demands = target.sizes.limits_loops ? FindDemands(module) : Demands();
  for (mlir::Block* block : ProgramBlocks(module)) FuseBlock(*block, target, demands);
  return mlir::success();
}

}  // namespace

void FuseBlock(mlir::Block& block, const Target& target, const Demands& demands) {
  const Decisions decisions = ChooseStorage(block, target, demands);
  Clustering clustering(block);
  for (Operation& op : block.without_terminator()) {
    const Storage kind = decisions.lookup_or(&op, Decision{Storage::kInlined}).storage;
    if (kind == Storage::kKernel) {
      clustering.Add(UnitOf(&op, decisions, demands), [&](const Unit& unit, const Cluster& cluster) {
        return HaveLikeLimits(unit.root(), cluster.units[0].root(), demands) &&
               Fits(unit, cluster, clustering, decisions, target.sizes);
      });
    } else if (kind != Storage::kInlined) {
      clustering.AddAlone(&op);
    }
  }
  clustering.Rewrite([&](mlir::OpBuilder& builder, const Cluster& cluster, mlir::TypeRange results,
                         mlir::ValueRange inputs) -> Operation* {
    Operation* leader = cluster.units[0].root();
    if (decisions.at(leader).storage != Storage::kKernel) return nullptr;
    Demand demand = demands.lookup(leader);
    for (const Unit& unit : cluster.units) demand.results = Join(demand.results, demands.lookup(unit.root()).results);
    auto fusion = FusionOp::create(builder, leader->getLoc(), results, inputs, ToAttribute(demand.results, inputs),
                                   ToAttribute(demand.steps, inputs));
    Explain(fusion, kWhyStored, decisions.at(cluster.units.back().root()).reason);
    return fusion;
  });
}

const PassInfo kFuse{"hlo-fuse", "Group ops into loop nests", Fuse};

}  // namespace ferry::hlo
