#include "mlir/differentiate/request.h"

#include <mlir/IR/TypeUtilities.h>

#include "mlir/dialects/chlo/ops.h"
#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/differentiate/in_f64.h"
#include "mlir/io/read.h"
#include "mlir/lowering/core/entry.h"

namespace ferry::differentiate {
namespace {

using mlir::func::FuncOp;

// The parameters or the results as the user sees them.
class Side {
 public:
  Side(FuncOp function, llvm::StringRef types_name, llvm::StringRef names_name)
      : function_(function), types_name_(types_name), names_name_(names_name) {
    if (auto types = function->getAttrOfType<mlir::ArrayAttr>(types_name)) types_.assign(types.begin(), types.end());
    if (auto names = function->getAttrOfType<mlir::ArrayAttr>(names_name)) names_.assign(names.begin(), names.end());
  }

  // How many are tensors, which are all that the rest counts.
  size_t size() const { return llvm::count_if(types_, IsTensor); }
  // Empty if it has none.
  std::string Name(size_t number, const char* prefix = "") const {
    const auto name = mlir::cast<mlir::StringAttr>(names_[PlaceOf(number)]);
    return name.empty() ? "" : prefix + name.str();
  }

  void Insert(size_t number, Type type, const std::string& name) {
    const size_t place = PlaceOf(number);
    types_.insert(types_.begin() + place, mlir::TypeAttr::get(type));
    names_.insert(names_.begin() + place, mlir::StringAttr::get(type.getContext(), name));
  }
  void SetType(size_t number, Type type) { types_[PlaceOf(number)] = mlir::TypeAttr::get(type); }
  void DropLast(size_t count) {
    types_.pop_back_n(count);
    names_.pop_back_n(count);
  }
  void Store() {
    function_->setAttr(types_name_, mlir::ArrayAttr::get(function_.getContext(), types_));
    function_->setAttr(names_name_, mlir::ArrayAttr::get(function_.getContext(), names_));
  }

 private:
  static bool IsTensor(mlir::Attribute type) {
    return mlir::isa<mlir::TensorType>(mlir::cast<mlir::TypeAttr>(type).getValue());
  }
  size_t PlaceOf(size_t number) const {
    size_t place = 0;
    while (place < types_.size() && (!IsTensor(types_[place]) || number-- > 0)) ++place;
    return place;
  }

  FuncOp function_;
  llvm::StringRef types_name_, names_name_;
  llvm::SmallVector<mlir::Attribute> types_, names_;
};

class Answerer {
 public:
  Answerer(FuncOp function, mlir::DictionaryAttr request)
      : function_(function),
        request_(request),
        end_(function.front().back()),
        builder_(&end_),
        b_(builder_, function.getLoc()),
        parameters_(function, kParameterTypesAttribute, kParameterNamesAttribute),
        results_(function, kResultTypesAttribute, kResultNamesAttribute) {}

  LogicalResult Run() {
    if (function_->hasAttr(kSizesAttribute))
      return Error() << "has sizes that are known only at run time, and so no derivative";
    if (function_->getParentOp()->hasAttr(kReplicasAttribute))
      return Error() << "is differentiated for one device only";
    if (parameters_.size() + function_->hasAttr(kTakesSeedAttribute) != function_.getNumArguments() ||
        results_.size() != end_.getNumOperands())
      return Error() << "lacks the signature that lowering records";
    for (ArrayRef<int64_t> inputs : {List("gradient"), List("tangent"), List("offset")}) {
      for (auto [turn, input] : llvm::enumerate(inputs)) {
        if (input < 0 || std::cmp_greater_equal(input, parameters_.size())) return Error() << "has no input " << input;
        if (llvm::is_contained(inputs.take_front(turn), input))
          return Error() << "is differentiated twice by " << Describe(input);
        if (const Type type = ElementTypeOf(function_.getArgument(input)); !IsFloat(PartType(type)))
          return Error() << "has no derivative by " << Describe(input) << ", whose elements are " << type;
      }
    }
    inputs_ = Values(function_.getArguments());
    if (!List("offset").empty()) AddOffsets(List("offset"));
    if (!List("gradient").empty() && mlir::failed(AddGradients(List("gradient")))) return mlir::failure();
    if (!List("tangent").empty()) AddTangents(List("tangent"));
    parameters_.Store();
    results_.Store();
    function_.setType(builder_.getFunctionType(function_.front().getArgumentTypes(), end_.getOperandTypes()));
    return mlir::success();
  }

