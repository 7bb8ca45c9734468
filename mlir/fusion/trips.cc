#include "mlir/fusion/trips.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "mlir/fusion/passes.h"
#include "mlir/hlo/build/batch.h"
#include "mlir/lowering/core/entry.h"
#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/dead_code.h"
#include "mlir/optimize/updates.h"

namespace ferry::hlo {
namespace {

using mlir::Value;

constexpr int64_t kMinLength = 16, kMaxLength = 128;  // less does not fill a vector, and more gains nothing

}  // namespace

void TripBatches::ForEachLoop(mlir::ModuleOp module, const Target& target,
                              llvm::function_ref<void(TripBatches&)> visit) {
  if (target.sizes.max_batched_bytes == 0) return;
  bool has_any = false;
  module.walk([&](WhileOp loop) {
    const std::optional<CountedLoop> counted = AsCountedLoop(loop);
    // The limits of sizes at run time do not pass through a loop's state.
    if (!counted || counted->trips < kMinLength || loop->hasAttr(kTiles) ||
        ElementTypeOf(counted->counter).getIntOrFloatBitWidth() < 32 ||
        loop->getParentOfType<mlir::func::FuncOp>()->hasAttr(lowering::kSizesAttribute)) {
      return;
    }
    TripBatches batches(loop, *counted, target.sizes.max_batched_bytes);
    visit(batches);
    has_any = true;
  });
  if (has_any) RemoveDeadCode(module);
}

int64_t TripBatches::LengthFor(int64_t bytes) const {
  const int64_t trips = counted_.trips;
  int64_t length = llvm::bit_floor<uint64_t>(std::min({kMaxLength, trips, max_bytes_ / std::max<int64_t>(bytes, 1)}));
  // A batch that is not full costs as much as one that is.
  while (length > kMinLength && std::cmp_greater(llvm::alignTo(trips, length), trips + trips / 8)) length /= 2;
  return length < kMinLength ? 0 : length;
}

mlir::BlockArgument TripBatches::AddBuffer(mlir::RankedTensorType of_one_trip, int64_t length) {
  mlir::OpBuilder ops(loop_);
  Builder builder(ops, loop_.getLoc());
  mlir::Block& block = body();
  AddState(loop_, BuildZeros(builder, BatchOf(of_one_trip, length)),
           [&](Builder&) { return block.getArguments().back(); });
  return block.getArguments().back();
}

Value TripBatches::Number(Builder& builder, llvm::ArrayRef<int64_t> shape, int64_t value) const {
  const mlir::RankedTensorType type = TypeOf(counted_.counter).clone(shape);
  return BuildConstant(builder, type, llvm::APInt(64, value, /*isSigned=*/true).trunc(type.getElementTypeBitWidth()));
}

Value TripBatches::Place(Builder& builder, int64_t length, int64_t start) const {
  const Value shifted = builder.Map(Kind::add, {counted_.counter, Number(builder, {}, start - counted_.first)});
  return builder.Map(Kind::bit_and, {shifted, Number(builder, {}, length - 1)});
}

mlir::ValueRange TripBatches::When(Builder& builder, Value place, int64_t due, mlir::ValueRange kept,
                                   llvm::function_ref<llvm::SmallVector<Value>()> build) const {
  mlir::OpBuilder& ops = builder.op_builder();
  const Value is_due = builder.Convert(builder.Map(Kind::eq, {place, Number(builder, {}, due)}), ops.getI32Type());
  auto choice = builder.Create<CaseOp>(kept.getTypes(), is_due, /*branchesCount=*/2);
  const mlir::OpBuilder::InsertionGuard keep_place(ops);
  ops.createBlock(&choice.getBranches()[0]);
  builder.Create<YieldOp>(kept);
  ops.createBlock(&choice.getBranches()[1]);
  builder.Create<YieldOp>(build());
  return choice.getResults();
}

}  // namespace ferry::hlo
