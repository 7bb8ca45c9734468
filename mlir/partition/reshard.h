// Turns the shards of one sharding into those of another.

#ifndef FERRY_MLIR_PARTITION_RESHARD_H_
#define FERRY_MLIR_PARTITION_RESHARD_H_

#include <string>

#include "mlir/lowering/core/exchanges.h"
#include "mlir/lowering/core/term.h"
#include "mlir/partition/factors.h"

namespace ferry::partition {

// Only the devices of one part of `context` and one replica ever talk to each other.
class Resharder {
 public:
  Resharder(Emitter& emitter, Devices devices, const Split& context, std::string reason)
      : b_(emitter), devices_(devices), context_(context), exchanges_(emitter, devices, std::move(reason)) {}

  Value Reshard(Value shard, Sharding from, const Sharding& to);

  Exchanges& exchanges() { return exchanges_; }
  // The devices that differ in `split` alone, of a value whose other splits are those of `rest`.
  DeviceGroups GroupsAlong(const Split& split, const Sharding& rest) const;
  // Tells the devices of each part of the context apart.
  Split Copies() const;
  // This device's part, as a scalar.
  Term PartOf(const Split& split) { return {b_, exchanges_.Lookup(split.parts())}; }

 private:
  Value SumTerms(Value shard, Sharding& from, const Sharding& to);
  Value ToTerm(Value shard, int64_t dim, Sharding& from, const Sharding& to);
  Value Join(Value shard, int64_t dim, Sharding& from, const Sharding& to);

  Emitter& b_;
  const Devices devices_;
  const Split& context_;
  Exchanges exchanges_;
};

}  // namespace ferry::partition

#endif  // FERRY_MLIR_PARTITION_RESHARD_H_