 private:
  mlir::InFlightDiagnostic Error() { return mlir::emitError(function_.getLoc()) << "@" << function_.getName() << " "; }
  ArrayRef<int64_t> List(llvm::StringRef name) const {
    auto list = request_.getAs<mlir::DenseI64ArrayAttr>(name);
    return list ? list.asArrayRef() : ArrayRef<int64_t>();
  }
  std::string Describe(int64_t input) const {
    const std::string name = parameters_.Name(input);
    return "input " + std::to_string(input) + (name.empty() ? "" : " (" + name + ")");
  }

  Value AddParameter(Type type, const std::string& name) {
    const size_t number = parameters_.size();
    parameters_.Insert(number, type, name);
    return function_.front().insertArgument(number, type, b_.location());
  }

  void AddOffsets(ArrayRef<int64_t> inputs) {
    Values wide = ComputeInF64(function_.front());
    for (int64_t input : inputs) {
      auto builder = mlir::OpBuilder::atBlockBegin(&function_.front());
      if (Operation* widening = wide[input].getDefiningOp()) builder.setInsertionPointAfter(widening);
      inputs_[input] = AddParameter(wide[input].getType(), "");
      const Value moved = hlo::Builder(builder, b_.location()).Map(Kind::add, {wide[input], inputs_[input]});
      wide[input].replaceAllUsesExcept(moved, moved.getDefiningOp());
    }
    for (auto [number, type] : llvm::enumerate(end_.getOperandTypes())) results_.SetType(number, type);
  }

  Values Derive(ArrayRef<int64_t> inputs, ValueRange values, ValueRange seeds, bool forward) {
    auto first = mlir::OpBuilder::atBlockBegin(&function_.front());
    Values variables, ends(values);
    for (int64_t input : inputs) {
      Value argument = inputs_[input];
      const Value variable =
          variables.emplace_back(hlo::Builder(first, b_.location()).Map(Kind::stand_in, {argument, argument}));
      argument.replaceAllUsesExcept(variable, variable.getDefiningOp());
      std::ranges::replace(ends, argument, variable);
    }
    const ArrayRef<int64_t> limits = List("limits");
    return b_
        .Create<hlo::DerivativeOp>(ValueRange(forward ? ends : variables).getTypes(), variables, ends, seeds, forward,
                                   limits.size() == 2 ? limits[0] : 0, limits.size() == 2 ? limits[1] : 0)
        .getResults();
  }

  LogicalResult AddGradients(ArrayRef<int64_t> inputs) {
    const size_t own = request_.contains("is_given") ? inputs.size() : 0;
    if (end_.getNumOperands() <= own) return Error() << "has no result to differentiate";
    const Value value = end_.getOperand(0);
    if (SizeOf(value) != 1 || !IsFloat(ElementTypeOf(value)))
      return Error() << "gives " << value.getType() << " first, but a gradient is that of one real number";
    const Values gradients =
        own > 0 ? Values(end_.getOperands().take_back(own))
                : Derive(inputs, value, b_.Full(ShapeOf(value), ElementTypeOf(value), 1), /*forward=*/false);
    end_.eraseOperands(end_.getNumOperands() - own, own);
    results_.DropLast(own);
    end_.insertOperands(1, gradients);
    for (auto [turn, input] : llvm::enumerate(inputs))
      results_.Insert(1 + turn, gradients[turn].getType(), parameters_.Name(input, "gradient."));
    return mlir::success();
  }

