#include "compiler/report.h"

#include <set>

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>

#include "compiler/liveness.h"
#include "mlir/fusion/passes.h"
#include "mlir/hlo/ops.h"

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

std::string NameOf(Operation& op) {
  auto map = mlir::dyn_cast<hlo::MapOp>(op);
  return (map ? stringifyKind(map.getKind()) : op.getName().stripDialect()).str();
}

std::string Describe(Operation& op) {
  llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>> names;
  if (auto fusion = mlir::dyn_cast<hlo::FusionOp>(op)) {
    for (Operation& inner : fusion.getBody().front().without_terminator()) {
      if (!mlir::isa<hlo::ConstantOp>(inner)) names.insert(NameOf(inner));
    }
    if (names.empty()) names.insert("fill");
  } else {
    names.insert(NameOf(op));
  }
  return Join(names.getArrayRef()) + (op.getNumResults() > 0 ? " -> " : "") +
         Join(llvm::map_to_vector(op.getResults(), TextOf));
}

// A function such as exp counts as one.
double FlopsOf(Operation& op) {
  if (op.getNumResults() == 0 || !mlir::isa<mlir::FloatType>(hlo::ElementTypeOf(op.getResult(0)))) return 0;
  const auto size = static_cast<double>(hlo::SizeOf(op.getResult(0)));
  if (auto dot = mlir::dyn_cast<hlo::DotOp>(op)) return 2 * size * llvm::product_of(dot.getContractedShape());
  if (auto scatter = mlir::dyn_cast<hlo::ScatterOp>(op)) {
    return static_cast<double>(hlo::SizeOf(scatter.getUpdates()[0])) *
           (scatter.getCombiner().front().getOperations().size() - 1);
  }
  if (mlir::isa<hlo::ReduceOp, hlo::ScanOp>(op)) return static_cast<double>(hlo::SizeOf(op.getOperand(0)));
  auto map = mlir::dyn_cast<hlo::MapOp>(op);
  if (!map || llvm::is_contained({hlo::Kind::select, hlo::Kind::convert, hlo::Kind::bitcast}, map.getKind())) return 0;
  return map.getKind() == hlo::Kind::mul_add ? 2 * size : size;
}

void ListBlock(mlir::Block& block, int depth, llvm::DenseMap<Operation*, int>& numbers, Report& report) {
  for (Operation& op : block.without_terminator()) {
    if (mlir::isa<hlo::ConstantOp, hlo::ReshapeOp, hlo::ViewOp>(op)) continue;
    numbers[&op] = static_cast<int>(report.steps.size());
    Report::Step& step = report.steps.emplace_back(Report::Step{.depth = depth, .what = Describe(op)});
    if (auto place = op.getLoc()->findInstanceOf<mlir::FileLineColLoc>()) {
      step.place = llvm::formatv("{0}:{1}", place.getFilename().getValue(), place.getLine());
    }
    if (auto reason = op.getAttrOfType<mlir::StringAttr>(hlo::kWhyStored)) step.why_stored = reason.str();
    for (Value operand : op.getOperands()) {
      // A region's argument comes from the op around it.
      Value source = SourceOf(operand);
      Operation* maker = source.getDefiningOp() ? source.getDefiningOp() : source.getParentBlock()->getParentOp();
      if (numbers.contains(maker) && !llvm::is_contained(step.inputs, numbers[maker]))
        step.inputs.push_back(numbers[maker]);
    }
    for (mlir::Region& region : op.getRegions()) {
      if (mlir::isa<hlo::FusionOp>(op)) {
        for (Operation& inner : region.front()) report.flops += FlopsOf(inner);
      } else {
        ListBlock(region.front(), depth + 1, numbers, report);
      }
    }
  }
}

}  // namespace

void CountOps(Operation* module, Report& report) {
  module->walk([&](Operation* op) {
    if (op != module && !op->hasTrait<mlir::OpTrait::IsTerminator>())
      ++report.op_counts[op->getName().getStringRef().str()];
  });
}

void ListSteps(Operation* function, Report& report) {
  llvm::DenseMap<Operation*, int> numbers;
  ListBlock(function->getRegion(0).front(), 0, numbers, report);
}

}  // namespace ferry
