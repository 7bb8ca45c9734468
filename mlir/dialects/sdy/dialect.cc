#include <mlir/IR/DialectImplementation.h>
#include <mlir/IR/OpImplementation.h>

#include "mlir/dialects/sdy/sdy.h"
#include "mlir/dialects/stablehlo/attributes.h"

MLIR_DEFINE_EXPLICIT_TYPE_ID(ferry::sdy::SdyDialect)

namespace ferry::sdy {
namespace {

using mlir::failure;
using mlir::OpAsmParser;
using mlir::OperationState;
using mlir::ParseResult;
using mlir::success;

using Delimiter = mlir::AsmParser::Delimiter;
using Reader = ParseResult (*)(mlir::AsmParser&, mlir::Attribute&);

template <Delimiter kDelimiter, Reader kElement>
ParseResult ReadList(mlir::AsmParser& parser, mlir::Attribute& list) {
  llvm::SmallVector<mlir::Attribute> elements;
  if (parser.parseCommaSeparatedList(kDelimiter, [&] { return kElement(parser, elements.emplace_back()); }))
    return failure();
  list = parser.getBuilder().getArrayAttr(elements);
  return success();
}

// `"x"` or `"x":(2)4`
ParseResult ReadAxis(mlir::AsmParser& parser, mlir::Attribute& axis) {
  std::string name;
  stablehlo::SubAxisInfoAttr part;
  if (parser.parseString(&name)) return failure();
  if (int64_t before = 0, size = 0; succeeded(parser.parseOptionalColon())) {
    if (parser.parseLParen() || parser.parseInteger(before) || parser.parseRParen() || parser.parseInteger(size))
      return failure();
    part = stablehlo::SubAxisInfoAttr::get(parser.getContext(), before, size);
  }
  axis = stablehlo::AxisRefAttr::get(parser.getContext(), name, part);
  return success();
}

constexpr Reader kReadAxes = ReadList<Delimiter::Braces, ReadAxis>;

// `<["x"=2, "y"=4], device_ids=[...]>`
ParseResult ReadMesh(mlir::AsmParser& parser, mlir::Attribute& mesh) {
  llvm::SmallVector<stablehlo::MeshAxisAttr> axes;
  llvm::SmallVector<int64_t> ids;
  const auto read_axis = [&] {
    std::string name;
    int64_t size = 0;
    if (parser.parseString(&name) || parser.parseEqual() || parser.parseInteger(size)) return failure();
    axes.push_back(stablehlo::MeshAxisAttr::get(parser.getContext(), name, size));
    return success();
  };
  if (parser.parseLess() || parser.parseCommaSeparatedList(Delimiter::Square, read_axis)) return failure();
  if (succeeded(parser.parseOptionalComma()) &&
      (parser.parseKeyword("device_ids") || parser.parseEqual() ||
       parser.parseCommaSeparatedList(Delimiter::Square, [&] { return parser.parseInteger(ids.emplace_back()); }))) {
    return failure();
  }
  mesh = stablehlo::MeshAttr::get(parser.getContext(), axes,
                                  ids.empty() ? nullptr : parser.getBuilder().getI64TensorAttr(ids));
  return parser.parseGreater();
}

// `{"x", "y", ?}p0`
ParseResult ReadDimension(mlir::AsmParser& parser, mlir::Attribute& dimension) {
  llvm::SmallVector<mlir::Attribute> axes;
  bool is_closed = true;
  const auto read = [&] {
    if (failed(parser.parseOptionalQuestion())) return ReadAxis(parser, axes.emplace_back());
    is_closed = false;
    return ParseResult(success());
  };
  if (parser.parseCommaSeparatedList(Delimiter::Braces, read)) return failure();
  llvm::StringRef priority;
  std::ignore = parser.parseOptionalKeyword(&priority);
  mlir::Builder& builder = parser.getBuilder();
  dimension = builder.getArrayAttr({builder.getArrayAttr(axes), builder.getBoolAttr(is_closed)});
  return success();
}

// `<@mesh, [{"x"}, {}], replicated={"y"}, unreduced={"z"}>`
ParseResult ReadSharding(mlir::AsmParser& parser, mlir::Attribute& sharding) {
  mlir::Builder& builder = parser.getBuilder();
  mlir::Attribute mesh, dims, unreduced = builder.getArrayAttr({}), ignored;
  if (parser.parseLess()) return failure();
  if (mlir::StringAttr name; succeeded(parser.parseOptionalSymbolName(name))) {
    mesh = mlir::FlatSymbolRefAttr::get(name);
  } else if (parser.parseKeyword("mesh") || ReadMesh(parser, mesh)) {
    return failure();
  }
  if (parser.parseComma() || ReadList<Delimiter::Square, ReadDimension>(parser, dims)) return failure();
  bool is_known = true;
  while (succeeded(parser.parseOptionalComma())) {
    llvm::StringRef key, reduction;
    if (parser.parseKeyword(&key) || parser.parseEqual()) return failure();
    if (succeeded(parser.parseOptionalKeyword(&reduction))) is_known = reduction == "sum";
    if (kReadAxes(parser, key == "unreduced" ? unreduced : ignored)) return failure();
  }
  sharding = is_known ? mlir::Attribute(builder.getArrayAttr({mesh, dims, unreduced})) : builder.getUnitAttr();
  return parser.parseGreater();
}

constexpr Reader kReadShardings = ReadList<Delimiter::Square, ReadSharding>;

ParseResult ReadInto(OpAsmParser& parser, OperationState& state, llvm::StringRef name, Reader read) {
  mlir::Attribute value;
  if (read(parser, value)) return failure();
  state.addAttribute(name, value);
  return success();
}

// Each `name=value` of a computation.
ParseResult ParseSettings(OpAsmParser& parser, OperationState& state) {
  for (const llvm::StringRef name : {"in_shardings", "out_shardings", "manual_axes"}) {
    if (failed(parser.parseOptionalKeyword(name))) continue;
    if (parser.parseEqual() || ReadInto(parser, state, name, name == "manual_axes" ? kReadAxes : kReadShardings))
      return failure();
  }
  return success();
}

// `@name = <...>`
ParseResult ParseMesh(OpAsmParser& parser, OperationState& state) {
  mlir::StringAttr name;
  return failure(parser.parseSymbolName(name, "sym_name", state.attributes) || parser.parseEqual() ||
                 ReadInto(parser, state, "mesh", ReadMesh) || parser.parseOptionalAttrDict(state.attributes));
}

// `%x <sharding> : T` or `%x name=value : T`
template <bool kHasResult>
ParseResult ParseAnnotation(OpAsmParser& parser, OperationState& state) {
  OpAsmParser::UnresolvedOperand operand;
  llvm::StringRef word;
  mlir::Type type;
  if (parser.parseOperand(operand)) return failure();
  if (failed(parser.parseOptionalKeyword(&word))) {
    if (ReadInto(parser, state, "sharding", ReadSharding)) return failure();
  } else if (llvm::APInt number;
             parser.parseEqual() || (failed(parser.parseOptionalKeyword(&word)) && parser.parseInteger(number))) {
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
  std::string name;
  if ((succeeded(parser.parseOptionalLess()) && (parser.parseString(&name) || parser.parseGreater())) ||
      parser.parseOperandList(operands, OpAsmParser::Delimiter::Paren) || ParseSettings(parser, state) ||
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
  context->loadDialect<stablehlo::StablehloDialect>();
}

// MLIR has found the attribute's end already, so one that is not known need not be read.
mlir::Attribute SdyDialect::parseAttribute(mlir::DialectAsmParser& parser, mlir::Type) const {
  mlir::Attribute value = mlir::UnitAttr::get(getContext());
  const auto is = [&](llvm::StringRef keyword) { return succeeded(parser.parseOptionalKeyword(keyword)); };
  if (is("mesh") && ReadMesh(parser, value)) return nullptr;
  if (is("sharding") && ReadSharding(parser, value)) return nullptr;
  if (is("sharding_per_value") && (parser.parseLess() || kReadShardings(parser, value) || parser.parseGreater()))
    return nullptr;
  return is("manual_axes") && kReadAxes(parser, value) ? nullptr : value;
}

std::optional<mlir::Dialect::ParseOpHook> SdyDialect::getParseOperationHook(llvm::StringRef name) const {
  for (const auto& syntax : kSyntax) {
    if (syntax.name == name) return ParseOpHook(syntax.parse);
  }
  return std::nullopt;
}

}  // namespace ferry::sdy
