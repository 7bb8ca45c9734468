// Rules for collectives in a program that runs on one device, where each group holds that device alone.

#include <mlir/IR/TypeUtilities.h>

#include "mlir/lowering/rules.h"
#include "mlir/stablehlo/ops.h"

namespace ferry::lowering {
namespace {

constexpr llvm::StringLiteral kOneDevice = "involves several devices, which is not supported";

// -1 pads groups of unequal size.
bool NamesOtherDevices(mlir::Attribute devices) {
  auto list = mlir::dyn_cast_or_null<mlir::DenseIntElementsAttr>(devices);
  return list && llvm::any_of(list, [](const llvm::APInt& id) { return id.isStrictlyPositive(); });
}

// For groups that are given as all devices, or by the axes of a mesh.
bool DeclaresOtherDevices(mlir::ModuleOp module) {
  return llvm::any_of(ArrayRef<llvm::StringRef>{"mhlo.num_partitions", "mhlo.num_replicas"}, [&](llvm::StringRef name) {
    auto count = module->getAttrOfType<mlir::IntegerAttr>(name);
    return count && count.getValue().ugt(1);
  });
}

// A reduction may have a wider type than its operand, and a root operand has no result.
Lowered LowerWithinGroup(Legalizer& b, Operation* op) {
  if (NamesOtherDevices(op->getAttr("replica_groups")) || DeclaresOtherDevices(op->getParentOfType<mlir::ModuleOp>())) {
    return b.Error() << kOneDevice;
  }
  Values results;
  for (auto [operand, result] : llvm::zip(op->getOperands(), op->getResults())) {
    results.push_back(b.GetAs(operand, mlir::getElementTypeOrSelf(result)));
  }
  return results;
}

Lowered LowerCollectivePermute(Legalizer& b, stablehlo::CollectivePermuteOp op) {
  if (NamesOtherDevices(op.getSourceTargetPairs())) return b.Error() << kOneDevice;
  const Term input = b.GetTerm(op.getOperand());
  return Values{op.getSourceTargetPairs().empty() ? input.Like(0) : input};
}

Lowered LowerDeviceId(Legalizer& b, Operation* /*op*/) { return Values{b.Zeros({}, b.ResultElement())}; }

}  // namespace

void AddCollectiveRules(RuleTable& rules) {
  for (const char* name :
       {"stablehlo.all_gather", "stablehlo.all_reduce", "stablehlo.all_to_all", "stablehlo.collective_broadcast",
        "stablehlo.collective_reduce", "stablehlo.cross-replica-sum", "stablehlo.reduce_scatter"}) {
    rules.Add(name, LowerWithinGroup);
  }
  rules.Add(LowerCollectivePermute, Quantized::kAsFloats);
  rules.Add("stablehlo.partition_id", LowerDeviceId);
  rules.Add("stablehlo.replica_id", LowerDeviceId);
}

}  // namespace ferry::lowering
