#include "mlir/dialects/stablehlo/syntax.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/Builders.h>

namespace ferry::stablehlo {
namespace {

using mlir::AsmParser;
using mlir::AsmPrinter;
using mlir::failure;
using mlir::Operation;
using mlir::ParseResult;
using mlir::success;
using mlir::Type;
constexpr auto kSquare = AsmParser::Delimiter::Square;

// Parses a function type into `types`, or hands any other type to `parse_short_form`.
ParseResult ParseSignatureOr(AsmParser& parser, llvm::ArrayRef<Type*> types,
                             llvm::function_ref<ParseResult(Type)> parse_short_form) {
  const llvm::SMLoc location = parser.getCurrentLocation();
  Type type;
  if (parser.parseType(type)) return failure();
  auto function = mlir::dyn_cast<mlir::FunctionType>(type);
  if (!function) return parse_short_form(type);
  if (function.getNumInputs() != types.size() - 1 || function.getNumResults() != 1) {
    return parser.emitError(location) << "expected the types of " << types.size() - 1 << " operands and one result";
  }
  for (auto [target, input] : llvm::zip(types, function.getInputs())) *target = input;
  *types.back() = function.getResult(0);
  return success();
}

void PrintSignature(AsmPrinter& printer, Operation* op) {
  printer.printFunctionalType(op->getOperandTypes(), op->getResultTypes());
}

Type PartTypeOf(Type type) {
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  auto complex = tensor ? mlir::dyn_cast<mlir::ComplexType>(tensor.getElementType()) : nullptr;
  return complex ? tensor.clone(complex.getElementType()) : nullptr;
}

ParseResult ParseListPair(AsmParser& parser, IntegerList& lhs, IntegerList& rhs) {
  return failure(parser.parseEqual() || ParseIntegerList(parser, lhs) || parser.parseKeyword("x") ||
                 ParseIntegerList(parser, rhs));
}

ParseResult ParsePrecisions(AsmParser& parser, mlir::ArrayAttr& result) {
  llvm::SmallVector<mlir::Attribute> precisions;
  auto parse_one = [&] { return failure(!precisions.emplace_back(PrecisionAttr::parse(parser, {}))); };
  if (parser.parseEqual() || parser.parseCommaSeparatedList(kSquare, parse_one)) return failure();
  result = parser.getBuilder().getArrayAttr(precisions);
  return success();
}

// The positions of the two lettered dimensions and of the spatial ones in one operand of a convolution.
struct Layout {
  int64_t lettered[2] = {-1, -1};
  IntegerList spatial;
};

ParseResult ParseLayout(AsmParser& parser, llvm::StringRef letters, Layout& layout) {
  const llvm::SMLoc location = parser.getCurrentLocation();
  llvm::SmallVector<std::pair<int64_t, int64_t>> numbered;
  int64_t position = 0;
  auto parse_label = [&]() -> ParseResult {
    for (int i = 0; i < 2; ++i) {
      if (layout.lettered[i] < 0 && succeeded(parser.parseOptionalKeyword(letters.substr(i, 1)))) {
        layout.lettered[i] = position++;
        return success();
      }
    }
    const mlir::OptionalParseResult number = parser.parseOptionalInteger(numbered.emplace_back(0, position++).first);
    if (number.has_value()) return *number;
    return parser.emitError(parser.getCurrentLocation())
           << "expected a spatial dimension's number, or `" << letters[0] << "` or `" << letters[1] << "` once each";
  };
  if (parser.parseCommaSeparatedList(kSquare, parse_label)) return failure();
  if (layout.lettered[0] < 0 || layout.lettered[1] < 0) {
    return parser.emitError(location) << "expected both `" << letters[0] << "` and `" << letters[1] << "`";
  }
  llvm::sort(numbered);
  for (auto [number, place] : numbered) {
    if (number != std::ssize(layout.spatial)) {
      return parser.emitError(location) << "expected spatial dimensions numbered from 0, once each";
    }
    layout.spatial.push_back(place);
  }
  return success();
}

std::optional<std::string> FormatLayout(llvm::StringRef letters, int64_t first, int64_t second,
                                        llvm::ArrayRef<int64_t> spatial) {
  llvm::SmallVector<std::string> labels(spatial.size() + 2);
  IntegerList positions = {first, second};
  llvm::append_range(positions, spatial);
  for (auto [i, position] : llvm::enumerate(positions)) {
    if (position < 0 || position >= std::ssize(labels) || !labels[position].empty()) return std::nullopt;
    labels[position] = i < 2 ? letters.substr(i, 1).str() : std::to_string(i - 2);
  }
  return "[" + llvm::join(labels, ", ") + "]";
}

ParseResult ParsePadding(AsmParser& parser, mlir::DenseIntElementsAttr& padding) {
  IntegerList values;
  auto parse_pair = [&] {
    return failure(parser.parseLSquare() || parser.parseInteger(values.emplace_back()) || parser.parseComma() ||
                   parser.parseInteger(values.emplace_back()) || parser.parseRSquare());
  };
  if (parser.parseCommaSeparatedList(kSquare, parse_pair)) return failure();
  auto type = mlir::RankedTensorType::get({std::ssize(values) / 2, 2}, parser.getBuilder().getI64Type());
  padding = mlir::DenseIntElementsAttr::get(type, values);
  return success();
}

}  // namespace

ParseResult ParseIntegerList(AsmParser& parser, IntegerList& list) {
  return parser.parseCommaSeparatedList(kSquare, [&] { return parser.parseInteger(list.emplace_back()); });
}

ParseResult ParseFields(AsmParser& parser, llvm::ArrayRef<llvm::StringRef> names,
                        llvm::function_ref<ParseResult(size_t)> parse_value) {
  llvm::SmallVector<bool> seen(names.size());
  do {
    const llvm::SMLoc location = parser.getCurrentLocation();
    llvm::StringRef name;
    if (failed(parser.parseOptionalKeyword(&name))) break;
    const size_t index = llvm::find(names, name) - names.begin();
    if (index == names.size()) {
      return parser.emitError(location) << "expected one of " << llvm::join(names, ", ") << ", not `" << name << "`";
    }
    if (std::exchange(seen[index], true)) return parser.emitError(location) << "`" << name << "` is given twice";
    if (parser.parseEqual() || parse_value(index)) return failure();
  } while (succeeded(parser.parseOptionalComma()));
  return success();
}

ParseResult ParseSharedType(AsmParser& parser, llvm::ArrayRef<Type*> types) {
  return ParseSignatureOr(parser, types, [&](Type shared) {
    for (Type* type : types) *type = shared;
    return success();
  });
}

void PrintSharedType(AsmPrinter& printer, Operation* op) {
  const Type result = op->getResult(0).getType();
  if (llvm::count(op->getOperandTypes(), result) != op->getNumOperands()) return PrintSignature(printer, op);
  printer << result;
}

ParseResult parseSharedTypeOfAll(AsmParser& parser, const Operands& operands, Types& types, Type& result) {
  types.resize(operands.size());
  auto targets = llvm::to_vector(llvm::make_pointer_range(types));
  targets.push_back(&result);
  return ParseSharedType(parser, targets);
}

ParseResult parseComplexTypes(AsmParser& parser, Type& lhs, Type& rhs, Type& result) {
  const llvm::SMLoc location = parser.getCurrentLocation();
  return ParseSignatureOr(parser, {&lhs, &rhs, &result}, [&](Type type) -> ParseResult {
    result = type;
    lhs = rhs = PartTypeOf(type);
    if (!lhs) return parser.emitError(location) << "expected a tensor of complex numbers, not " << type;
    return success();
  });
}

void printComplexTypes(AsmPrinter& printer, Operation* op, Type lhs, Type rhs, Type result) {
  if (lhs != rhs || lhs != PartTypeOf(result)) return PrintSignature(printer, op);
  printer << result;
}

ParseResult parseSelectTypes(AsmParser& parser, Type& pred, Type& on_true, Type& on_false, Type& result) {
  return ParseSignatureOr(parser, {&pred, &on_true, &on_false, &result}, [&](Type first) -> ParseResult {
    if (parser.parseComma() || parser.parseType(result)) return failure();
    pred = first;
    on_true = on_false = result;
    return success();
  });
}

void printSelectTypes(AsmPrinter& printer, Operation* op, Type pred, Type on_true, Type on_false, Type result) {
  if (on_true != result || on_false != result) return PrintSignature(printer, op);
  printer << pred << ", " << result;
}

ParseResult parsePairwiseTypes(AsmParser& parser, Types& operands, Types& results) {
  if (parser.parseTypeList(operands)) return failure();
  results = operands;
  return success();
}

void printPairwiseTypes(AsmPrinter& printer, Operation*, mlir::TypeRange operands, mlir::TypeRange) {
  llvm::interleaveComma(operands, printer);
}

ParseResult parseTupleTypes(AsmParser& parser, Types& members, Type& tuple) {
  mlir::TupleType type;
  if (parser.parseType(type)) return failure();
  tuple = type;
  llvm::append_range(members, type.getTypes());
  return success();
}

void printTupleTypes(AsmPrinter& printer, Operation*, mlir::TypeRange, Type tuple) { printer << tuple; }

ParseResult parseLeadingOperands(mlir::OpAsmParser& parser, Operands& operands) {
  while (true) {
    mlir::OpAsmParser::UnresolvedOperand operand;
    const mlir::OptionalParseResult found = parser.parseOptionalOperand(operand);
    if (!found.has_value()) break;
    if (*found || parser.parseComma()) return failure();
    operands.push_back(operand);
  }
  // StableHLO's printer writes the comma even after no operand.
  if (operands.empty()) (void)parser.parseOptionalComma();
  return success();
}

void printLeadingOperands(mlir::OpAsmPrinter& printer, Operation*, mlir::ValueRange operands) {
  if (!operands.empty()) printer << operands << ',';
}

ParseResult parseFloatFormat(AsmParser& parser, mlir::IntegerAttr& exponent, mlir::IntegerAttr& mantissa) {
  const llvm::SMLoc location = parser.getCurrentLocation();
  llvm::StringRef text;
  if (parser.parseKeyword(&text)) return failure();
  int32_t exponent_bits = 0;
  int32_t mantissa_bits = 0;
  if (!text.consume_front("e") || text.consumeInteger(10, exponent_bits) || !text.consume_front("m") ||
      text.getAsInteger(10, mantissa_bits)) {
    return parser.emitError(location) << "expected the bits of exponent and mantissa, such as e5m10";
  }
  exponent = parser.getBuilder().getI32IntegerAttr(exponent_bits);
  mantissa = parser.getBuilder().getI32IntegerAttr(mantissa_bits);
  return success();
}

void printFloatFormat(AsmPrinter& printer, Operation*, mlir::IntegerAttr exponent, mlir::IntegerAttr mantissa) {
  printer << 'e' << exponent.getInt() << 'm' << mantissa.getInt();
}

ParseResult parseSliceRanges(AsmParser& parser, mlir::DenseI64ArrayAttr& starts, mlir::DenseI64ArrayAttr& limits,
                             mlir::DenseI64ArrayAttr& strides) {
  IntegerList start, limit, stride;
  auto parse_range = [&] {
    stride.push_back(1);
    return failure(parser.parseInteger(start.emplace_back()) || parser.parseColon() ||
                   parser.parseInteger(limit.emplace_back()) ||
                   (succeeded(parser.parseOptionalColon()) && parser.parseInteger(stride.back())));
  };
  if (parser.parseCommaSeparatedList(kSquare, parse_range)) return failure();
  starts = parser.getBuilder().getDenseI64ArrayAttr(start);
  limits = parser.getBuilder().getDenseI64ArrayAttr(limit);
  strides = parser.getBuilder().getDenseI64ArrayAttr(stride);
  return success();
}

void printSliceRanges(AsmPrinter& printer, Operation*, llvm::ArrayRef<int64_t> starts, llvm::ArrayRef<int64_t> limits,
                      llvm::ArrayRef<int64_t> strides) {
  printer << '[';
  llvm::interleaveComma(llvm::zip(starts, limits, strides), printer, [&](auto range) {
    auto [start, limit, stride] = range;
    printer << start << ':' << limit;
    if (stride != 1) printer << ':' << stride;
  });
  printer << ']';
}

ParseResult parseCallTarget(AsmParser& parser, mlir::StringAttr& target) { return parser.parseSymbolName(target); }

void printCallTarget(AsmPrinter& printer, Operation*, mlir::StringAttr target) { printer.printSymbolName(target); }

ParseResult parseDotDimensions(AsmParser& parser, DotDimensionNumbersAttr& dims) {
  IntegerList lhs_batching, rhs_batching, lhs_contracting, rhs_contracting;
  if (succeeded(parser.parseOptionalKeyword("batching_dims")) &&
      (ParseListPair(parser, lhs_batching, rhs_batching) || parser.parseComma())) {
    return failure();
  }
  if (parser.parseKeyword("contracting_dims") || ParseListPair(parser, lhs_contracting, rhs_contracting)) {
    return failure();
  }
  dims =
      DotDimensionNumbersAttr::get(parser.getContext(), lhs_batching, rhs_batching, lhs_contracting, rhs_contracting);
  return success();
}

void printDotDimensions(AsmPrinter& printer, Operation*, DotDimensionNumbersAttr dims) {
  if (!dims.getLhsBatchingDimensions().empty()) {
    printer << "batching_dims = [" << dims.getLhsBatchingDimensions() << "] x [" << dims.getRhsBatchingDimensions()
            << "], ";
  }
  printer << "contracting_dims = [" << dims.getLhsContractingDimensions() << "] x ["
          << dims.getRhsContractingDimensions() << ']';
}

ParseResult parseDotOptions(AsmParser& parser, mlir::ArrayAttr& precisions) {
  if (failed(parser.parseOptionalComma())) return success();
  return failure(parser.parseKeyword("precision") || ParsePrecisions(parser, precisions));
}

ParseResult parseDotOptions(AsmParser& parser, mlir::ArrayAttr& precisions, DotAlgorithmAttr& algorithm) {
  if (failed(parser.parseOptionalComma())) return success();
  if (succeeded(parser.parseOptionalKeyword("precision"))) {
    if (ParsePrecisions(parser, precisions)) return failure();
    if (failed(parser.parseOptionalComma())) return success();
  }
  return failure(parser.parseKeyword("algorithm") || parser.parseEqual() ||
                 parser.parseCustomAttributeWithFallback(algorithm));
}

void printDotOptions(AsmPrinter& printer, Operation*, mlir::ArrayAttr precisions, DotAlgorithmAttr algorithm) {
  if (precisions) {
    printer << ", precision = [";
    llvm::interleaveComma(precisions.getAsRange<PrecisionAttr>(), printer,
                          [&](PrecisionAttr precision) { printer << stringifyPrecision(precision.getValue()); });
    printer << ']';
  }
  if (algorithm) algorithm.print(printer << ", algorithm = ");
}

ParseResult parseConvolutionLayouts(AsmParser& parser, ConvDimensionNumbersAttr& dims) {
  Layout input, kernel, output;
  if (ParseLayout(parser, "bf", input) || parser.parseKeyword("x") || ParseLayout(parser, "io", kernel) ||
      parser.parseArrow() || ParseLayout(parser, "bf", output)) {
    return failure();
  }
  dims = ConvDimensionNumbersAttr::get(parser.getContext(), input.lettered[0], input.lettered[1], input.spatial,
                                       kernel.lettered[0], kernel.lettered[1], kernel.spatial, output.lettered[0],
                                       output.lettered[1], output.spatial);
  return success();
}

std::optional<std::string> FormatConvolutionLayouts(ConvDimensionNumbersAttr dims) {
  const auto input = FormatLayout("bf", dims.getInputBatchDimension(), dims.getInputFeatureDimension(),
                                  dims.getInputSpatialDimensions());
  const auto kernel = FormatLayout("io", dims.getKernelInputFeatureDimension(), dims.getKernelOutputFeatureDimension(),
                                   dims.getKernelSpatialDimensions());
  const auto output = FormatLayout("bf", dims.getOutputBatchDimension(), dims.getOutputFeatureDimension(),
                                   dims.getOutputSpatialDimensions());
  if (!input || !kernel || !output) return std::nullopt;
  return *input + "x" + *kernel + "->" + *output;
}

void printConvolutionLayouts(AsmPrinter& printer, Operation*, ConvDimensionNumbersAttr dims) {
  printer << FormatConvolutionLayouts(dims).value_or("<invalid>");
}

ParseResult parseWindow(AsmParser& parser, mlir::DenseI64ArrayAttr& strides, mlir::DenseIntElementsAttr& padding,
                        mlir::DenseI64ArrayAttr& lhs_dilation, mlir::DenseI64ArrayAttr& rhs_dilation,
                        mlir::DenseBoolArrayAttr& reversal) {
  mlir::DenseI64ArrayAttr* const lists[] = {&strides, &lhs_dilation, &rhs_dilation};
  auto parse_value = [&](size_t field) -> ParseResult {
    if (field == 3) return ParsePadding(parser, padding);
    IntegerList values;  // `true` and `false` parse as integers too
    if (ParseIntegerList(parser, values)) return failure();
    if (field == 4) {
      reversal = parser.getBuilder().getDenseBoolArrayAttr(llvm::SmallVector<bool>(values.begin(), values.end()));
    } else {
      *lists[field] = parser.getBuilder().getDenseI64ArrayAttr(values);
    }
    return success();
  };
  return failure(parser.parseLBrace() ||
                 ParseFields(parser, {"stride", "lhs_dilate", "rhs_dilate", "pad", "reverse"}, parse_value) ||
                 parser.parseRBrace());
}

void printWindow(AsmPrinter& printer, Operation*, mlir::DenseI64ArrayAttr strides, mlir::DenseIntElementsAttr padding,
                 mlir::DenseI64ArrayAttr lhs_dilation, mlir::DenseI64ArrayAttr rhs_dilation,
                 mlir::DenseBoolArrayAttr reversal) {
  llvm::ListSeparator comma;
  auto print_list = [&](llvm::StringRef name, auto list) {
    if (list) list.print(printer << llvm::StringRef(comma) << name << " = ");
  };
  printer << '{';
  print_list("stride", strides);
  if (padding) {
    const auto values = padding.getValues<int64_t>();
    printer << llvm::StringRef(comma) << "pad = [";
    for (size_t i = 0; i + 1 < values.size(); i += 2) {
      printer << (i ? ", [" : "[") << values[i] << ", " << values[i + 1] << ']';
    }
    printer << ']';
  }
  print_list("lhs_dilate", lhs_dilation);
  print_list("rhs_dilate", rhs_dilation);
  print_list("reverse", reversal);
  printer << '}';
}

}  // namespace ferry::stablehlo
