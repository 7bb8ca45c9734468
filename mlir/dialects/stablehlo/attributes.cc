#include "mlir/dialects/stablehlo/attributes.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>

#include "mlir/dialects/stablehlo/enums.cc.inc"
#include "mlir/dialects/stablehlo/syntax.h"
#include "mlir/dialects/stablehlo/type_kinds.h"
#define GET_ATTRDEF_CLASSES
#include "mlir/dialects/stablehlo/attributes.cc.inc"
#define GET_TYPEDEF_CLASSES
#include "mlir/dialects/stablehlo/types.cc.inc"

namespace ferry::stablehlo {
namespace {

using EmitError = llvm::function_ref<mlir::InFlightDiagnostic()>;
using mlir::AsmParser;
using mlir::AsmPrinter;
using mlir::Attribute;

// One `name = 1` or `name = [1, 2]` of an attribute, in the order of the attribute's parameters.
struct IntegerField {
  llvm::StringLiteral name;
  bool is_list = true;
};

constexpr IntegerField kConvFields[] = {{"input_batch_dimension", false},
                                        {"input_feature_dimension", false},
                                        {"input_spatial_dimensions"},
                                        {"kernel_input_feature_dimension", false},
                                        {"kernel_output_feature_dimension", false},
                                        {"kernel_spatial_dimensions"},
                                        {"output_batch_dimension", false},
                                        {"output_feature_dimension", false},
                                        {"output_spatial_dimensions"}};
constexpr IntegerField kDotFields[] = {{"lhs_batching_dimensions"},
                                       {"rhs_batching_dimensions"},
                                       {"lhs_contracting_dimensions"},
                                       {"rhs_contracting_dimensions"}};
constexpr IntegerField kGatherFields[] = {{"offset_dims"},           {"collapsed_slice_dims"},
                                          {"operand_batching_dims"}, {"start_indices_batching_dims"},
                                          {"start_index_map"},       {"index_vector_dim", false}};
constexpr IntegerField kScatterFields[] = {{"update_window_dims"},           {"inserted_window_dims"},
                                           {"input_batching_dims"},          {"scatter_indices_batching_dims"},
                                           {"scatter_dims_to_operand_dims"}, {"index_vector_dim", false}};
constexpr IntegerField kAliasFields[] = {{"output_tuple_indices"}, {"operand_index", false}, {"operand_tuple_indices"}};

// Parses up to the closing `>`. A field that is left out is 0 or empty.
std::optional<std::vector<IntegerList>> ParseIntegerFields(AsmParser& parser, llvm::ArrayRef<IntegerField> fields) {
  std::vector<IntegerList> values;
  llvm::SmallVector<llvm::StringRef> names;
  for (const IntegerField& field : fields) {
    values.emplace_back(field.is_list ? 0 : 1);
    names.push_back(field.name);
  }
  auto parse_value = [&](size_t i) {
    return fields[i].is_list ? ParseIntegerList(parser, values[i]) : parser.parseInteger(values[i][0]);
  };
  if (ParseFields(parser, names, parse_value) || parser.parseGreater()) return std::nullopt;
  return values;
}

std::optional<std::vector<IntegerList>> ParseStruct(AsmParser& parser, llvm::ArrayRef<IntegerField> fields) {
  return parser.parseLess() ? std::nullopt : ParseIntegerFields(parser, fields);
}

void PrintIntegerFields(AsmPrinter& printer, llvm::ArrayRef<IntegerField> fields,
                        llvm::ArrayRef<llvm::ArrayRef<int64_t>> values, bool with_empty = false) {
  llvm::ListSeparator comma;
  for (auto [field, value] : llvm::zip_equal(fields, values)) {
    if (value.empty() && !with_empty) continue;
    printer << llvm::StringRef(comma) << field.name << " = " << (field.is_list ? "[" : "") << value
            << (field.is_list ? "]" : "");
  }
  printer << '>';
}

Attribute ParseBounds(AsmParser& parser, AsmParser::Delimiter delimiter) {
  IntegerList bounds;
  auto parse_bound = [&] {
    int64_t& bound = bounds.emplace_back(mlir::ShapedType::kDynamic);
    return succeeded(parser.parseOptionalQuestion()) ? mlir::ParseResult(mlir::success()) : parser.parseInteger(bound);
  };
  if (parser.parseCommaSeparatedList(delimiter, parse_bound)) return {};
  return TypeExtensionsAttr::get(parser.getContext(), bounds);
}

void PrintBounds(AsmPrinter& printer, llvm::ArrayRef<int64_t> bounds) {
  llvm::interleaveComma(bounds, printer, [&](int64_t bound) {
    printer << (mlir::ShapedType::isDynamic(bound) ? "?" : std::to_string(bound));
  });
}

}  // namespace

void StablehloDialect::registerAttributesAndTypes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "mlir/dialects/stablehlo/attributes.cc.inc"  // NOLINT(readability-duplicate-include)
      >();
  addTypes<FutureType, TokenType>();
}

