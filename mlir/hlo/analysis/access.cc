#include "mlir/hlo/analysis/access.h"

#include <numeric>

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Transforms/RegionUtils.h>

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

// The size of the leading dimensions that `result` and `input` share. `source` gives the input dimension that a result
// dimension runs along unchanged, or -1.
int64_t SharedPrefix(Value result, Value input, llvm::function_ref<int64_t(int64_t)> source) {
  const llvm::ArrayRef<int64_t> from = ShapeOf(input);
  int64_t rows = 1, next = 0;
  for (auto [dim, size] : llvm::enumerate(ShapeOf(result))) {
    if (size == 1) continue;
    while (next < std::ssize(from) && from[next] == 1) ++next;
    if (next == std::ssize(from) || source(dim) != next || from[next] != size) break;
    rows *= size;
    ++next;
  }
  return rows;
}

void Merge(Accesses& accesses, Value value, Access access) {
  Access& known = accesses.insert({value, access}).first->second;
  known = {known.aligned && access.aligned, std::gcd(known.rows, access.rows)};
}

}  // namespace

int64_t RowsKept(mlir::OpOperand& operand) {
  Operation* op = operand.getOwner();
  const Value input = operand.get(), result = op->getResult(0);
  auto prefix = [&](auto source) { return SharedPrefix(result, input, source); };
  auto unchanged = [](int64_t dim) { return dim; };
  return llvm::TypeSwitch<Operation*, int64_t>(op)
      .Case<MapOp, ReshapeOp>([&](auto) { return SizeOf(result); })
      .Case<PadOp, ConcatenateOp>([&](auto) { return prefix(unchanged); })
      .Case([&](ViewOp view) {
        return prefix([&](int64_t dim) { return view.getSteps()[dim] == 1 ? view.getDims()[dim] : -1; });
      })
      .Case([&](GatherOp gather) {
        if (operand.getOperandNumber() > 0) return prefix(unchanged);
        return prefix([&](int64_t dim) { return gather.getDims()[dim]; });
      })
      .Case([&](ReduceOp reduce) {
        Dims kept;
        for (int64_t dim = 0; dim < RankOf(reduce.getInputs()[0]); ++dim) {
          if (!llvm::is_contained(reduce.getDims(), dim)) kept.push_back(dim);
        }
        return prefix([&](int64_t dim) { return kept[dim]; });
      })
      .Case([&](DotOp dot) {
        const llvm::ArrayRef<int64_t> labels = operand.getOperandNumber() == 0 ? dot.getLhsDims() : dot.getRhsDims();
        return prefix([&](int64_t dim) { return llvm::find(labels, dim) - labels.begin(); });
      })
      .Default([](Operation*) { return 1; });
}

bool IsAligned(mlir::OpOperand& operand) {
  Operation* op = operand.getOwner();
  if (mlir::isa<GatherOp>(op))
    return operand.getOperandNumber() > 0 && SizeOf(operand.get()) == SizeOf(op->getResult(0));
  return mlir::isa<MapOp>(op) || IsReshape(op);
}

Accesses AccessesOf(llvm::ArrayRef<Operation*> ops, mlir::ValueRange results) {
  Accesses all;
  for (Value result : results) Merge(all, result, {true, SizeOf(result)});
  llvm::SmallPtrSet<Operation*, 16> inside;
  for (Operation* op : llvm::reverse(ops)) {
    inside.insert(op);
    Access own{true, 0};
    for (Value result : op->getResults()) {
      if (auto* known = all.find(result); known != all.end()) {
        own = {own.aligned && known->second.aligned, std::gcd(own.rows, known->second.rows)};
      }
    }
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      Merge(all, operand.get(), {own.aligned && IsAligned(operand), std::gcd(own.rows, RowsKept(operand))});
    }
    mlir::visitUsedValuesDefinedAbove(op->getRegions(),
                                      [&](mlir::OpOperand* use) { Merge(all, use->get(), {false, 1}); });
  }
  all.remove_if([&](const auto& entry) { return inside.contains(entry.first.getDefiningOp()); });
  return all;
}

