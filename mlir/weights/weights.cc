#include "mlir/weights/weights.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/IRMapping.h>

#include "mlir/hlo/analysis/access.h"
#include "mlir/lowering/core/entry.h"
#include "mlir/optimize/core/view_map.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;
using mlir::func::FuncOp;

constexpr int64_t kMinFeatures = 8;      // fewer do not fill a vector
constexpr int64_t kMinTableRows = 1024;  // takes in vocabularies, and leaves out positions

Value CloneUp(Value value, mlir::OpBuilder& builder, mlir::IRMapping& clones) {
  if (mlir::isa<FuncOp>(value.getParentBlock()->getParentOp())) return value;
  if (!clones.contains(value)) {
    for (Value input : InputsOf(value.getDefiningOp())) CloneUp(input, builder, clones);
    builder.clone(*value.getDefiningOp(), clones);
  }
  return clones.lookup(value);
}

}  // namespace

Value Factor::ArrangedAs(llvm::ArrayRef<int64_t> wanted, Builder& builder) const {
  ViewMap map = {.steps = Dims(wanted.size(), 1), .offsets = Dims(labels.size(), 0)};
  for (const int64_t label : wanted) {
    const auto* found = llvm::find(labels, label);
    map.dims.push_back(found == labels.end() ? -1 : found - labels.begin());
    map.shape.push_back(found == labels.end() ? 1 : ShapeOf(value)[map.dims.back()]);
  }
  return BuildView(builder, value, map);
}

Dims Layer::RowLabels() const { return lowering::OtherDims(RankOf(DotOp(dot)), feature); }

Dims Layer::SummedLabels() const {
  DotOp op = dot;
  return llvm::to_vector<6>(llvm::seq<int64_t>(RankOf(op), RankOf(op) + std::ssize(op.getContractedShape())));
}

Weights::Weights(mlir::ModuleOp module) {
  for (FuncOp function : module.getOps<FuncOp>()) {
    if (auto captured = function->getAttrOfType<mlir::DenseI64ArrayAttr>(lowering::kCapturedAttribute)) {
      for (const int64_t number : captured.asArrayRef()) values_.insert(function.getArgument(number));
    }
  }
  module.walk([&](Operation* op) {
    if (op->getNumResults() > 0 && !IsControlFlow(op) && mlir::isMemoryEffectFree(op) &&
        llvm::all_of(InputsOf(op), [&](Value input) { return Contains(input); })) {
      values_.insert_range(op->getResults());
    }
  });
}

std::optional<Layer> Weights::AsLayer(DotOp dot) const {
  Layer layer = {dot, {dot.getLhs(), Dims(dot.getLhsDims())}, {dot.getRhs(), Dims(dot.getRhsDims())}};
  if (Contains(layer.data.value)) std::swap(layer.data, layer.weight);
  if (Contains(layer.data.value) || !Contains(layer.weight.value) || !ElementTypeOf(dot).isIntOrFloat()) return {};
  const auto kept = llvm::filter_to_vector(
      layer.weight.labels, [&](int64_t label) { return label < RankOf(dot) && ShapeOf(dot)[label] > 1; });
  // A broadcast or a formula takes no memory as it is.
  const std::optional<llvm::SmallBitVector> varying = VaryingDims(layer.weight.value);
  auto view = layer.weight.value.getDefiningOp<ViewOp>();
  if (kept.size() != 1 || ShapeOf(dot)[kept[0]] < kMinFeatures ||
      (varying && (!view || SizeOf(view) > SizeOf(view.getInput()))))
    return {};
  layer.feature = kept[0];
  return layer;
}

bool Weights::IsLookUp(Operation* op) const {
  auto gather = mlir::dyn_cast<GatherOp>(op);
  return gather && Contains(gather.getInput()) && !Contains(gather) && RankOf(gather.getInput()) == 2 &&
         llvm::is_contained(gather.getDims(), 1) && ShapeOf(gather.getInput())[0] >= kMinTableRows &&
         !VaryingDims(gather.getInput());
}

Value Weights::Hoist(Value weight, mlir::OpBuilder& builder) const {
  while (!mlir::isa<FuncOp>(builder.getBlock()->getParentOp()))
    builder.setInsertionPoint(builder.getBlock()->getParentOp());
  mlir::IRMapping clones;
  return CloneUp(weight, builder, clones);
}

}  // namespace ferry::hlo