// Bounds have the short form `#stablehlo.bounds<4, ?>` beside the one of their mnemonic.
Attribute StablehloDialect::parseAttribute(mlir::DialectAsmParser& parser, mlir::Type type) const {
  llvm::StringRef mnemonic;
  Attribute attribute;
  if (generatedAttributeParser(parser, &mnemonic, type, attribute).has_value()) return attribute;
  if (mnemonic == "bounds") return ParseBounds(parser, AsmParser::Delimiter::LessGreater);
  parser.emitError(parser.getNameLoc()) << "StableHLO has no attribute #stablehlo." << mnemonic;
  return {};
}

void StablehloDialect::printAttribute(Attribute attribute, mlir::DialectAsmPrinter& printer) const {
  if (auto extensions = mlir::dyn_cast<TypeExtensionsAttr>(attribute)) {
    printer << "bounds<";
    PrintBounds(printer, extensions.getBounds());
    printer << '>';
    return;
  }
  (void)generatedAttributePrinter(attribute, printer);
}

Attribute TypeExtensionsAttr::parse(AsmParser& parser, mlir::Type) {
  if (parser.parseLess() || parser.parseKeyword("bounds") || parser.parseEqual()) return {};
  const Attribute bounds = ParseBounds(parser, AsmParser::Delimiter::Square);
  return !bounds || parser.parseGreater() ? Attribute() : bounds;
}

void TypeExtensionsAttr::print(AsmPrinter& printer) const {
  printer << "<bounds = [";
  PrintBounds(printer, getBounds());
  printer << "]>";
}

mlir::LogicalResult TypeExtensionsAttr::verifyEncoding(llvm::ArrayRef<int64_t> shape, mlir::Type,
                                                       EmitError error) const {
  if (getBounds().size() != shape.size()) {
    return error() << "a tensor of rank " << shape.size() << " has " << getBounds().size() << " bounds";
  }
  for (auto [dim, size, bound] : llvm::enumerate(shape, getBounds())) {
    if (mlir::ShapedType::isStatic(size) && mlir::ShapedType::isStatic(bound)) {
      return error() << "dimension " << dim << " has the static size " << size << ", so its bound must be `?`";
    }
  }
  return mlir::success();
}

Attribute ConvDimensionNumbersAttr::parse(AsmParser& parser, mlir::Type) {
  if (parser.parseLess()) return {};
  if (succeeded(parser.parseOptionalKeyword("raw"))) {
    const auto v = ParseIntegerFields(parser, kConvFields);
    if (!v) return {};
    return get(parser.getContext(), (*v)[0][0], (*v)[1][0], (*v)[2], (*v)[3][0], (*v)[4][0], (*v)[5], (*v)[6][0],
               (*v)[7][0], (*v)[8]);
  }
  ConvDimensionNumbersAttr result;
  return parseConvolutionLayouts(parser, result) || parser.parseGreater() ? Attribute() : result;
}

void ConvDimensionNumbersAttr::print(AsmPrinter& printer) const {
  if (const std::optional<std::string> layouts = FormatConvolutionLayouts(*this)) {
    printer << '<' << *layouts << '>';
    return;
  }
  printer << "<raw ";
  PrintIntegerFields(printer, kConvFields,
                     {getInputBatchDimension(), getInputFeatureDimension(), getInputSpatialDimensions(),
                      getKernelInputFeatureDimension(), getKernelOutputFeatureDimension(), getKernelSpatialDimensions(),
                      getOutputBatchDimension(), getOutputFeatureDimension(), getOutputSpatialDimensions()});
}

Attribute DotDimensionNumbersAttr::parse(AsmParser& parser, mlir::Type) {
  const auto v = ParseStruct(parser, kDotFields);
  return v ? get(parser.getContext(), (*v)[0], (*v)[1], (*v)[2], (*v)[3]) : Attribute();
}

void DotDimensionNumbersAttr::print(AsmPrinter& printer) const {
  PrintIntegerFields(printer << '<', kDotFields,
                     {getLhsBatchingDimensions(), getRhsBatchingDimensions(), getLhsContractingDimensions(),
                      getRhsContractingDimensions()});
}

Attribute GatherDimensionNumbersAttr::parse(AsmParser& parser, mlir::Type) {
  const auto v = ParseStruct(parser, kGatherFields);
  return v ? get(parser.getContext(), (*v)[0], (*v)[1], (*v)[2], (*v)[3], (*v)[4], (*v)[5][0]) : Attribute();
}

void GatherDimensionNumbersAttr::print(AsmPrinter& printer) const {
  PrintIntegerFields(printer << '<', kGatherFields,
                     {getOffsetDims(), getCollapsedSliceDims(), getOperandBatchingDims(), getStartIndicesBatchingDims(),
                      getStartIndexMap(), getIndexVectorDim()});
}

