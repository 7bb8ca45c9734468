// Work that depends on a loop's counter but not on its state, such as random numbers or the product of a recurrent
// layer's input, is done for many trips at once. It then fills vectors, and reads a matrix once for all of them.
//
//   batch = case (trip % count == 0) ? that work for the next `count` trips : batch
//   value = batch[trip % count]

#include "mlir/fusion/passes.h"
#include "mlir/fusion/trips.h"
#include "mlir/optimize/core/stateless.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

// Gains are in instructions for each trip. Less does not repay the test, and storing and reading each value.
constexpr int64_t kMinGain = 24, kCostOfValue = 4;
constexpr int64_t kMaxNarrowSize = 16;  // a map of more elements fills its vectors already
constexpr int64_t kProductsPerInstruction = 32;

class Batcher {
 public:
  explicit Batcher(TripBatches& trips)
      : trips_(trips), counted_(trips.counted()), body_(trips.body()), gains_(counted_.counter) {}

  void Run() {
    gains_.Find([&](Operation* op) {
      int64_t gain = OwnGain(op);
      for (Value input : InputsOf(op)) gain = std::min(kMinGain, gain + gains_.ScoreOf(input));
      return gain;
    });
    Choose();
    int64_t gain = -kCostOfValue * std::ssize(stored_), largest = 1;
    for (Operation* op : batched_) {
      if (!gains_.Varies(op->getResult(0))) continue;
      gain += OwnGain(op);
      for (Value result : op->getResults()) largest = std::max(largest, BytesOf(result));
    }
    const int64_t count = trips_.LengthFor(largest);
    if (gain >= kMinGain && count > 0) Rewrite(count);
  }

 private:
  int64_t OwnGain(Operation* op) const {
    if (auto map = mlir::dyn_cast<MapOp>(op)) return SizeOf(map) <= kMaxNarrowSize ? InfoOf(map.getKind()).cost : 0;
    auto dot = mlir::dyn_cast<DotOp>(op);
    if (!dot || gains_.IsShared(dot.getLhs()) == gains_.IsShared(dot.getRhs())) return 0;
    const int64_t matrix = SizeOf(gains_.IsShared(dot.getLhs()) ? dot.getLhs() : dot.getRhs());
    const int64_t products = SizeOf(dot) * llvm::product_of(dot.getContractedShape());
    return products <= kMaxFewRows * matrix ? matrix / kProductsPerInstruction : 0;
  }

  // A view, or an op that only makes more of its inputs, is better left in the loop.
  bool IsWorthStoring(Operation* op) const {
    if (mlir::isa<ViewOp, ReshapeOp>(op)) return false;
    const Value result = op->getResult(0);
    return gains_.ScoreOf(result) >= kMinGain && (OwnGain(op) > 0 || llvm::any_of(op->getOperands(), [&](Value input) {
                                                    return !gains_.IsShared(input) && SizeOf(input) >= SizeOf(result) &&
                                                           gains_.ScoreOf(input) >= kMinGain;
                                                  }));
  }

  void Choose() {
    llvm::DenseSet<Value> in_loop, in_batch;
    for (Operation& op : llvm::reverse(body_)) {
      const bool is_ahead = op.getNumResults() > 0 && gains_.Varies(op.getResult(0));
      const auto is_read = [&](Value result) { return in_loop.contains(result); };
      if (is_ahead && IsWorthStoring(&op)) {
        for (Value result : llvm::make_filter_range(op.getResults(), is_read))
          stored_.push_back(result), in_batch.insert(result);
      } else if (!is_ahead || llvm::any_of(op.getResults(), is_read)) {
        in_loop.insert_range(InputsOf(&op));
      }
      if (llvm::none_of(op.getResults(), [&](Value result) { return in_batch.contains(result); })) continue;
      batched_.push_back(&op);
      in_batch.insert_range(InputsOf(&op));
    }
    std::ranges::reverse(batched_);
  }

  // The last batch repeats the last trip.
  llvm::SmallVector<Value> WriteBatch(Builder& builder, int64_t count) const {
    const Value now = builder.Broadcast(counted_.counter, count, {});
    const Value left =
        builder.Map(Kind::sub, {trips_.Number(builder, count, counted_.first + counted_.trips - 1), now});
    const Value later = builder.Map(Kind::min, {builder.Create<IotaOp>(TypeOf(now), /*dim=*/0), left});
    Batch batch(builder, count);
    batch.Set(counted_.counter, builder.Map(Kind::add, {now, later}));
    for (Operation* op : batched_) batch.Add(op);
    return llvm::map_to_vector(stored_, [&](Value value) { return batch.Of(value); });
  }

  void Rewrite(int64_t count) {
    const auto states =
        llvm::map_to_vector(stored_, [&](Value value) { return trips_.AddBuffer(TypeOf(value), count); });
    auto ops = mlir::OpBuilder::atBlockBegin(&body_);
    Builder builder(ops, body_.getParentOp()->getLoc());
    const Value place = trips_.Place(builder, count, /*start=*/0);
    const mlir::ValueRange batches = trips_.When(builder, place, /*due=*/0, llvm::to_vector_of<Value>(states),
                                                 [&] { return WriteBatch(builder, count); });
    for (auto [value, state, all] : llvm::zip(stored_, states, batches)) {
      trips_.SetNext(state, all);
      ops.setInsertionPointAfterValue(value);
      const Dims dims = llvm::to_vector<6>(llvm::seq<int64_t>(1, RankOf(all)));
      value.replaceAllUsesWith(builder.Create<GatherOp>(TypeOf(value), all, place, Dims{0}, dims));
    }
  }

  TripBatches& trips_;
  const CountedLoop& counted_;
  mlir::Block& body_;
  StatelessValues gains_;  // scored by what making each ahead gains, with all that it is made of, up to kMinGain
  llvm::SmallVector<Value> stored_;
  llvm::SmallVector<Operation*> batched_;  // that make them, in order
};

mlir::LogicalResult BatchAhead(mlir::ModuleOp module, const Target& target) {
  TripBatches::ForEachLoop(module, target, [](TripBatches& trips) { Batcher(trips).Run(); });
  return mlir::success();
}

}  // namespace

const PassInfo kBatchAhead{"hlo-batch-ahead", "Do for many trips at once what needs no state of the loop", BatchAhead};

}  // namespace ferry::hlo
