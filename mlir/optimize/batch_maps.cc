// A loop that fills an array row by row, from nothing that earlier trips made, as lax.map does, makes all rows at once
// if its trips are small. They then fill vectors and threads.

#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/optimize/core/stateless.h"
#include "mlir/optimize/passes.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr int64_t kMaxSizeInTrip = 128;  // more fills vectors already
// People map to save memory. So no value may outgrow the array, unless it stays this small.
constexpr int64_t kHarmlessBytes = 1 << 20;

class MapBatcher {
 public:
  MapBatcher(WhileOp loop, const CountedLoop& counted)
      : loop_(loop), counted_(counted), body_(loop.getBody().front()), largest_(counted.counter) {}

  void Run() {
    largest_.Find([&](Operation* op) -> std::optional<int64_t> {
      if (SizeOf(op->getResult(0)) > kMaxSizeInTrip) return std::nullopt;
      int64_t bytes = 0;
      for (Value result : op->getResults()) bytes = std::max(bytes, BytesOf(result));
      for (Value input : InputsOf(op)) bytes = std::max(bytes, largest_.ScoreOf(input));
      return bytes;
    });
    FindArrays();
    if (!scatters_.empty()) Rewrite();
  }

 private:
  void FindArrays() {
    for (auto [result, state, next] : llvm::zip(loop_.getResults(), body_.getArguments(), body_.back().getOperands())) {
      auto scatter = next.getDefiningOp<ScatterOp>();
      if (!scatter || scatter.getInputs()[0] != state) continue;
      const Value row = scatter.getUpdates()[0];
      const std::optional<RowOrder> order = ReplacesEachRow(scatter, counted_);
      if (order && largest_.Varies(row) &&
          largest_.ScoreOf(row) * counted_.trips <= std::max(BytesOf(state), kHarmlessBytes))
        scatters_.emplace_back(result, scatter, *order);
    }
  }

  // The trips' windows of an array, which lie along `dims` of it.
  Value RowsOf(Builder& builder, GatherOp gather, RowOrder order) const {
    Dims dims = {0}, steps(RankOf(gather) + 1, 1), offsets(RankOf(gather.getInput()), 0);
    for (const int64_t dim : gather.getDims()) dims.push_back(dim == 0 ? -1 : dim);
    if (order == RowOrder::kDown) steps[0] = -1, offsets[0] = counted_.trips - 1;
    return builder.View(gather.getInput(), BatchOf(TypeOf(gather), counted_.trips).getShape(), dims, steps, offsets);
  }

  // The reverse, of all trips' updates.
  Value ArrayOf(Builder& builder, ScatterOp scatter, RowOrder order, Value updates) const {
    const llvm::ArrayRef<int64_t> shape = ShapeOf(scatter.getResult(0));
    Dims dims(shape.size(), -1), steps(shape.size(), 1), offsets(RankOf(updates), 0);
    for (auto [own, dim] : llvm::enumerate(scatter.getDims())) {
      if (dim > 0) dims[dim] = static_cast<int64_t>(own) + 1;
    }
    dims[0] = 0;
    if (order == RowOrder::kDown) steps[0] = -1, offsets[0] = counted_.trips - 1;
    return builder.View(updates, shape, dims, steps, offsets);
  }

  // What no array needs is dead code afterwards, and so is the loop if it does nothing else.
  void Rewrite() {
    mlir::OpBuilder ops(loop_);
    Builder builder(ops, loop_.getLoc());
    Batch batch(builder, counted_.trips);
    batch.Set(counted_.counter, builder.Create<IotaOp>(BatchOf(TypeOf(counted_.counter), counted_.trips), /*dim=*/0));
    for (Operation& op : body_.without_terminator()) {
      if (op.getNumResults() == 0 || !(largest_.IsShared(op.getResult(0)) || largest_.Varies(op.getResult(0))))
        continue;
      auto gather = mlir::dyn_cast<GatherOp>(op);
      const bool reads_outside = gather && gather.getInput().getParentBlock() != &body_;
      if (const auto order = reads_outside ? ReadsEachRow(gather, counted_) : std::nullopt) {
        batch.Set(gather, RowsOf(builder, gather, *order));
      } else {
        batch.Add(&op);
      }
    }
    for (auto [result, scatter, order] : scatters_)
      result.replaceAllUsesWith(ArrayOf(builder, scatter, order, batch.Of(scatter.getUpdates()[0])));
  }

  WhileOp loop_;
  const CountedLoop& counted_;
  mlir::Block& body_;
  StatelessValues largest_;  // scored by the bytes of the largest value that each is made of, itself included
  llvm::SmallVector<std::tuple<Value, ScatterOp, RowOrder>> scatters_;  // after the loop's result
};

mlir::LogicalResult BatchMaps(mlir::ModuleOp module) {
  module.walk([](WhileOp loop) {
    if (const std::optional<CountedLoop> counted = AsCountedLoop(loop); counted && counted->trips > 1)
      MapBatcher(loop, *counted).Run();
  });
  return mlir::success();
}

}  // namespace
}  // namespace ferry::hlo

const ferry::PassInfo ferry::kBatchMaps = {"hlo-batch-maps", "Make all rows of a small map at once", hlo::BatchMaps};