  void AddTangents(ArrayRef<int64_t> inputs) {
    Values seeds, values;
    for (int64_t input : inputs) {
      seeds.push_back(AddParameter(inputs_[input].getType(), parameters_.Name(input, "tangent.")));
    }
    for (auto [number, value] : llvm::enumerate(end_.getOperands())) {
      if (!IsFloat(PartType(ElementTypeOf(value)))) continue;
      values.push_back(value);
      results_.Insert(results_.size(), value.getType(), results_.Name(number, "tangent."));
    }
    end_.insertOperands(end_.getNumOperands(), Derive(inputs, values, seeds, /*forward=*/true));
  }

  FuncOp function_;
  mlir::DictionaryAttr request_;
  Operation& end_;
  mlir::OpBuilder builder_;
  Emitter b_;
  Side parameters_, results_;
  Values inputs_;  // the arguments, or in their places their offsets
};

// Makes `entry` also return the gradients that `product`, its vector-Jacobian product, gives for its first result.
LogicalResult CallOwnGradient(FuncOp entry, FuncOp product, ArrayRef<int64_t> inputs) {
  Operation& end = entry.front().back();
  const size_t own = entry.getNumArguments();
  if (product.getNumArguments() != own + end.getNumOperands() ||
      product.getNumResults() + TakesPlatformIndex(entry) != own ||
      !llvm::all_of(product.getArgumentTypes(), llvm::IsaPred<mlir::RankedTensorType>) ||
      !llvm::all_of(end.getOperandTypes(), llvm::IsaPred<mlir::RankedTensorType>)) {
    return mlir::emitError(entry.getLoc()) << "@" << product.getName() << " is not a gradient of @" << entry.getName();
  }
  entry.getContext()->getOrLoadDialect("chlo");
  mlir::OpBuilder builder(&end);
  Values arguments(entry.getArguments());
  for (auto [result, type] : llvm::zip(end.getOperands(), product.getArgumentTypes().drop_front(own))) {
    const Type part = PartType(mlir::getElementTypeOrSelf(type));
    const auto seed =
        IsFloat(part) && arguments.size() == own ? builder.getFloatAttr(part, 1) : builder.getZeroAttr(part);
    const Value real = chlo::ConstantLikeOp::create(builder, entry.getLoc(), TypeOf(result).clone(part), seed, result);
    arguments.push_back(stablehlo::ConvertOp::create(builder, entry.getLoc(), type, real));
  }
  const ValueRange gradients = mlir::func::CallOp::create(builder, entry.getLoc(), product, arguments).getResults();
  for (int64_t input : inputs) {
    if (input < 0 || input >= std::ssize(gradients))
      return mlir::emitError(entry.getLoc()) << "@" << entry.getName() << " has no input " << input;
    end.insertOperands(end.getNumOperands(), gradients[input]);
    if (mlir::failed(entry.insertResult(entry.getNumResults(), gradients[input].getType(), {}))) return mlir::failure();
  }
  return mlir::success();
}

}  // namespace

LogicalResult Ask(FuncOp entry, const Request& request) {
  auto module = entry->getParentOfType<mlir::ModuleOp>();
  mlir::Builder builder(entry);
  mlir::NamedAttrList fields;
  fields.set("gradient", builder.getDenseI64ArrayAttr(request.gradient));
  fields.set("tangent", builder.getDenseI64ArrayAttr(request.tangent));
  fields.set("offset", builder.getDenseI64ArrayAttr(request.offset));
  fields.set("limits", builder.getDenseI64ArrayAttr({request.max_trips, request.memory_bytes}));
  auto product = module.lookupSymbol<FuncOp>(std::string(kGradientPrefix) + entry.getName().str());
  if (product && !request.gradient.empty()) {
    if (mlir::failed(CallOwnGradient(entry, product, request.gradient))) return mlir::failure();
    fields.set("is_given", builder.getUnitAttr());
  }
  module->setAttr(kRequestAttribute, fields.getDictionary(entry.getContext()));
  return mlir::success();
}

LogicalResult Answer(FuncOp function) {
  auto request =
      mlir::dyn_cast_if_present<mlir::DictionaryAttr>(function->getParentOp()->removeAttr(kRequestAttribute));
  return request ? Answerer(function, request).Run() : mlir::success();
}

}  // namespace ferry::differentiate
