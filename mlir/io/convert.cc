#include "mlir/io/convert.h"

#include "mlir/dialects/chlo/ops.h"
#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/dialects/vhlo/schema.h"
#include "mlir/dialects/vhlo/write.h"
#include "mlir/io/boolean_text.h"
#include "mlir/io/diagnostics.h"
#include "mlir/io/read.h"

namespace ferry {
namespace {

// The attributes of chlo.top_k have no stable encoding, so an artifact holds the stable sort and slice that it means.
void ExpandTopK(chlo::TopKOp op) {
  mlir::RankedTensorType type = op.getOperand().getType();
  if (!type.hasStaticShape() || !op.getValues().getType().hasStaticShape() ||
      !op.getIndices().getType().hasStaticShape())
    return;
  mlir::ImplicitLocOpBuilder b(op.getLoc(), op);
  const int64_t last = type.getRank() - 1;
  const mlir::Type index = op.getIndices().getType().getElementType();
  const mlir::Value positions =
      stablehlo::IotaOp::create(b, type.clone(index), {}, {{"iota_dimension", b.getI64IntegerAttr(last)}});
  auto sort = stablehlo::SortOp::create(b, {type, positions.getType()}, {op.getOperand(), positions},
                                        {{"is_stable", b.getBoolAttr(true)}}, /*regions=*/1);
  auto filled = [&](int64_t value) { return b.getDenseI64ArrayAttr(llvm::SmallVector<int64_t>(last + 1, value)); };
  const mlir::Attribute limits = b.getDenseI64ArrayAttr(op.getValues().getType().getShape());
  for (auto [result, sorted] : llvm::zip(op.getResults(), sort.getResults())) {
    result.replaceAllUsesWith(
        stablehlo::SliceOp::create(b, result.getType(), sorted,
                                   {{"start_indices", filled(0)}, {"limit_indices", limits}, {"strides", filled(1)}}));
  }
  auto scalar = [](mlir::Type element) { return mlir::RankedTensorType::get({}, element); };
  const mlir::Type value = type.getElementType();
  mlir::Block* comparator =
      b.createBlock(&sort.getComparator(), {}, {scalar(value), scalar(value), scalar(index), scalar(index)},
                    llvm::SmallVector<mlir::Location>(4, op.getLoc()));
  auto greater = stablehlo::CompareOp::create(b, scalar(b.getI1Type()), comparator->getArguments().take_front(2));
  greater.setComparisonDirection(stablehlo::ComparisonDirection::GT);
  if (mlir::isa<mlir::FloatType>(value)) greater.setCompareType(stablehlo::ComparisonType::TOTALORDER);
  stablehlo::ReturnOp::create(b, {}, greater.getResult());
  op.erase();
}

}  // namespace

absl::StatusOr<std::string> ConvertProgram(std::string_view bytes, std::string_view name,
                                           const ConvertOptions& options) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  const auto program = ReadProgram(
      bytes, name, context, {options.strip_shardings ? Shardings::kRemove : Shardings::kKeep, /*with_gradients=*/true});
  if (!program.ok()) return program.status();
  mlir::ModuleOp module = **program;
  std::string converted;
  llvm::raw_string_ostream out(converted);
  if (!options.as_vhlo) {
    vhlo::DropDefaults(module);
    module.print(out, mlir::OpPrintingFlags().assumeVerified().enableDebugInfo(!options.strip_debug_info));
    return SpellOutBooleans(std::move(converted));
  }
  const DiagnosticCollector diagnostics(context, name);
  module.walk(ExpandTopK);
  if (failed(vhlo::Write(module, options.vhlo_version, options.strip_debug_info, out))) return diagnostics.status();
  return converted;
}

}  // namespace ferry
