#include "mlir/dialects/chlo/ops.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/IR/TypeUtilities.h>

#include "mlir/dialects/stablehlo/syntax.h"
#include "mlir/dialects/stablehlo/type_kinds.h"

namespace ferry::chlo {
namespace {

mlir::FailureOr<stablehlo::IntegerList> ParseDimList(mlir::AsmParser& parser) {
  stablehlo::IntegerList dims;
  if (stablehlo::ParseIntegerList(parser, dims)) return mlir::failure();
  return dims;
}

}  // namespace
}  // namespace ferry::chlo

#include "mlir/dialects/chlo/dialect.cc.inc"
#define GET_ATTRDEF_CLASSES
#include "mlir/dialects/chlo/attributes.cc.inc"
#define GET_OP_CLASSES
#include "mlir/dialects/chlo/ops.cc.inc"

namespace ferry::chlo {

void ChloDialect::initialize() {
  addAttributes<ComparisonDirectionAttr, ComparisonTypeAttr, PrecisionAttr, RaggedDotDimensionNumbersAttr>();
  addOperations<
#define GET_OP_LIST
#include "mlir/dialects/chlo/ops.cc.inc"  // NOLINT(readability-duplicate-include)
      >();
}

}  // namespace ferry::chlo
