#include "compiler/report/cost.h"

#include <cmath>

#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/hlo/ir/ops.h"

namespace ferry {
namespace {

using mlir::Operation;
using mlir::Value;

double Size(Value value) { return static_cast<double>(hlo::SizeOf(value)); }
double Bytes(Value value) { return static_cast<double>(hlo::BytesOf(value)); }
double Order(Value matrix) { return static_cast<double>(hlo::ShapeOf(matrix).back()); }

double FlopsOf(Operation* op) {
  if (op->getNumResults() == 0 || !mlir::isa<mlir::FloatType>(hlo::ElementTypeOf(op->getResult(0)))) return 0;
  const double size = Size(op->getResult(0));
  if (auto map = mlir::dyn_cast<hlo::MapOp>(op)) {
    if (llvm::is_contained({hlo::Kind::select, hlo::Kind::convert, hlo::Kind::bitcast}, map.getKind())) return 0;
    return map.getKind() == hlo::Kind::mul_add || map.getKind() == hlo::Kind::fma ? 2 * size : size;
  }
  if (auto dot = mlir::dyn_cast<hlo::DotOp>(op)) return 2 * size * llvm::product_of(dot.getContractedShape());
  if (auto matmul = mlir::dyn_cast<hlo::MatmulOp>(op)) return 2 * size * matmul.getSizes().back();
  if (auto convolution = mlir::dyn_cast<hlo::ConvolutionOp>(op))
    return 2 * size * llvm::product_of(hlo::ShapeOf(convolution.getFilter()).drop_front());
  if (auto attention = mlir::dyn_cast<hlo::AttentionOp>(op)) {
    const double products = attention.getInputs().size() == 3 ? 2 : 5;
    const auto keys = static_cast<double>(hlo::ShapeOf(op->getOperand(1))[1]);
    return products * (attention.getCausal() ? 1 : 2) * Size(op->getOperand(0)) * keys;
  }
  if (auto scatter = mlir::dyn_cast<hlo::ScatterOp>(op)) {
    return Size(scatter.getUpdates()[0]) * (scatter.getCombiner().front().getOperations().size() - 1);
  }
  if (mlir::isa<hlo::ReduceOp, hlo::ScanOp>(op)) return Size(op->getOperand(0));
  if (auto fft = mlir::dyn_cast<hlo::FftOp>(op)) {
    return 5 * size * std::log2(std::max<int64_t>(llvm::product_of(fft.getLengths()), 1));
  }
  // A complex multiply-add is four real ones.
  const double weight = op->getNumResults() * op->getNumResults();
  if (mlir::isa<hlo::CholeskyOp>(op)) return weight * size * Order(op->getOperand(0)) / 3;
  if (mlir::isa<hlo::TriangularSolveOp>(op)) return weight * size * Order(op->getOperand(0));
  return 0;
}

// Slices and gathers read a part of `value`, and scatters change a part.
double ElementsTouched(Value value) {
  double touched = 0;
  for (mlir::OpOperand& use : value.getUses()) {
    Operation* user = use.getOwner();
    auto scatter = mlir::dyn_cast<hlo::ScatterOp>(user);
    if (scatter && use.getOperandNumber() < scatter.getNumResults()) continue;
    touched += mlir::isa<hlo::ViewOp, hlo::GatherOp>(user) ? Size(user->getResult(0)) : Size(value);
  }
  return std::min(touched, Size(value));
}

double BytesOfKernel(mlir::Block& body) {
  double bytes = 0;
  for (Value input : body.getArguments())
    bytes += ElementsTouched(input) * hlo::ElementBytes(hlo::ElementTypeOf(input));
  for (Value result : body.back().getOperands()) {
    auto scatter = result.getDefiningOp<hlo::ScatterOp>();
    bytes += Bytes(scatter ? scatter.getUpdates()[0] : result);
  }
  return bytes;
}

}  // namespace

Cost CostOf(Operation* op) {
  if (mlir::isa<hlo::ConstantOp, hlo::ReshapeOp, hlo::ViewOp>(op) || op->hasTrait<mlir::OpTrait::IsTerminator>())
    return {};
  if (auto each = mlir::dyn_cast<hlo::ForEachOp>(op)) {
    const Cost row = CostOf(each.getFunction());
    const auto rows = static_cast<double>(each.getRows());
    return {.flops = rows * row.flops, .bytes = rows * row.bytes};
  }
  Cost cost{.flops = op->getNumRegions() == 0 ? FlopsOf(op) : 0};
  if (op->getNumRegions() == 0) {
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) cost.bytes += Bytes(value);
  }
  auto loop = mlir::dyn_cast<hlo::WhileOp>(op);
  const double trips = loop ? hlo::KnownTrips(loop).value_or(1) : 1;
  for (mlir::Region& region : op->getRegions()) {
    for (Operation& inner : region.front()) {
      if (mlir::isa<hlo::CopyOp>(inner)) continue;  // most cost nothing
      const Cost part = mlir::isa<hlo::FusionOp>(op) ? Cost{.flops = FlopsOf(&inner)} : CostOf(&inner);
      cost.flops += trips * part.flops;
      cost.bytes += trips * part.bytes;
    }
  }
  if (mlir::isa<hlo::FusionOp, hlo::RowFusionOp>(op)) cost.bytes = BytesOfKernel(op->getRegion(0).front());
  return cost;
}

}  // namespace ferry
