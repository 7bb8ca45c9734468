// Joins a product and the sum that alone uses it into mul_add. Deciding this here, before fusion duplicates anything,
// gives every copy of an expression the same rounding.

#include "mlir/optimize/core/rewrite.h"
#include "mlir/optimize/fold_constants.h"
#include "mlir/optimize/passes.h"

namespace ferry::hlo {
namespace {

using mlir::Value;

MapOp OwnedProduct(Value value, MapOp user) {
  auto map = OwnedProducer<MapOp>(value, user);
  return map && map.getKind() == Kind::mul ? map : nullptr;
}

// Softmax subtracts a row's maximum and needs exactly 0 where the two are equal, also if the maximum was taken of
// another copy of the product. With one rounding less, large values would leave a rest whose exponential overflows.
bool MayBeRowMaximum(Value value) {
  auto view = value.getDefiningOp<ViewOp>();
  return view && SizeOf(view) > SizeOf(view.getInput());
}

Value ContractSum(MapOp op, Builder& builder) {
  const bool subtracts = op.getKind() == Kind::sub;
  if ((!subtracts && op.getKind() != Kind::add) || !(ElementTypeOf(op).isF32() || ElementTypeOf(op).isF64()) ||
      mlir::isa<ReduceOp, ScanOp, ScatterOp>(op->getParentOp())) {
    return {};
  }
  const Value left = op.getInputs()[0], right = op.getInputs()[1];
  if (subtracts && MayBeRowMaximum(right)) return {};
  const auto signed_term = [&](Value term) { return subtracts ? builder.Map(Kind::neg, term) : term; };
  if (MapOp product = OwnedProduct(right, op)) {
    return builder.Map(Kind::mul_add, {signed_term(product.getInputs()[0]), product.getInputs()[1], left});
  }
  if (MapOp product = OwnedProduct(left, op)) {
    return builder.Map(Kind::mul_add, {product.getInputs()[0], product.getInputs()[1], signed_term(right)});
  }
  return {};
}

mlir::LogicalResult Contract(mlir::ModuleOp module) {
  ConstantFolder folder;
  Rewrite(module, [&](mlir::Operation* op, Builder& builder) {
    auto map = mlir::dyn_cast<MapOp>(op);
    if (map && map.getKind() == Kind::neg) return ReplaceWith(folder.Fold(op, builder));
    return ReplaceWith(map ? ContractSum(map, builder) : Value());
  });
  return mlir::success();
}

}  // namespace
}  // namespace ferry::hlo

const ferry::PassInfo ferry::kContract = {"hlo-contract", "Join multiplications and additions into mul_add",
                                          hlo::Contract};
