#include "compiler/report/steps.h"

#include <set>

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>

#include "compiler/buffers/liveness.h"
#include "mlir/fusion/storage.h"
#include "mlir/hlo/analysis/access.h"
#include "mlir/hlo/ir/ops.h"
#include "mlir/hlo/ir/reasons.h"
#include "mlir/io/diagnostics.h"

namespace ferry {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr size_t kMaxListed = 8;

std::string Join(llvm::ArrayRef<std::string> parts) {
  return llvm::join(parts.take_front(kMaxListed), ", ") + (parts.size() > kMaxListed ? ", ..." : "");
}

std::string TextOf(Value value) {
  return llvm::formatv("{0}[{1:$[,]}]", hlo::ElementTypeOf(value),
                       llvm::make_range(hlo::ShapeOf(value).begin(), hlo::ShapeOf(value).end()));
}

template <typename TransferOp>
std::string ChannelOf(TransferOp op) {
  return op.getChannelName().empty() ? std::to_string(op.getChannel()) : op.getChannelName().str();
}

std::string NameOf(Operation& op) {
  if (auto send = mlir::dyn_cast<hlo::SendOp>(op)) return "send on " + ChannelOf(send);
  if (auto recv = mlir::dyn_cast<hlo::RecvOp>(op)) return "recv on " + ChannelOf(recv);
  if (auto call = mlir::dyn_cast<hlo::CustomCallOp>(op)) return "call of " + call.getTarget().str();
  if (auto collective = mlir::dyn_cast<hlo::CollectiveOp>(op)) {
    const llvm::StringRef reason = collective.getReason();
    return (stringifyCollectiveKind(collective.getKind()) + (reason.empty() ? "" : " for ") + reason).str();
  }
  if (auto linalg = mlir::dyn_cast<hlo::LinalgOp>(op)) return stringifyRoutine(linalg.getRoutine()).str();
  auto map = mlir::dyn_cast<hlo::MapOp>(op);
  return (map ? stringifyKind(map.getKind()) : op.getName().stripDialect()).str();
}

void AddLocations(Operation& op, llvm::SmallDenseSet<mlir::Location>& locations) {
  locations.insert(op.getLoc());
  if (!mlir::isa<hlo::FusionOp, hlo::RowFusionOp>(op)) return;
  for (Operation& inner : op.getRegion(0).front().without_terminator()) {
    if (!mlir::isa<hlo::ConstantOp>(inner)) AddLocations(inner, locations);  // Equal constants share one name
  }
}

std::set<std::string> ScopesOf(Operation& op) {
  llvm::SmallDenseSet<mlir::Location> locations;
  AddLocations(op, locations);
  std::set<std::string> scopes;
  for (const mlir::Location location : locations) {
    const std::string name = OpNameOf(location);
    if (const size_t end = name.rfind('/'); end != std::string::npos) scopes.insert(name.substr(0, end));
  }
  return scopes;
}

// Looks through the copies that cost nothing.
Operation* MakerOf(Value value, const StepNumbers& numbers) {
  value = SourceOf(value);
  while (mlir::isa_and_present<hlo::CopyOp>(value.getDefiningOp()) && !numbers.contains(value.getDefiningOp())) {
    value = SourceOf(value.getDefiningOp()->getOperand(0));
  }
  // A region's argument comes from the op around it.
  return value.getDefiningOp() ? value.getDefiningOp() : value.getParentBlock()->getParentOp();
}

void ListBlock(mlir::Block& block, int depth, const BufferAssignment& buffers, StepNumbers& numbers, Report& report) {
  for (Operation& op : block.without_terminator()) {
    if (buffers.IsIdle(&op) || (mlir::isa<hlo::CopyOp>(op) && hlo::BytesOf(op.getResult(0)) <= hlo::kMaxSmallBytes))
      continue;
    numbers[&op] = static_cast<int>(report.steps.size());
    Report::Step& step = report.steps.emplace_back(Report::Step{.depth = depth, .what = Summarize(op)});
    step.is_transfer = mlir::isa<hlo::SendOp, hlo::RecvOp, hlo::CustomCallOp, hlo::CollectiveOp>(op);
    if (!hlo::IsControlFlow(&op)) step.cost = CostOf(&op);
    step.place = PlaceOf(op.getLoc());
    step.op_name = OpNameOf(op.getLoc());
    step.scopes = ScopesOf(op);
    if (auto reason = op.getAttrOfType<mlir::StringAttr>(kWhyStored)) step.why_stored = reason.str();
    for (Value operand : op.getOperands()) {
      Operation* maker = MakerOf(operand, numbers);
      if (numbers.contains(maker) && !llvm::is_contained(step.inputs, numbers[maker]))
        step.inputs.push_back(numbers[maker]);
    }
    if (mlir::isa<hlo::FusionOp>(op)) continue;
    auto each = mlir::dyn_cast<hlo::ForEachOp>(op);
    for (mlir::Region& region : (each ? each.getFunction() : &op)->getRegions())
      ListBlock(region.front(), depth + 1, buffers, numbers, report);
  }
}

}  // namespace

std::vector<std::string> NamesIn(Operation& op) {
  llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>> names;
  if (mlir::isa<hlo::FusionOp, hlo::RowFusionOp>(op)) {
    if (mlir::isa<hlo::RowFusionOp>(op)) names.insert("by rows");
    op.walk([&](hlo::YieldOp yield) {
      if (!mlir::isa<hlo::FusionOp>(yield->getParentOp())) return;
      for (Operation& inner : yield->getBlock()->without_terminator()) {
        if (!mlir::isa<hlo::ConstantOp, hlo::ViewOp, hlo::ReshapeOp>(inner)) names.insert(NameOf(inner));
      }
    });
    if (names.empty()) names.insert(op.getNumOperands() > 0 ? "view" : "fill");
  } else {
    names.insert(NameOf(op));
  }
  return names.takeVector();
}

std::string Summarize(Operation& op) {
  return Join(NamesIn(op)) + (op.getNumResults() > 0 ? " -> " : "") +
         Join(llvm::map_to_vector(op.getResults(), TextOf));
}

void CountOps(Operation* module, Report& report) {
  module->walk([&](Operation* op) {
    if (op != module && !op->hasTrait<mlir::OpTrait::IsTerminator>())
      ++report.op_counts[op->getName().getStringRef().str()];
  });
}

StepNumbers ListSteps(mlir::func::FuncOp function, const BufferAssignment& buffers, Report& report) {
  StepNumbers numbers;
  ListBlock(function.front(), 0, buffers, numbers, report);
  return numbers;
}

void ListReasons(mlir::func::FuncOp function, const StepNumbers& steps, Report& report) {
  constexpr std::pair<const char*, const char*> kOutcomes[] = {
      {kWhyStored, "is stored"}, {kWhyCopied, "is kept"}, {kWhySerial, "runs on one thread"}};
  function->getParentOp()->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    for (const auto& [question, outcome] : kOutcomes) {
      auto cause = op->getAttrOfType<mlir::StringAttr>(question);
      if (!cause || !steps.contains(op)) continue;
      const Report::Step& step = report.steps[steps.at(op)];
      report.reasons.push_back({step.place, step.what, outcome, cause.str()});
    }
  });
}

}  // namespace ferry