Attribute ScatterDimensionNumbersAttr::parse(AsmParser& parser, mlir::Type) {
  const auto v = ParseStruct(parser, kScatterFields);
  return v ? get(parser.getContext(), (*v)[0], (*v)[1], (*v)[2], (*v)[3], (*v)[4], (*v)[5][0]) : Attribute();
}

void ScatterDimensionNumbersAttr::print(AsmPrinter& printer) const {
  PrintIntegerFields(printer << '<', kScatterFields,
                     {getUpdateWindowDims(), getInsertedWindowDims(), getInputBatchingDims(),
                      getScatterIndicesBatchingDims(), getScatterDimsToOperandDims(), getIndexVectorDim()});
}

Attribute OutputOperandAliasAttr::parse(AsmParser& parser, mlir::Type) {
  const auto v = ParseStruct(parser, kAliasFields);
  return v ? get(parser.getContext(), (*v)[0], (*v)[1][0], (*v)[2]) : Attribute();
}

void OutputOperandAliasAttr::print(AsmPrinter& printer) const {
  PrintIntegerFields(printer << '<', kAliasFields,
                     {getOutputTupleIndices(), getOperandIndex(), getOperandTupleIndices()}, /*with_empty=*/true);
}

Attribute ResultAccuracyAttr::parse(AsmParser& parser, mlir::Type) {
  const llvm::SMLoc location = parser.getCurrentLocation();
  double tolerances[2] = {};
  int64_t ulps = 0;
  auto mode = ResultAccuracyModeAttr::get(parser.getContext(), ResultAccuracyMode::DEFAULT);
  auto parse_value = [&](size_t i) {
    return i < 2 ? parser.parseFloat(tolerances[i]) : i == 2 ? parser.parseInteger(ulps) : parser.parseAttribute(mode);
  };
  if (parser.parseLess() || ParseFields(parser, {"atol", "rtol", "ulps", "mode"}, parse_value) ||
      parser.parseGreater()) {
    return {};
  }
  return parser.getChecked<ResultAccuracyAttr>(location, parser.getContext(), llvm::APFloat(tolerances[0]),
                                               llvm::APFloat(tolerances[1]), ulps, mode);
}

void ResultAccuracyAttr::print(AsmPrinter& printer) const {
  printer << "<atol = " << getAtol() << ", rtol = " << getRtol() << ", ulps = " << getUlps()
          << ", mode = " << Attribute(getMode()) << '>';
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the declaration is generated.
mlir::LogicalResult ResultAccuracyAttr::verify(EmitError error, llvm::APFloat atol, llvm::APFloat rtol, int64_t ulps,
                                               ResultAccuracyModeAttr mode) {
  if (atol.isNegative() || rtol.isNegative() || ulps < 0) return error() << "a result accuracy cannot be negative";
  const bool has_tolerance = !atol.isZero() || !rtol.isZero() || ulps != 0;
  if (has_tolerance != (mode.getValue() == ResultAccuracyMode::TOLERANCE)) {
    return error() << "a result accuracy sets atol, rtol or ulps if its mode is TOLERANCE, and only then";
  }
  return mlir::success();
}

mlir::LogicalResult DotAlgorithmAttr::verify(EmitError error, mlir::Type lhs_precision, mlir::Type rhs_precision,
                                             mlir::Type accumulation, int64_t lhs_components, int64_t rhs_components,
                                             int64_t operations, bool imprecise) {
  for (const mlir::Type type : {lhs_precision, rhs_precision, accumulation}) {
    if (!mlir::isa<mlir::FloatType>(type)) return error() << "a dot algorithm's types are floats, not " << type;
  }
  if (lhs_components <= 0 || rhs_components <= 0 || operations <= 0) {
    return error() << "a dot algorithm's counts must be positive (dot_general C22 to C24)";
  }
  // Only one product of f8 operands may accumulate imprecisely, and only bf16 and tf32 operands come in parts.
  const bool is_f8 = lhs_precision.getIntOrFloatBitWidth() == 8 && rhs_precision.getIntOrFloatBitWidth() == 8;
  const bool is_split = lhs_precision.isBF16() || lhs_precision.isTF32();
  if (lhs_components != 1 || rhs_components != 1 || (!is_f8 && (imprecise || lhs_precision != rhs_precision)) ||
      (operations > 1 && !is_split)) {
    return error() << "no hardware has this dot algorithm";
  }
  return mlir::success();
}

mlir::LogicalResult FutureType::verify(EmitError error, llvm::ArrayRef<mlir::Type> types) {
  for (const mlir::Type type : types) {
    if (!IsOfKind(type, kPlain | kQuantized | kPerAxis)) return error() << "a future holds tensors, not " << type;
  }
  return mlir::success();
}

}  // namespace ferry::stablehlo
