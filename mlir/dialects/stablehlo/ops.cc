// The dialect's set-up, and the syntax of the three ops that ODS cannot declare.

#include "mlir/dialects/stablehlo/ops.h"

#include <mlir/Dialect/Quant/IR/Quant.h>
#include <mlir/IR/TypeUtilities.h>

#include "mlir/dialects/stablehlo/dialect.cc.inc"
#include "mlir/dialects/stablehlo/syntax.h"

namespace ferry::stablehlo {
namespace {

using mlir::failure;
using mlir::OpAsmParser;
using mlir::OpAsmPrinter;
using mlir::OperationState;
using mlir::ParseResult;
using mlir::success;

// The ops that `stablehlo.reduce(...) applies OP` may name.
bool IsCommutative(llvm::StringRef name) {
  return llvm::is_contained<llvm::StringRef>(
      {AddOp::getOperationName(), AndOp::getOperationName(), MaxOp::getOperationName(), MinOp::getOperationName(),
       MulOp::getOperationName(), OrOp::getOperationName(), XorOp::getOperationName()},
      name);
}

mlir::Type ScalarTypeOf(mlir::Type type) { return mlir::RankedTensorType::get({}, mlir::getElementTypeOrSelf(type)); }

// The op that the body does nothing but apply to its arguments, or null.
mlir::Operation* AppliedOp(ReduceOp op) {
  mlir::Block& body = op.getBody().front();
  if (op.getNumOperands() != 2 || body.getOperations().size() != 2) return nullptr;
  mlir::Operation* inner = &body.front();
  const bool is_plain = IsCommutative(inner->getName().getStringRef()) && inner->getAttrs().empty() &&
                        llvm::equal(inner->getOperands(), body.getArguments()) &&
                        llvm::equal(inner->getResults(), body.back().getOperands()) &&
                        inner->getResult(0).getType() == ScalarTypeOf(op.getOperand(0).getType()) &&
                        llvm::count(body.getArgumentTypes(), inner->getResult(0).getType()) == 2;
  return is_plain ? inner : nullptr;
}

void BuildBodyApplying(llvm::StringRef name, mlir::Type scalar, mlir::Location location, mlir::Region& region) {
  mlir::OpBuilder builder(location.getContext());
  mlir::Block* body = builder.createBlock(&region, {}, {scalar, scalar}, {location, location});
  mlir::Operation* inner = builder.create(location, builder.getStringAttr(name), body->getArguments(), scalar);
  ReturnOp::create(builder, location, {}, inner->getResults());
}

// `reducer(%old0: T, %new0: T) (%old1: U, %new1: U) {...}`; the block takes all old values first.
ParseResult ParseReducer(OpAsmParser& parser, mlir::Region& region) {
  llvm::SmallVector<OpAsmParser::Argument> olds, news;
  if (parser.parseKeyword("reducer")) return failure();
  while (succeeded(parser.parseOptionalLParen())) {
    if (parser.parseArgument(olds.emplace_back(), /*allowType=*/true) || parser.parseComma() ||
        parser.parseArgument(news.emplace_back(), /*allowType=*/true) || parser.parseRParen()) {
      return failure();
    }
  }
  olds.append(news);
  return parser.parseRegion(region, olds);
}

}  // namespace

void BuildOp(OperationState& state, mlir::TypeRange types, mlir::ValueRange operands,
             llvm::ArrayRef<mlir::NamedAttribute> attributes, unsigned regions) {
  state.addTypes(types);
  state.addOperands(operands);
  state.addAttributes(attributes);
  for (unsigned i = 0; i < regions; ++i) state.addRegion();
}

void StablehloDialect::initialize() {
  registerStablehloDialectOperations(this);
  registerAttributesAndTypes();
}

// A quantized constant's value has the storage type, so it needs the long form `() <{value = ...}> : () -> T`.
ParseResult ConstantOp::parse(OpAsmParser& parser, OperationState& state) {
  if (succeeded(parser.parseOptionalLParen())) {
    if (parser.parseRParen()) return failure();
    if (succeeded(parser.parseOptionalLess()) &&
        (parser.parseOptionalAttrDict(state.attributes) || parser.parseGreater())) {
      return failure();
    }
    return failure(parser.parseOptionalAttrDict(state.attributes) || parser.parseColon() || parser.parseLParen() ||
                   parser.parseRParen() || parser.parseArrowTypeList(state.types));
  }
  mlir::ElementsAttr& value = state.getOrAddProperties<Properties>().value;
  if (parser.parseOptionalAttrDict(state.attributes) || parser.parseAttribute(value)) return failure();
  state.addTypes(value.getType());
  return success();
}

void ConstantOp::print(OpAsmPrinter& printer) {
  if (getValue().getType() != getType()) return printer.printGenericOp(*this, /*printOpName=*/false);
  printer.printOptionalAttrDict((*this)->getAttrs(), {getValueAttrName()});
  printer << ' ' << getValue();
}

ParseResult ReduceOp::parse(OpAsmParser& parser, OperationState& state) {
  const llvm::SMLoc location = parser.getCurrentLocation();
  llvm::SmallVector<OpAsmParser::UnresolvedOperand> operands, inits;
  auto parse_pair = [&] {
    return failure(parser.parseLParen() || parser.parseOperand(operands.emplace_back()) ||
                   parser.parseKeyword("init") || parser.parseColon() || parser.parseOperand(inits.emplace_back()) ||
                   parser.parseRParen());
  };
  if (parser.parseCommaSeparatedList(parse_pair)) return failure();
  operands.append(inits);

  llvm::StringRef applied;
  if (succeeded(parser.parseOptionalKeyword("applies"))) {
    if (parser.parseKeyword(&applied)) return failure();
    if (!IsCommutative(applied)) {
      return parser.emitError(location) << "`applies` takes a commutative binary StableHLO op, not " << applied;
    }
  }
  IntegerList dimensions;
  mlir::FunctionType type;
  if (parser.parseKeyword("across") || parser.parseKeyword("dimensions") || parser.parseEqual() ||
      ParseIntegerList(parser, dimensions) || parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(type) || parser.resolveOperands(operands, type.getInputs(), location, state.operands)) {
    return failure();
  }
  state.getOrAddProperties<Properties>().dimensions = parser.getBuilder().getDenseI64ArrayAttr(dimensions);
  state.addTypes(type.getResults());
  if (applied.empty()) return ParseReducer(parser, *state.addRegion());
  BuildBodyApplying(applied, ScalarTypeOf(type.getInput(0)), state.location, *state.addRegion());
  return success();
}

void ReduceOp::print(OpAsmPrinter& printer) {
  llvm::interleaveComma(llvm::zip(getInputs(), getInitValues()), printer, [&](auto pair) {
    printer << '(' << std::get<0>(pair) << " init: " << std::get<1>(pair) << ')';
  });
  mlir::Operation* applied = AppliedOp(*this);
  if (applied) printer << " applies " << applied->getName().getStringRef();
  printer << " across dimensions = [" << getDimensions() << ']';
  printer.printOptionalAttrDict((*this)->getAttrs(), {getDimensionsAttrName()});
  printer << " : ";
  printer.printFunctionalType(*this);
  if (applied) return;
  printer.printNewline();
  printer << " reducer";
  for (size_t i = 0, count = getInputs().size(); i < count; ++i) {
    printer << '(';
    printer.printRegionArgument(getBody().getArgument(i));
    printer << ", ";
    printer.printRegionArgument(getBody().getArgument(count + i));
    printer << ") ";
  }
  printer.printRegion(getBody(), /*printEntryBlockArgs=*/false);
}

ParseResult WhileOp::parse(OpAsmParser& parser, OperationState& state) {
  const llvm::SMLoc location = parser.getCurrentLocation();
  llvm::SmallVector<OpAsmParser::Argument> arguments;
  llvm::SmallVector<OpAsmParser::UnresolvedOperand> operands;
  if (parser.parseAssignmentList(arguments, operands) ||
      (!operands.empty() && parser.parseColonTypeList(state.types)) ||
      parser.resolveOperands(operands, state.types, location, state.operands)) {
    return failure();
  }
  for (auto [argument, type] : llvm::zip(arguments, state.types)) argument.type = type;
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) || parser.parseKeyword("cond") ||
                 parser.parseRegion(*state.addRegion(), arguments) || parser.parseKeyword("do") ||
                 parser.parseRegion(*state.addRegion(), arguments));
}

