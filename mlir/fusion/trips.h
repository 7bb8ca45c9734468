// Cuts the trips of a counted loop into batches of equal length, for the passes that do work once for each batch.

#ifndef FERRY_MLIR_FUSION_TRIPS_H_
#define FERRY_MLIR_FUSION_TRIPS_H_

#include "mlir/fusion/target.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/hlo/build/builder.h"

namespace ferry::hlo {

inline constexpr int64_t kMaxFewRows = 8;  // a product of more reuses its matrix already

class TripBatches {
 public:
  // Calls `visit` for each loop that is long enough, if the device gains by batches. Inner loops come first. Then
  // removes what has become dead.
  static void ForEachLoop(mlir::ModuleOp module, const Target& target, llvm::function_ref<void(TripBatches&)> visit);

  mlir::Block& body() { return loop_.getBody().front(); }
  mlir::Block& condition() { return loop_.getCondition().front(); }
  const CountedLoop& counted() const { return counted_; }

  // A power of two, for arrays of which a trip has at most `bytes`. Zero if too few fit.
  int64_t LengthFor(int64_t bytes) const;
  // A new state of the loop, which starts as zeros and stays as it is until `SetNext`.
  mlir::BlockArgument AddBuffer(mlir::RankedTensorType of_one_trip, int64_t length);
  void SetNext(mlir::BlockArgument state, mlir::Value next) { body().back().setOperand(state.getArgNumber(), next); }

  // Of the counter's type.
  mlir::Value Number(Builder& builder, llvm::ArrayRef<int64_t> shape, int64_t value) const;
  // Of this trip in its batch, if that of the first trip is `start`.
  mlir::Value Place(Builder& builder, int64_t length, int64_t start) const;
  // What `build` gives if `place` is `due`, and else `kept`.
  mlir::ValueRange When(Builder& builder, mlir::Value place, int64_t due, mlir::ValueRange kept,
                        llvm::function_ref<llvm::SmallVector<mlir::Value>()> build) const;

 private:
  TripBatches(WhileOp loop, const CountedLoop& counted, int64_t max_bytes)
      : loop_(loop), counted_(counted), max_bytes_(max_bytes) {}

  WhileOp loop_;
  const CountedLoop counted_;
  const int64_t max_bytes_;
};

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_FUSION_TRIPS_H_
