#include "mlir/lowering/sizes/sized_op.h"

#include <mlir/IR/IRMapping.h>
#include <mlir/IR/TypeUtilities.h>

#include "mlir/io/diagnostics.h"

namespace ferry::lowering {

llvm::MutableArrayRef<Padded> SizedOp::Arrays() {
  auto shapes = op->getAttrOfType<mlir::DenseIntElementsAttr>("indices_of_shape_operands");
  return llvm::MutableArrayRef(operands).drop_back(std::min<size_t>(shapes ? shapes.size() : 0, operands.size()));
}

void SizedOp::SetList(int operand, ArrayRef<int64_t> integers) {
  Value& value = operands[operand].value;
  value = b.Convert(b.Constant(mlir::DenseElementsAttr::get(TypeOf(value).clone(b.Int(64)), integers)),
                    ElementTypeOf(value));
}

Extents SizedOp::TakeShape(int operand) {
  const std::vector<Size> shape = List(operand);
  Extents extents(shape.begin(), shape.end());
  SetList(operand, BoundsOf(extents));
  return extents;
}

void SizedOp::Require(const Size& holds, const std::string& what) {
  const std::string place = PlaceOf(op->getLoc());
  if (holds != 1)
    checks_.push_back({holds, place + (place.empty() ? "" : ": ") + op->getName().getStringRef().str() + " " + what});
}

// A bounded array may meet one of its bound's shape, as in XLA.
void SizedOp::Match(ArrayRef<std::pair<Padded*, int64_t>> dims) {
  std::optional<Size> first;
  for (auto [array, dim] : dims) {
    const Extent& extent = array->extents[dim];
    if (extent.is_static()) continue;
    if (!first) first = extent.total();
    Require(sizes.Apply(Kind::eq, {*first, extent.total()}), "needs operands of equal sizes");
  }
  if (!first) return;
  for (auto [array, dim] : dims) {
    const std::optional<int64_t> size = array->extents[dim].total().constant();
    if (size && *size != sizes.BoundOf(*first))
      Require(sizes.Apply(Kind::eq, {*first, *size}), "needs operands of equal sizes");
  }
  Unify(dims);
}

void SizedOp::MatchAll(llvm::MutableArrayRef<Padded> arrays) {
  for (size_t dim = 0;; ++dim) {
    llvm::SmallVector<std::pair<Padded*, int64_t>> dims;
    for (Padded& array : arrays) {
      if (dim < array.extents.size()) dims.emplace_back(&array, dim);
    }
    if (dims.empty()) return;
    Match(dims);
  }
}

Lowered SizedOp::AtBounds(llvm::function_ref<void(mlir::OperationState&)> change) {
  mlir::OperationState state(op->getLoc(), op->getName(), {}, op->getResultTypes(), op->getAttrDictionary().getValue());
  for (mlir::Region& region : op->getRegions()) {
    mlir::IRMapping mapping;
    region.cloneInto(state.addRegion(), mapping);
  }
  mlir::Block stand_ins;
  for (auto [number, operand] : llvm::enumerate(operands)) {
    const Type element =
        mlir::getElementTypeOrSelf(number < op->getNumOperands() ? op->getOperand(number) : operand.value);
    state.operands.push_back(stand_ins.addArgument(TypeOf(operand.value).clone(element), op->getLoc()));
    b.state().lowered[state.operands.back()] = {operand.value};
  }
  if (change) change(state);
  // Beside the op, where the functions that it names are found.
  const mlir::OwningOpRef<Operation*> copy = mlir::OpBuilder(op).create(state);
  if (mlir::failed(copy.get()->getName().verifyInvariants(*copy))) return mlir::failure();
  return Legalizer(b.op_builder(), b.state(), *copy).ApplyRule();
}

SizedResults SizedOp::Give(const Extents& extents, llvm::function_ref<void(mlir::OperationState&)> change) {
  const Lowered results = AtBounds(change);
  if (mlir::failed(results)) return mlir::failure();
  std::vector<Padded> padded;
  for (Value result : *results) padded.push_back(Fit(result, extents));
  return padded;
}

SizedResults SizedOp::GiveLeading(ArrayRef<Extent> leading) {
  const Lowered results = AtBounds();
  if (mlir::failed(results)) return mlir::failure();
  std::vector<Padded> padded;
  for (Value result : *results) {
    Extents extents;
    for (auto [dim, size] : llvm::enumerate(ShapeOf(result)))
      extents.push_back(dim < leading.size() ? leading[dim] : Size(size));
    padded.push_back({result, extents});
  }
  return padded;
}

mlir::InFlightDiagnostic SizedOp::Refuse() {
  auto target = op->getAttrOfType<mlir::StringAttr>("call_target_name");
  return b.Error() << (target ? "@" + target.str() + " " : "")
                   << "cannot take these sizes at run time; fix them with --shape";
}

Extents Without(const Extents& extents, ArrayRef<int64_t> dims, ArrayRef<int64_t> more_dims) {
  Extents others;
  for (const int64_t dim : OtherDims(std::ssize(extents), dims, more_dims)) others.push_back(extents[dim]);
  return others;
}

}  // namespace ferry::lowering
