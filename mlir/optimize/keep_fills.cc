// A loop that scatters a few rows into zeros, as for the gradient of an embedding, would fill the array in every trip.
// It carries the array instead, and clears those rows once they have been read.

#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/passes.h"
#include "mlir/optimize/updates.h"

namespace ferry::hlo {
namespace {

using mlir::Value;

constexpr int64_t kMinKeptBytes = 64 << 10;  // a smaller array is filled in L1

bool IsFewUpdatesOfFill(ScatterOp op) {
  const Value array = op.getInputs()[0];
  // Any other user may take the array's memory for its own result.
  return op.getNumResults() == 1 && SplatOf(array) && BytesOf(array) >= kMinKeptBytes &&
         2 * SizeOf(op.getUpdates()[0]) <= MaxUpdatesOf(array) && llvm::all_of(op->getUsers(), llvm::IsaPred<MapOp>);
}

void KeepFill(ScatterOp op, WhileOp& loop) {
  const llvm::APInt fill = *SplatOf(op.getInputs()[0]);
  mlir::OpBuilder op_builder(loop);
  Builder before(op_builder, op.getLoc());
  const Value state = AddState(loop, BuildConstant(before, TypeOf(op.getResult(0)), fill), [&](Builder& builder) {
    auto cleared = builder.Create<ScatterOp>(op.getResultTypes(), op.getResults(),
                                             BuildConstant(builder, TypeOf(op.getUpdates()[0]), fill), op.getStarts(),
                                             op.getStartDims(), op.getDims(), op.getClamp(), op.getUnique());
    BuildCombiner(cleared, builder, [](Value /*old*/, Value given) { return given; });
    return cleared.getResult(0);
  });
  op.getInputsMutable().assign(state);
}

mlir::LogicalResult KeepFills(mlir::ModuleOp module) {
  module.walk([](WhileOp loop) {
    for (ScatterOp op : llvm::filter_to_vector(loop.getBody().getOps<ScatterOp>(), IsFewUpdatesOfFill))
      KeepFill(op, loop);
  });
  return mlir::success();
}

}  // namespace
}  // namespace ferry::hlo

const ferry::PassInfo ferry::kKeepFills = {
    "hlo-keep-fills", "Clear only the updated part of an array that a loop would fill again", hlo::KeepFills};
