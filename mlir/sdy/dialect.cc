#include <mlir/IR/DialectImplementation.h>
#include <mlir/IR/OpImplementation.h>

#include "mlir/sdy/sdy.h"

MLIR_DEFINE_EXPLICIT_TYPE_ID(ferry::sdy::SdyDialect)

namespace ferry::sdy {
namespace {

using mlir::failure;
using mlir::OpAsmParser;
using mlir::OperationState;
using mlir::ParseResult;
using mlir::success;

bool SkipToken(OpAsmParser& parser) {
  std::string text;
  llvm::StringRef word;
  llvm::APInt number;
  mlir::StringAttr symbol;
  return succeeded(parser.parseOptionalComma()) || succeeded(parser.parseOptionalEqual()) ||
         succeeded(parser.parseOptionalColon()) || succeeded(parser.parseOptionalQuestion()) ||
         succeeded(parser.parseOptionalString(&text)) || succeeded(parser.parseOptionalKeyword(&word)) ||
         succeeded(parser.parseOptionalSymbolName(symbol)) || parser.parseOptionalInteger(number).has_value();
}

// Skips a mesh or a sharding: one pair of brackets and all within.
ParseResult SkipBrackets(OpAsmParser& parser) {
  int depth = 0;
  do {
    if (succeeded(parser.parseOptionalLess()) || succeeded(parser.parseOptionalLSquare()) ||
        succeeded(parser.parseOptionalLBrace()) || succeeded(parser.parseOptionalLParen())) {
      ++depth;
    } else if (depth > 0 && (succeeded(parser.parseOptionalGreater()) || succeeded(parser.parseOptionalRSquare()) ||
                             succeeded(parser.parseOptionalRBrace()) || succeeded(parser.parseOptionalRParen()))) {
      --depth;
    } else if (depth == 0 || !SkipToken(parser)) {
      return parser.emitError(parser.getCurrentLocation(), "expected a sharding");
    }
  } while (depth > 0);
  return success();
}

// Skips each `name=value`.
ParseResult SkipSettings(OpAsmParser& parser) {
  while (succeeded(parser.parseOptionalKeyword("in_shardings")) ||
         succeeded(parser.parseOptionalKeyword("out_shardings")) ||
         succeeded(parser.parseOptionalKeyword("manual_axes"))) {
    if (parser.parseEqual() || SkipBrackets(parser)) return failure();
  }
  return success();
}

// `@name = <...>`
ParseResult ParseMesh(OpAsmParser& parser, OperationState& state) {
  mlir::StringAttr name;
  return failure(parser.parseSymbolName(name) || parser.parseEqual() || SkipBrackets(parser) ||
                 parser.parseOptionalAttrDict(state.attributes));
}

// `%x <sharding> : T` or `%x name=value : T`
template <bool kHasResult>
ParseResult ParseAnnotation(OpAsmParser& parser, OperationState& state) {
  OpAsmParser::UnresolvedOperand operand;
  llvm::StringRef name;
  mlir::Type type;
  if (parser.parseOperand(operand)) return failure();
  if (succeeded(parser.parseOptionalKeyword(&name)) ? parser.parseEqual() || !SkipToken(parser)
                                                    : failed(SkipBrackets(parser))) {
    return failure();
  }
  if (parser.parseOptionalAttrDict(state.attributes) || parser.parseColonType(type)) return failure();
  if (kHasResult) state.addTypes(type);
  return parser.resolveOperand(operand, type, state.operands);
}

// `<"name">(%x) settings (%argument: T) {...} : (T) -> T`, where only some have the name.
ParseResult ParseComputation(OpAsmParser& parser, OperationState& state) {
  const llvm::SMLoc location = parser.getCurrentLocation();
  llvm::SmallVector<OpAsmParser::UnresolvedOperand> operands;
  llvm::SmallVector<OpAsmParser::Argument> arguments;
  mlir::FunctionType type;
  if ((succeeded(parser.parseOptionalLess()) && (!SkipToken(parser) || parser.parseGreater())) ||
      parser.parseOperandList(operands, OpAsmParser::Delimiter::Paren) || SkipSettings(parser) ||
      parser.parseArgumentList(arguments, OpAsmParser::Delimiter::Paren, /*allowType=*/true) ||
      parser.parseRegion(*state.addRegion(), arguments, /*enableNameShadowing=*/true) ||
      parser.parseOptionalAttrDict(state.attributes) || parser.parseColonType(type)) {
    return failure();
  }
  state.addTypes(type.getResults());
  return parser.resolveOperands(operands, type.getInputs(), location, state.operands);
}

ParseResult ParseReturn(OpAsmParser& parser, OperationState& state) {
  const llvm::SMLoc location = parser.getCurrentLocation();
  llvm::SmallVector<OpAsmParser::UnresolvedOperand> operands;
  llvm::SmallVector<mlir::Type> types;
  return failure(parser.parseOptionalAttrDict(state.attributes) || parser.parseOperandList(operands) ||
                 (!operands.empty() && parser.parseColonTypeList(types)) ||
                 parser.resolveOperands(operands, types, location, state.operands));
}

constexpr struct {
  llvm::StringLiteral name;
  ParseResult (*parse)(OpAsmParser&, OperationState&);
} kSyntax[] = {
    {"sdy.manual_computation", ParseComputation},
    {"sdy.mesh", ParseMesh},
    {"sdy.named_computation", ParseComputation},
    {"sdy.propagation_barrier", ParseAnnotation<true>},
    {"sdy.reshard", ParseAnnotation<true>},
    {"sdy.return", ParseReturn},
    {"sdy.sharding_constraint", ParseAnnotation<true>},
    {"sdy.sharding_group", ParseAnnotation<false>},
};

}  // namespace

SdyDialect::SdyDialect(mlir::MLIRContext* context)
    : Dialect(getDialectNamespace(), context, mlir::TypeID::get<SdyDialect>()) {
  allowUnknownOperations();
}

// MLIR has found the attribute's end already.
mlir::Attribute SdyDialect::parseAttribute(mlir::DialectAsmParser&, mlir::Type) const {
  return mlir::UnitAttr::get(getContext());
}

std::optional<mlir::Dialect::ParseOpHook> SdyDialect::getParseOperationHook(llvm::StringRef name) const {
  for (const auto& syntax : kSyntax) {
    if (syntax.name == name) return ParseOpHook(syntax.parse);
  }
  return std::nullopt;
}

}  // namespace ferry::sdy
