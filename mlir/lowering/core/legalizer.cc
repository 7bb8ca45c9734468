#include "mlir/lowering/core/legalizer.h"

#include <llvm/Support/CheckedArithmetic.h>
#include <llvm/Support/SaveAndRestore.h>
#include <mlir/IR/TypeUtilities.h>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/io/limits.h"
#include "mlir/lowering/core/composites.h"
#include "mlir/lowering/core/quantization.h"

namespace ferry::lowering {
namespace {

constexpr llvm::StringLiteral kInvalidShape = "has a result with a negative size or too many elements";

bool IsDynamic(Type type) {
  auto tensor = mlir::dyn_cast<mlir::TensorType>(type);
  return tensor && !tensor.hasStaticShape();
}

bool IsValidShape(ArrayRef<int64_t> shape) {
  std::optional<int64_t> elements = 1;
  for (int64_t size : shape) {
    if (size != 0) elements = llvm::checkedMul(*elements, size);
    if (size < 0 || !elements || *elements > kMaxElements) return false;
  }
  return true;
}

}  // namespace

llvm::SmallVector<Type> FlattenTypes(mlir::TypeRange types) {
  llvm::SmallVector<Type> leaves;
  for (Type type : types) {
    if (auto tuple = mlir::dyn_cast<mlir::TupleType>(type)) {
      tuple.getFlattenedTypes(leaves);
    } else if (auto future = mlir::dyn_cast<stablehlo::FutureType>(type)) {
      llvm::append_range(leaves, future.getTypes());
    } else {
      leaves.push_back(type);
    }
  }
  return leaves;
}

int64_t CountTensors(Type type) { return llvm::count_if(FlattenTypes(type), llvm::IsaPred<mlir::TensorType>); }

const RuleTable::Rule* RuleTable::Find(llvm::StringRef name) const {
  const auto found = rules_.find(name);
  return found == rules_.end() ? nullptr : &found->second;
}

Value Legalizer::Get(Value old) { return GetAll(old)[0]; }

Values Legalizer::GetAll(ValueRange old) {
  Values leaves;
  for (Value value : old) {
    llvm::append_range(leaves, state_.lowered.at(value));
    if (quantized_ == Quantized::kAsFloats && IsQuantized(mlir::getElementTypeOrSelf(value))) {
      leaves.back() = Dequantize(*this, leaves.back(), mlir::getElementTypeOrSelf(value));
    }
  }
  return leaves;
}

Value Legalizer::GetAs(Value old, Type element) {
  const Value value = state_.lowered.at(old)[0];
  const Type from = mlir::getElementTypeOrSelf(old);
  if (from == element) return value;
  return Quantize(*this, Convert(Dequantize(*this, value, from), ExpressedType(element)), element);
}

FailureOr<Dims> Legalizer::GetKnown(Value old) {
  if (std::optional<Dims> values = state_.known.Integers(Get(old))) return *values;
  return Error() << "needs sizes that follow from the shapes of the program's inputs, not from their values";
}

FailureOr<Dims> Legalizer::GetShape(Value old) {
  FailureOr<Dims> shape = GetKnown(old);
  if (mlir::succeeded(shape) && !IsValidShape(*shape)) return Error() << kInvalidShape;
  return shape;
}

Type Legalizer::ResultElement(int index) const {
  const Type element = mlir::getElementTypeOrSelf(op_->getResult(index));
  return quantized_ == Quantized::kAsFloats ? ExpressedType(element) : StorageType(element);
}

void Legalizer::Bind(ValueRange old, ValueRange leaves) {
  for (Value value : old) {
    const int64_t count = CountTensors(value.getType());
    state_.lowered[value] = leaves.take_front(count);
    leaves = leaves.drop_front(count);
  }
}

Lowered Legalizer::Inline(mlir::Region& region, ValueRange arguments) {
  if (!region.hasOneBlock()) return Error() << "needs a body of one block";
  Bind(region.getArguments(), arguments);
  state_.sizes.Enter(op_, arguments);
  for (Operation& op : llvm::drop_end(region.front())) {
    if (mlir::failed(Legalizer(op_builder(), state_, &op).LowerOp())) return mlir::failure();
  }
  Operation* terminator = &region.front().back();
  Values yielded = Legalizer(op_builder(), state_, terminator).GetAll(terminator->getOperands());
  if (mlir::failed(state_.sizes.Leave(*this, op_, region, yielded))) return mlir::failure();
  return yielded;
}

FailureOr<ScalarFunction> Legalizer::LowerScalarFunction(mlir::Region& region) {
  auto body = std::make_unique<mlir::Block>();
  for (Type type : region.getArgumentTypes()) {
    if (mlir::cast<mlir::TensorType>(type).getRank() != 0) return Error() << "is supported only with a body on scalars";
    body->addArgument(mlir::RankedTensorType::get({}, StorageType(mlir::getElementTypeOrSelf(type))), location());
  }
  const mlir::OpBuilder::InsertPoint outside = op_builder().saveInsertionPoint();
  op_builder().setInsertionPointToEnd(body.get());
  const llvm::SaveAndRestore no_key(state_.random_key, Value());
  const Lowered results = Inline(region, body->getArguments());
  op_builder().restoreInsertionPoint(outside);
  if (mlir::failed(results)) return mlir::failure();
  state_.known.Forget(*body);
  return ScalarFunction::Create(*this, std::move(body), *results);
}

// Sizes that were dynamic when the program was verified may now contradict each other.
LogicalResult Legalizer::VerifyWithStaticOperands() {
  // These only pass their operands on, and want the very same types for their results.
  if (mlir::isa<stablehlo::WhileOp, stablehlo::OptimizationBarrierOp, stablehlo::TupleOp>(op_)) return mlir::success();
  if (llvm::none_of(op_->getOperandTypes(), IsDynamic)) return mlir::success();
  mlir::Block stand_ins;
  Operation* copy = op_->clone();
  stand_ins.push_back(copy);
  for (mlir::OpOperand& operand : copy->getOpOperands()) {
    if (!IsDynamic(operand.get().getType())) continue;
    const Type element = mlir::getElementTypeOrSelf(operand.get());
    operand.set(stand_ins.addArgument(TypeOf(state_.lowered.at(operand.get())[0]).clone(element), location()));
  }
  return mlir::success(mlir::succeeded(copy->getName().verifyInvariants(copy)) &&
                       mlir::succeeded(copy->getName().verifyRegionInvariants(copy)));
}

LogicalResult Legalizer::LowerOp() {
  std::optional<Lowered> results = state_.sizes.Lower(*this, op_);
  if (!results) results = ApplyRule();
  if (mlir::failed(*results)) return mlir::failure();
  Bind(op_->getResults(), **results);
  return mlir::success();
}

Lowered Legalizer::ApplyRule() {
  auto composite = mlir::dyn_cast<stablehlo::CompositeOp>(op_);
  const bool native = composite && IsNative(composite);
  const RuleTable::Rule* rule = state_.rules.Find(native ? composite.getName() : op_->getName().getStringRef());
  if (!rule) return Error() << "is not supported";
  if (mlir::failed(VerifyWithStaticOperands())) return mlir::failure();
  quantized_ = rule->quantized;
  Lowered results = rule->lower(*this, op_);
  if (mlir::failed(results)) return mlir::failure();

  llvm::SmallVector<Type> declared = FlattenTypes(op_->getResultTypes());
  llvm::erase_if(declared, [](Type type) { return !mlir::isa<mlir::TensorType>(type); });
  if (results->size() != declared.size()) return Error() << "has the wrong number of results";
  for (auto [result, type] : llvm::zip(*results, declared)) {
    if (!IsValidShape(ShapeOf(result))) return Error() << kInvalidShape;
    const Type element = mlir::getElementTypeOrSelf(type);
    if (quantized_ == Quantized::kAsFloats) result = Quantize(*this, result, element);
    if (mlir::failed(mlir::verifyCompatibleShape(result.getType(), type)) ||
        ElementTypeOf(result) != StorageType(element)) {
      return Error() << "gives " << result.getType() << ", but its result is declared as " << type;
    }
    if (SizeOf(result) == 0) result = Zeros(ShapeOf(result), ElementTypeOf(result));
  }
  return results;
}

}  // namespace ferry::lowering
