// The constraints on chlo ops that ops.td does not declare.

#include <llvm/ADT/Sequence.h>

#include "mlir/dialects/chlo/ops.h"
#include "mlir/dialects/stablehlo/checker.h"

namespace ferry::chlo {

using mlir::LogicalResult;
using mlir::Value;
using stablehlo::Checker;
using stablehlo::Concat;
using stablehlo::DimList;
using stablehlo::ElementOf;
using stablehlo::kDynamic;
using stablehlo::MayEqual;
using stablehlo::Pick;
using stablehlo::RankOf;
using stablehlo::Shape;
using stablehlo::ShapeOf;
using stablehlo::Without;

llvm::SmallVector<int64_t> PlacementOf(mlir::Operation* op, Value operand) {
  const int64_t rank = RankOf(op->getResult(0));
  auto given = op->getAttrOfType<mlir::DenseI64ArrayAttr>("broadcast_dimensions");
  if (given && RankOf(operand) < rank) return llvm::to_vector(given.asArrayRef());
  return llvm::to_vector(llvm::seq(rank - RankOf(operand), rank));
}

LogicalResult VerifyBroadcast(mlir::Operation* op) {
  Checker check(op);
  const int64_t rank = RankOf(op->getResult(0)),
                highest = *llvm::max_element(llvm::map_to_vector(op->getOperands(), RankOf));
  check.That(rank == highest, "", "needs a result of rank {}", {highest});
  Shape shape(rank, 1);
  for (const Value operand : op->getOperands()) {
    if (check.failed()) return check.result();
    const llvm::SmallVector<int64_t> placement = PlacementOf(op, operand);
    check.Length("", "broadcast_dimensions", placement, RankOf(operand));
    check.Dimensions("", "broadcast_dimensions", placement, rank);
    check.Unique("", "broadcast_dimensions", placement);
    if (check.failed()) return check.result();
    for (auto [dim, size] : llvm::zip(placement, ShapeOf(operand))) {
      check.That(size == 1 || shape[dim] == 1 || MayEqual(size, shape[dim]), "", "cannot broadcast {} together",
                 {op->getOperandTypes()});
      if (size != 1 && (size != kDynamic || shape[dim] == 1)) shape[dim] = size;
    }
  }
  check.ResultShape("", shape);
  if (auto op_of_parts = mlir::dyn_cast<BroadcastComplexOp>(op)) {
    check.That(ElementOf(op_of_parts) == mlir::ComplexType::get(ElementOf(op_of_parts.getLhs())), "",
               "needs a complex result with parts of its operands' type");
  }
  return check.result();
}

LogicalResult ConstantLikeOp::verify() {
  Checker check(*this);
  check.That(
      mlir::isa<mlir::IntegerAttr, mlir::FloatAttr>(getValue()) && getValue().getType() == ElementOf(getResult()), "",
      "needs a value of its result's element type");
  return check.result();
}

LogicalResult RaggedDotOp::verify() {
  Checker check(*this);
  const RaggedDotDimensionNumbersAttr numbers = getRaggedDotDimensionNumbers();
  const DimList batch = numbers.getLhsBatchingDimensions(), summed = numbers.getLhsContractingDimensions();
  const DimList ragged = numbers.getLhsRaggedDimensions(), groups = numbers.getRhsGroupDimensions();
  const Shape left = Concat(batch, summed);
  const Shape paired = Concat(numbers.getRhsBatchingDimensions(), numbers.getRhsContractingDimensions());
  const Shape right = Concat(paired, groups);
  check.Length("", "rhs_batching_dimensions", numbers.getRhsBatchingDimensions(), std::ssize(batch));
  check.Length("", "rhs_contracting_dimensions", numbers.getRhsContractingDimensions(), std::ssize(summed));
  check.Length("", "lhs_ragged_dimensions", ragged, 1);
  check.Dimensions("", "the dimensions of lhs", Concat(left, ragged), RankOf(getLhs()));
  check.Dimensions("", "the dimensions of rhs", right, RankOf(getRhs()));
  check.Unique("", "the dimensions of lhs", left);
  check.Unique("", "the dimensions of rhs", right);
  check.That(RankOf(getGroupSizes()) > 0, "", "needs a list of group sizes");
  if (check.failed()) return check.result();

  const DimList lhs = ShapeOf(getLhs()), rhs = ShapeOf(getRhs());
  const int64_t count = ShapeOf(getGroupSizes()).back();
  check.That(MayEqual(Pick(lhs, left), Pick(rhs, paired)), "", "pairs dimensions of sizes {} with ones of sizes {}",
             {Pick(lhs, left), Pick(rhs, paired)});
  check.That(MayEqual(Pick(rhs, groups), llvm::is_contained(left, ragged[0]) ? DimList() : DimList(count)), "",
             "needs one group dimension of size {} if its ragged dimension is free, and otherwise none", {count});
  if (RankOf(getGroupSizes()) > 1) {
    check.ShapeIs("", "group_sizes", getGroupSizes(), Concat(Pick(lhs, getDimsOfGroupSizes()), count));
  }
  Shape shape = Concat(Pick(lhs, batch), Concat(Without(lhs, left), Without(rhs, right)));
  if (llvm::is_contained(summed, ragged[0])) shape.insert(shape.begin(), count);
  check.ResultShape("", shape);
  return check.result();
}

llvm::SmallVector<int64_t> RaggedDotOp::getDimsOfGroupSizes() {
  const RaggedDotDimensionNumbersAttr numbers = getRaggedDotDimensionNumbers();
  const int64_t ragged = numbers.getLhsRaggedDimensions()[0];
  const DimList summed = numbers.getLhsContractingDimensions();
  llvm::SmallVector<int64_t> dims(numbers.getLhsBatchingDimensions());
  const Shape free = Without(llvm::to_vector(llvm::seq(RankOf(getLhs()))), Concat(dims, summed));
  llvm::append_range(dims, llvm::is_contained(summed, ragged) ? summed : DimList(free));
  dims.erase(llvm::find(dims, ragged), dims.end());
  return dims;
}

LogicalResult ScanOp::verifyRegions() {
  Checker check(*this);
  const int64_t dim = getDimensionAttr().getInt();
  const size_t carries = getInits().size();
  check.That(getNumResults() >= carries, "", "needs a result for each carry");
  check.That(!getInputs().empty() || getScanDimSize(), "", "needs an input or scan_dim_size");
  if (check.failed()) return check.result();

  int64_t steps = getScanDimSize().value_or(kDynamic);
  check.That(!getScanDimSize() || steps >= 0, "", "has a negative scan_dim_size");
  const auto slices_and_carries = [&](mlir::ValueRange arrays) {
    llvm::SmallVector<mlir::Type> types;
    for (const Value array : arrays) {
      check.Dimensions("", "dimension", dim, RankOf(array));
      if (check.failed()) break;
      check.That(MayEqual(steps, ShapeOf(array)[dim]), "", "needs one size along dimension {}", {dim});
      if (steps == kDynamic) steps = ShapeOf(array)[dim];
      types.push_back(mlir::RankedTensorType::get(Without(ShapeOf(array), dim), ElementOf(array)));
    }
    llvm::append_range(types, getInits().getTypes());
    return types;
  };
  const auto arguments = slices_and_carries(getInputs());
  check.Signature("", "body", getBody(), arguments, slices_and_carries(getResults().drop_back(carries)));
  check.TypesAre("", "its carries", getResults().take_back(carries).getTypes(), getInits().getTypes());
  return check.result();
}

LogicalResult TopKOp::verify() {
  Checker check(*this);
  const int64_t k = getKAttr().getInt();
  Shape shape(ShapeOf(getOperand()));
  check.That(!shape.empty() && k >= 0 && (shape.back() == kDynamic || k <= shape.back()), "",
             "cannot take {} elements from the last dimension of {}", {k, getOperand().getType()});
  if (check.failed()) return check.result();
  shape.back() = k;
  check.ShapeIs("", "values", getValues(), shape);
  check.ShapeIs("", "indices", getIndices(), shape);
  check.SameElements("", {getOperand(), getValues()});
  return check.result();
}

}  // namespace ferry::chlo
