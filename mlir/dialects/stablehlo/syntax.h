// The pieces of StableHLO's text syntax that ODS cannot declare. ODS fixes the names of its `custom<Name>` directives
// as parseName and printName.

#ifndef FERRY_MLIR_DIALECTS_STABLEHLO_SYNTAX_H_
#define FERRY_MLIR_DIALECTS_STABLEHLO_SYNTAX_H_

#include <optional>
#include <string>

#include <mlir/IR/OpImplementation.h>

#include "mlir/dialects/stablehlo/attributes.h"

namespace ferry::stablehlo {

using IntegerList = llvm::SmallVector<int64_t>;
using Operands = llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand>;
using Types = llvm::SmallVectorImpl<mlir::Type>;

// `[1, 2]`
mlir::ParseResult ParseIntegerList(mlir::AsmParser& parser, IntegerList& list);

// `name = value, ...` in any order. `parse_value` gets the name's position in `names`.
mlir::ParseResult ParseFields(mlir::AsmParser& parser, llvm::ArrayRef<llvm::StringRef> names,
                              llvm::function_ref<mlir::ParseResult(size_t)> parse_value);

// One type that all operands and the result have, or else a function type. The result comes last.
mlir::ParseResult ParseSharedType(mlir::AsmParser& parser, llvm::ArrayRef<mlir::Type*> types);
void PrintSharedType(mlir::AsmPrinter& printer, mlir::Operation* op);
template <typename... T>
mlir::ParseResult parseSharedType(mlir::AsmParser& parser, T&... types) {
  return ParseSharedType(parser, {&types...});
}
template <typename... T>
void printSharedType(mlir::AsmPrinter& printer, mlir::Operation* op, T...) {
  PrintSharedType(printer, op);
}
mlir::ParseResult parseSharedTypeOfAll(mlir::AsmParser& parser, const Operands& operands, Types& types,
                                       mlir::Type& result);
inline void printSharedTypeOfAll(mlir::AsmPrinter& printer, mlir::Operation* op, mlir::ValueRange, mlir::TypeRange,
                                 mlir::Type) {
  PrintSharedType(printer, op);
}

// The result's type alone, or a function type.
mlir::ParseResult parseComplexTypes(mlir::AsmParser& parser, mlir::Type& lhs, mlir::Type& rhs, mlir::Type& result);
void printComplexTypes(mlir::AsmPrinter& printer, mlir::Operation* op, mlir::Type lhs, mlir::Type rhs,
                       mlir::Type result);

// The predicate's type and the others' type, or a function type.
mlir::ParseResult parseSelectTypes(mlir::AsmParser& parser, mlir::Type& pred, mlir::Type& on_true, mlir::Type& on_false,
                                   mlir::Type& result);
void printSelectTypes(mlir::AsmPrinter& printer, mlir::Operation* op, mlir::Type pred, mlir::Type on_true,
                      mlir::Type on_false, mlir::Type result);

// A list of types that operands and results share pair by pair.
mlir::ParseResult parsePairwiseTypes(mlir::AsmParser& parser, Types& operands, Types& results);
void printPairwiseTypes(mlir::AsmPrinter& printer, mlir::Operation* op, mlir::TypeRange operands, mlir::TypeRange);

// The tuple's type.
mlir::ParseResult parseTupleTypes(mlir::AsmParser& parser, Types& members, mlir::Type& tuple);
void printTupleTypes(mlir::AsmPrinter& printer, mlir::Operation* op, mlir::TypeRange, mlir::Type tuple);

// `%a, %b,` before a keyword.
mlir::ParseResult parseLeadingOperands(mlir::OpAsmParser& parser, Operands& operands);
void printLeadingOperands(mlir::OpAsmPrinter& printer, mlir::Operation* op, mlir::ValueRange operands);

// `e5m10`
mlir::ParseResult parseFloatFormat(mlir::AsmParser& parser, mlir::IntegerAttr& exponent, mlir::IntegerAttr& mantissa);
void printFloatFormat(mlir::AsmPrinter& printer, mlir::Operation* op, mlir::IntegerAttr exponent,
                      mlir::IntegerAttr mantissa);

// `[0:4, 1:9:2]`
mlir::ParseResult parseSliceRanges(mlir::AsmParser& parser, mlir::DenseI64ArrayAttr& starts,
                                   mlir::DenseI64ArrayAttr& limits, mlir::DenseI64ArrayAttr& strides);
void printSliceRanges(mlir::AsmPrinter& printer, mlir::Operation* op, llvm::ArrayRef<int64_t> starts,
                      llvm::ArrayRef<int64_t> limits, llvm::ArrayRef<int64_t> strides);

// `@name`
mlir::ParseResult parseCallTarget(mlir::AsmParser& parser, mlir::StringAttr& target);
void printCallTarget(mlir::AsmPrinter& printer, mlir::Operation* op, mlir::StringAttr target);

// `batching_dims = [0] x [0], contracting_dims = [2] x [1]`
mlir::ParseResult parseDotDimensions(mlir::AsmParser& parser, DotDimensionNumbersAttr& dims);
void printDotDimensions(mlir::AsmPrinter& printer, mlir::Operation* op, DotDimensionNumbersAttr dims);

// `, precision = [HIGH, HIGH], algorithm = <...>`, both optional.
mlir::ParseResult parseDotOptions(mlir::AsmParser& parser, mlir::ArrayAttr& precisions);
mlir::ParseResult parseDotOptions(mlir::AsmParser& parser, mlir::ArrayAttr& precisions, DotAlgorithmAttr& algorithm);
void printDotOptions(mlir::AsmPrinter& printer, mlir::Operation* op, mlir::ArrayAttr precisions,
                     DotAlgorithmAttr algorithm = {});

// `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`. Only dimension numbers that are three permutations have this form.
mlir::ParseResult parseConvolutionLayouts(mlir::AsmParser& parser, ConvDimensionNumbersAttr& dims);
std::optional<std::string> FormatConvolutionLayouts(ConvDimensionNumbersAttr dims);
void printConvolutionLayouts(mlir::AsmPrinter& printer, mlir::Operation* op, ConvDimensionNumbersAttr dims);

// `{stride = [1], pad = [[0, 1]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]}`, each optional.
mlir::ParseResult parseWindow(mlir::AsmParser& parser, mlir::DenseI64ArrayAttr& strides,
                              mlir::DenseIntElementsAttr& padding, mlir::DenseI64ArrayAttr& lhs_dilation,
                              mlir::DenseI64ArrayAttr& rhs_dilation, mlir::DenseBoolArrayAttr& reversal);
void printWindow(mlir::AsmPrinter& printer, mlir::Operation* op, mlir::DenseI64ArrayAttr strides,
                 mlir::DenseIntElementsAttr padding, mlir::DenseI64ArrayAttr lhs_dilation,
                 mlir::DenseI64ArrayAttr rhs_dilation, mlir::DenseBoolArrayAttr reversal);

}  // namespace ferry::stablehlo

#endif  // FERRY_MLIR_DIALECTS_STABLEHLO_SYNTAX_H_