// The custom form has one list of types, though those of results and arguments may differ in their dynamic sizes.
mlir::OperationName::PrintAssemblyFn WhileOp::getPrintAssemblyFn() {
  return [](mlir::Operation* op, OpAsmPrinter& printer, llvm::StringRef default_dialect) {
    auto loop = mlir::cast<WhileOp>(op);
    const auto types = op->getOperandTypes();
    if (!llvm::equal(types, op->getResultTypes()) || !llvm::equal(types, loop.getCond().getArgumentTypes()) ||
        !llvm::equal(types, loop.getBody().getArgumentTypes())) {
      return printer.printGenericOp(op);
    }
    printOpName(op, printer, default_dialect);
    loop.print(printer);
  };
}

void WhileOp::print(OpAsmPrinter& printer) {
  // One list names the arguments of both regions: sibling regions number theirs alike.
  printer << '(';
  llvm::interleaveComma(llvm::zip(getBody().getArguments(), getOperands()), printer,
                        [&](auto pair) { printer << std::get<0>(pair) << " = " << std::get<1>(pair); });
  printer << ')';
  if (getNumOperands() > 0) printer << " : " << getOperandTypes();
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs());
  printer.printNewline();
  printer << "cond ";
  printer.printRegion(getCond(), /*printEntryBlockArgs=*/false);
  printer << " do ";
  printer.printRegion(getBody(), /*printEntryBlockArgs=*/false);
}

}  // namespace ferry::stablehlo
