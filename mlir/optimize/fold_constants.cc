#include "mlir/optimize/fold_constants.h"

#include <llvm/ADT/TypeSwitch.h>

#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/core/rewrite.h"
#include "mlir/optimize/passes.h"

namespace ferry::hlo {
namespace {

using llvm::APInt;
using llvm::ArrayRef;
using mlir::Operation;
using mlir::Value;
using Element = std::optional<APInt>;

// No result is larger than this.
constexpr int64_t kMaxElements = 1024;
// Beyond this size a result must not hold more than its operands do: an iota or a broadcast is better left a formula.
constexpr int64_t kMaxExpansion = 64;
// A result up to this size costs about as much as visiting its op, and is not charged to the budget.
constexpr int64_t kFreeElements = 4;

// The element of a constant or an iota.
Element Read(Value value, ArrayRef<int64_t> index) {
  if (auto iota = value.getDefiningOp<IotaOp>()) {
    return EvaluateConvert(APInt(64, index[iota.getDim()]), mlir::IntegerType::get(value.getContext(), 64),
                           ElementTypeOf(value));
  }
  int64_t position = 0;
  for (auto [i, size] : llvm::zip(index, ShapeOf(value))) position = position * size + i;
  return ElementAt(value.getDefiningOp<ConstantOp>().getValue(), position);
}

Dims IndexAt(int64_t position, ArrayRef<int64_t> shape) {
  Dims index(shape.size());
  for (auto [i, size] : llvm::reverse(llvm::zip(index, shape))) {
    i = position % size;
    position /= size;
  }
  return index;
}

Element Compute(MapOp op, ArrayRef<int64_t> index) {
  llvm::SmallVector<APInt, 3> operands;
  for (Value input : op.getInputs()) {
    Element operand = Read(input, index);
    if (!operand) return std::nullopt;
    operands.push_back(*std::move(operand));
  }
  return Evaluate(op, operands);
}

Element Compute(ViewOp op, ArrayRef<int64_t> index) {
  Dims source(op.getOffsets());
  for (auto [i, dim, step] : llvm::zip(index, op.getDims(), op.getSteps())) {
    if (dim != -1) source[dim] += i * step;
  }
  return Read(op.getInput(), source);
}

Element Compute(PadOp op, ArrayRef<int64_t> index) {
  Dims source;
  for (auto [i, low, gap, size] : llvm::zip(index, op.getLow(), op.getInterior(), ShapeOf(op.getInput()))) {
    source.push_back((i - low) / (gap + 1));
    if (i < low || (i - low) % (gap + 1) != 0 || source.back() >= size) return Read(op.getFill(), {});
  }
  return Read(op.getInput(), source);
}

Element Compute(ConcatenateOp op, ArrayRef<int64_t> index) {
  Dims source(index);
  auto piece = op.getInputs().begin();
  while (source[op.getDim()] >= ShapeOf(*piece)[op.getDim()]) source[op.getDim()] -= ShapeOf(*piece++)[op.getDim()];
  return Read(*piece, source);
}

Element Compute(GatherOp op, ArrayRef<int64_t> index) {
  Dims source(RankOf(op.getInput()), 0), window(source.size(), 1);
  for (auto [i, dim, size] : llvm::zip(index, op.getDims(), ShapeOf(op))) {
    if (dim == -1) continue;
    source[dim] = i;
    window[dim] = size;
  }
  for (auto [start, dim] : llvm::zip(op.getStarts(), op.getStartDims())) {
    source[dim] += ClampStart(*Read(start, index), ElementTypeOf(start), ShapeOf(op.getInput())[dim] - window[dim]);
  }
  return Read(op.getInput(), source);
}

Element ComputeAt(Operation* op, int64_t position) {
  return llvm::TypeSwitch<Operation*, Element>(op)
      .Case<MapOp, ViewOp, PadOp, ConcatenateOp, GatherOp>(
          [&](auto typed) { return Compute(typed, IndexAt(position, ShapeOf(typed))); })
      .Case(
          [&](ReshapeOp reshape) { return Read(reshape.getInput(), IndexAt(position, ShapeOf(reshape.getInput()))); });
}

// The element that fills the whole result, if the operands show at a glance that there is one.
Element ComputeSplat(Operation* op) {
  const auto is_splat = [](Value operand) { return SplatOf(operand).has_value(); };
  if (mlir::isa<MapOp>(op)) return llvm::all_of(op->getOperands(), is_splat) ? ComputeAt(op, 0) : std::nullopt;
  if (mlir::isa<GatherOp>(op) || llvm::all_equal(llvm::map_range(op->getOperands(), SplatOf))) {
    return SplatOf(op->getOperand(0));
  }
  return std::nullopt;
}

bool IsKnown(Value value) {
  return mlir::isa_and_present<ConstantOp, IotaOp>(value.getDefiningOp()) && ElementTypeOf(value).isIntOrFloat();
}

mlir::LogicalResult FoldConstants(mlir::ModuleOp module) {
  ConstantFolder folder;
  Rewrite(module, [&](Operation* op, Builder& builder) { return ReplaceWith(folder.Fold(op, builder)); });
  return mlir::success();
}

}  // namespace

bool ConstantFolder::Afford(Operation* op) {
  const int64_t size = SizeOf(op->getResult(0));
  if (size <= kFreeElements) return true;
  int64_t stored = 0;
  for (Value operand : op->getOperands()) {
    if (operand.getDefiningOp<ConstantOp>() && !SplatOf(operand)) stored += SizeOf(operand);
  }
  const int64_t cost = mlir::isa<ConcatenateOp>(op) ? size * llvm::divideCeil(op->getNumOperands(), 16) : size;
  if (size > std::clamp(stored, kMaxExpansion, kMaxElements) || cost > budget_) return false;
  budget_ -= cost;
  return true;
}

Value ConstantFolder::Fold(Operation* op, Builder& builder) {
  if (!mlir::isa<MapOp, ViewOp, ReshapeOp, PadOp, ConcatenateOp, GatherOp>(op) || !IsKnown(op->getOperand(0)))
    return {};
  const mlir::RankedTensorType type = TypeOf(op->getResult(0));
  if (type.getNumElements() == 0) return {};
  if (const Element splat = ComputeSplat(op)) return BuildConstant(builder, type, *splat);

  // A broadcast stays one: its users can then work at the smaller shape.
  const bool broadcasts = mlir::isa<ViewOp>(op) && type.getNumElements() > SizeOf(op->getOperand(0));
  if (broadcasts || !llvm::all_of(op->getOperands(), IsKnown) || !ComputeAt(op, 0) || !Afford(op)) return {};
  llvm::SmallVector<APInt> elements;
  for (int64_t position = 0; position < type.getNumElements(); ++position) {
    Element element = ComputeAt(op, position);
    if (!element) return {};
    elements.push_back(*std::move(element));
  }
  return BuildConstant(builder, type, elements);
}

}  // namespace ferry::hlo

const ferry::PassInfo ferry::kFoldConstants = {"hlo-fold-constants", "Compute small constants at compile time",
                                               hlo::FoldConstants};