Accesses AccessesOf(FusionOp fusion) {
  mlir::Block& body = fusion.getBody().front();
  return AccessesOf(llvm::to_vector(llvm::make_pointer_range(body.without_terminator())), body.back().getOperands());
}

bool IsReshape(Operation* op) {
  if (!mlir::isa<ViewOp>(op)) return mlir::isa<ReshapeOp>(op);
  const int64_t size = SizeOf(op->getResult(0));
  return size == SizeOf(op->getOperand(0)) && RowsKept(op->getOpOperand(0)) == size;
}

bool IsSplat(Operation* op) {
  auto constant = mlir::dyn_cast<ConstantOp>(op);
  return constant && constant.getValue().isSplat();
}

llvm::SmallVector<Value> InputsOf(Operation* op) {
  llvm::SmallVector<Value> inputs(op->getOperands());
  if (!op->hasTrait<mlir::OpTrait::IsIsolatedFromAbove>()) {
    mlir::visitUsedValuesDefinedAbove(op->getRegions(), [&](mlir::OpOperand* use) { inputs.push_back(use->get()); });
  }
  return inputs;
}

mlir::OperandRange OverwrittenBy(Operation* op) {
  if (auto call = mlir::dyn_cast<CustomCallOp>(op)) return call.getInputs().take_front(call.getInPlace());
  auto fusion = mlir::dyn_cast<FusionOp>(op);
  const bool overwrites = mlir::isa<WhileOp, ScatterOp>(op) ||
                          (fusion && fusion.getBody().front().back().getOperand(0).getDefiningOp<ScatterOp>());
  return op->getOperands().take_front(overwrites ? op->getNumResults() : 0);
}

llvm::SmallVector<Value> MayOverwrite(Operation* op) {
  llvm::SmallVector<Value> values(OverwrittenBy(op));
  if (!mlir::isa<CaseOp>(op)) return values;
  for (mlir::Region& branch : op->getRegions()) {
    const auto is_outer = [&](Value value) { return value.getParentRegion() != &branch; };
    for (Operation& inner : branch.front()) llvm::copy_if(MayOverwrite(&inner), std::back_inserter(values), is_outer);
    llvm::copy_if(branch.front().back().getOperands(), std::back_inserter(values), is_outer);
  }
  return values;
}

bool HoldsLoop(mlir::Operation* op) {
  return op->walk([](WhileOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

mlir::OpOperand* ReplaceableBy(mlir::OpResult result) {
  Operation* op = result.getOwner();
  int64_t part = result.getResultNumber();
  if (auto solve = mlir::dyn_cast<TriangularSolveOp>(op)) return &solve.getBMutable()[part];
  if (mlir::isa<CholeskyOp, FftOp>(op))
    return op->getNumOperands() == op->getNumResults() ? &op->getOpOperand(part) : nullptr;
  auto linalg = mlir::dyn_cast<LinalgOp>(op);
  if (!linalg) return nullptr;
  const int64_t parts = linalg.getComplex() ? 2 : 1;
  const mlir::Type matrix = op->getOperand(0).getType();
  if (llvm::is_contained({Routine::svd_thin, Routine::svd_full}, linalg.getRoutine())) {
    part -= op->getResult(1).getType() == matrix ? 1 : 1 + parts;  // the left vectors, or else the right ones
  } else if (!llvm::is_contained({Routine::lu, Routine::qr, Routine::householder_product, Routine::eigh},
                                 linalg.getRoutine())) {
    return nullptr;
  }
  return part >= 0 && part < parts && result.getType() == matrix ? &op->getOpOperand(part) : nullptr;
}

bool SpoilsOperands(Operation* op) {
  auto fft = mlir::dyn_cast<FftOp>(op);
  return fft && fft.getKind() == FftKind::real_inverse && fft.getLengths().size() > 1;
}

}  // namespace ferry::hlo
