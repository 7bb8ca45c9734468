// Bytes and bf16 are padded before they are widened, so that a convolution still finds that it multiplies those.

#include "mlir/fusion/passes.h"
#include "mlir/hlo/build/builder.h"
#include "mlir/optimize/core/evaluate.h"

namespace ferry::hlo {
namespace {

// Whether it is the input of a convolution with enough channels to multiply pairs of bf16. Others read f32 sooner.
bool FeedsPairedProduct(PadOp pad, int64_t min_uses) {
  return llvm::any_of(pad->getUsers(), [&](mlir::Operation* windows) {
    return mlir::isa<ViewOp>(windows) && llvm::any_of(windows->getUsers(), [&](mlir::Operation* user) {
             auto dot = mlir::dyn_cast<DotOp>(user);
             if (!dot) return false;
             const int64_t depth = llvm::product_of(dot.getContractedShape());
             return depth % 2 == 0 && SizeOf(dot) * depth >= min_uses * SizeOf(windows->getResult(0));
           });
  });
}

void PadNarrow(PadOp pad, const FusionSizes& sizes) {
  auto widen = pad.getInput().getDefiningOp<MapOp>();
  const auto fill = SplatOf(pad.getFill());
  if (!widen || widen.getKind() != Kind::convert || !fill || !fill->isZero()) return;
  const mlir::Value narrow = widen.getInputs()[0];
  const mlir::Type from = ElementTypeOf(narrow), to = ElementTypeOf(pad);
  const bool is_of_pairs = from.isBF16() && to.isF32() && FeedsPairedProduct(pad, sizes.min_paired_uses);
  if (!is_of_pairs && !(from.isInteger(8) && to.isInteger(32))) return;
  mlir::OpBuilder ops(pad);
  Builder builder(ops, pad.getLoc());
  const mlir::Value zero = BuildZeros(builder, TypeOf(narrow).clone(Dims()));
  pad.replaceAllUsesWith(builder.Convert(
      builder.Create<PadOp>(TypeOf(narrow).clone(ShapeOf(pad)), narrow, zero, pad.getLow(), pad.getInterior()), to));
  pad.erase();
  if (widen->use_empty()) widen.erase();
}

mlir::LogicalResult PadNarrowArrays(mlir::ModuleOp module, const Target& target) {
  module.walk([&](PadOp pad) { PadNarrow(pad, target.sizes); });
  return mlir::success();
}

}  // namespace

const PassInfo kPadNarrow{"hlo-pad-narrow", "Pad bytes and bf16 before they are widened", PadNarrowArrays};

}  // namespace ferry::hlo
