// Builds the collectives that programs ask for from hlo.collective, which mostly just moves arrays. Reductions are
// ordinary code that folds a group's values in order, so any combiner works and the bits never vary.

#ifndef FERRY_MLIR_LOWERING_CORE_EXCHANGES_H_
#define FERRY_MLIR_LOWERING_CORE_EXCHANGES_H_

#include <string>

#include "mlir/dialects/sdy/sharding.h"
#include "mlir/lowering/core/emitter.h"

namespace ferry::lowering {

// Device number `replica * partitions + partition` runs the program, for each replica and partition.
struct Devices {
  static Devices Of(Operation* op_in_module);

  int64_t count() const { return replicas * partitions; }

  int64_t replicas, partitions;
  bool can_sum;  // Whether the runtime adds arrays itself, which saves copies
};

struct Reducer {
  Body combine;  // Of two arrays of any one shape
  bool is_sum;
};

// The groups of one call have one size, but for AllReduce. A device that is in no group gets zeros.
class Exchanges {
 public:
  Exchanges(Emitter& emitter, Devices devices, std::string reason = "")
      : b_(emitter), devices_(devices), reason_(std::move(reason)) {}

  // A scalar i32. hlo-partition leaves one for the whole function.
  Value DeviceId();
  // This device's entry, as a scalar i32. A table that is shorter than the devices repeats.
  Value Lookup(ArrayRef<int64_t> table);

  // The group's arrays, along a new first dimension.
  Value Stack(Value input, const DeviceGroups& groups);
  Value AllGather(Value input, int64_t dim, const DeviceGroups& groups);
  Value AllToAll(Value input, int64_t split_dim, int64_t concat_dim, const DeviceGroups& groups);
  Value AllReduce(Value input, const DeviceGroups& groups, Reducer reducer);
  Value ReduceScatter(Value input, int64_t dim, const DeviceGroups& groups, Reducer reducer);
  // Each group is a source and a target, and may share its source with others.
  Value Permute(Value input, const DeviceGroups& pairs);
  // Gives each device the array of the first of its group.
  Value Broadcast(Value input, const DeviceGroups& groups);

  Values Emit(hlo::CollectiveKind kind, ValueRange inputs, mlir::TypeRange results, const DeviceGroups& groups,
              int64_t channel = 0);

 private:
  // Cuts `dim` into a piece for each member, and returns the pieces that this device gets, stacked.
  Value Deal(Value input, int64_t dim, const DeviceGroups& groups);
  Value Unstack(Value stack, int64_t dim);
  Value Fold(Value stack, Reducer reducer);
  Value AllReduceEqualGroups(Value input, const DeviceGroups& groups, Reducer reducer);

  Emitter& b_;
  const Devices devices_;
  const std::string reason_;
};

// Whether a combiner's block does nothing but add its two arguments.
bool IsSum(mlir::Block& combiner, ValueRange results);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_CORE_EXCHANGES_H_
