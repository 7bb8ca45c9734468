#include "compiler/eager/code.h"

#include <absl/strings/str_cat.h>
#include <llvm/Support/ScopedPrinter.h>
#include <mlir/AsmParser/AsmParser.h>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/core/entry.h"

namespace ferry::eager {

std::string TypeText(const Shape& shape) {
  std::string text = "tensor<";
  for (int64_t size : shape.dims()) absl::StrAppend(&text, size, "x");
  return absl::StrCat(text, Info(shape.type()).name, ">");
}

mlir::Type TypeFor(const Shape& shape, mlir::MLIRContext& context) {
  return mlir::parseType(TypeText(shape), &context);
}

absl::StatusOr<std::vector<Shape>> ShapesFor(mlir::TypeRange types) {
  std::vector<Shape> shapes;
  for (mlir::Type type : types) {
    auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
    const std::optional<ElementType> element =
        tensor && tensor.hasStaticShape()
            ? FindElementType(&ElementInfo::name, llvm::to_string(tensor.getElementType()))
            : std::nullopt;
    if (!element)
      return InvalidArgument("a handle cannot hold a ", llvm::to_string(type), ", but only an array of static shape");
    FERRY_ASSIGN_OR_RETURN(shapes.emplace_back(), Shape::Create(*element, tensor.getShape()));
  }
  return shapes;
}

Writer::Writer(const std::shared_ptr<Workshop>& workshop, std::span<const Shape> parameters, llvm::StringRef label)
    : code_(std::make_shared<Code>(workshop)),
      builder_(&workshop->context),
      location_(mlir::NameLoc::get(builder_.getStringAttr(label))) {
  program_.parameters.assign(parameters.begin(), parameters.end());
  program_.code = code_;
  code_->module = mlir::ModuleOp::create(location_);
  builder_.setInsertionPointToEnd(code_->module->getBody());
  code_->function = mlir::func::FuncOp::create(builder_, location_, absl::StrCat("f", workshop->names_given++),
                                               builder_.getFunctionType({}, {}));
  code_->function.setPrivate();
  builder_.setInsertionPointToEnd(code_->function.addEntryBlock());
  for (const Shape& shape : parameters)
    code_->function.front().addArgument(TypeFor(shape, workshop->context), builder_.getUnknownLoc());
}

mlir::ValueRange Writer::Call(const Program& callee, mlir::ValueRange arguments, mlir::func::FuncOp function) {
  code_->callees.push_back(callee.code);
  program_.has_effects |= callee.has_effects;
  program_.may_take_long |= callee.may_take_long;
  return mlir::func::CallOp::create(builder_, builder_.getUnknownLoc(), function ? function : callee.code->function,
                                    arguments)
      .getResults();
}

mlir::Value Writer::Constant(mlir::Type type, llvm::ArrayRef<char> bytes) {
  const auto shaped = mlir::cast<mlir::ShapedType>(type);
  const auto value =
      shaped.getElementType().isInteger(1)
          ? mlir::DenseElementsAttr::get(shaped, llvm::map_to_vector(bytes, [](char byte) { return byte != 0; }))
          : mlir::DenseElementsAttr::getFromRawBuffer(shaped, bytes);
  return stablehlo::ConstantOp::create(builder_, builder_.getUnknownLoc(), type, mlir::ValueRange(),
                                       builder_.getNamedAttr("value", value));
}

mlir::Value Writer::Constant(const Tensor& tensor) {
  return Constant(TypeFor(tensor.shape(), *builder_.getContext()),
                  {tensor.buffer().data(), static_cast<size_t>(tensor.buffer().size())});
}

Program Writer::Finish(mlir::ValueRange results) {
  mlir::Block& body = code_->function.front();
  if (!body.empty() && mlir::isa<mlir::func::ReturnOp>(body.back())) body.back().erase();
  builder_.setInsertionPointToEnd(&body);
  mlir::func::ReturnOp::create(builder_, location_, results);
  code_->function.setType(builder_.getFunctionType(body.getArgumentTypes(), results.getTypes()));
  program_.results = ShapesFor(results.getTypes()).value_or(std::vector<Shape>());
  NoteTraits(code_->function, program_);
  return program_;
}

void NoteTraits(mlir::Operation* root, Program& program) {
  root->walk([&](mlir::Operation* op) {
    using namespace stablehlo;  // NOLINT(google-build-using-namespace)
    auto call = mlir::dyn_cast<CustomCallOp>(op);
    if (call && llvm::is_contained({lowering::kVariableTarget, lowering::kGradientTarget}, call.getCallTargetName()))
      return;
    const bool meets_host = mlir::isa<SendOp, RecvOp, InfeedOp, OutfeedOp>(op);
    program.has_effects |= meets_host || mlir::isa<RngOp>(op) || (call && call.getHasSideEffect());
    program.may_take_long |= meets_host || call || mlir::isa<WhileOp>(op);
  });
}

}  // namespace ferry::eager
