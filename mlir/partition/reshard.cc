#include "mlir/partition/reshard.h"

namespace ferry::partition {
namespace {

// A dimension that is whole in `from`, and that `to` cuts by `split`.
std::optional<int64_t> DimThatTakes(const Split& split, const Sharding& from, const Sharding& to) {
  for (int64_t dim = 0; dim < std::ssize(from.dims); ++dim) {
    if (from.dims[dim].is_whole() && to.dims[dim] == split) return dim;
  }
  return std::nullopt;
}

}  // namespace

DeviceGroups Resharder::GroupsAlong(const Split& split, const Sharding& rest) const {
  const DeviceGroups of_one_replica = split.Groups(context_.Then(rest.Joined()));
  DeviceGroups groups;
  for (int64_t replica = 0; replica < devices_.replicas; ++replica) {
    for (const std::vector<int64_t>& group : of_one_replica) {
      for (int64_t& device : groups.emplace_back(group)) device += replica * devices_.partitions;
    }
  }
  return groups;
}

Split Resharder::Copies() const {
  std::vector<int64_t> copies, seen(context_.count());
  for (int64_t device = 0; device < devices_.partitions; ++device) copies.push_back(seen[context_.PartOf(device)]++);
  return Split(copies);
}

Value Resharder::SumTerms(Value shard, Sharding& from, const Sharding& to) {
  const Split terms = std::exchange(from.terms, {});
  const DeviceGroups groups = GroupsAlong(terms, from);
  const auto add = [&](ValueRange pair) { return Values{b_.Map(Kind::add, pair)}; };
  const std::optional<int64_t> dim = DimThatTakes(terms, from, to);
  if (!dim) return exchanges_.AllReduce(shard, groups, {add, /*is_sum=*/true});
  from.dims[*dim] = terms;
  return exchanges_.ReduceScatter(shard, *dim, groups, {add, /*is_sum=*/true});
}

// A shard in its place among zeros is a term of the whole, so nothing has to move.
Value Resharder::ToTerm(Value shard, int64_t dim, Sharding& from, const Sharding& to) {
  Dims shape(ShapeOf(shard));
  const Value start = PartOf(to.terms).To(b_.Int(64)) * shape[dim];
  shape[dim] *= to.terms.count();
  from.dims[dim] = to.dims[dim];
  from.terms = to.terms;
  return b_.Overwrite(b_.Full(shape, ElementTypeOf(shard), -0.0), shard, {{start}, {dim}, Sequence(RankOf(shard))});
}

Value Resharder::Join(Value shard, int64_t dim, Sharding& from, const Sharding& to) {
  const Split old = from.dims[dim];
  // If the wanted shards are only larger, there is no need for all of the dimension.
  const std::optional<Split> minor = old.After(to.dims[dim]);
  const std::optional<int64_t> taker = DimThatTakes(minor.value_or(old), from, to);
  from.dims[dim] = minor ? to.dims[dim] : Split();
  const DeviceGroups groups = GroupsAlong(minor.value_or(old), from);
  if (!taker) return exchanges_.AllGather(shard, dim, groups);
  from.dims[*taker] = to.dims[*taker];
  return exchanges_.AllToAll(shard, *taker, dim, groups);
}

Value Resharder::Reshard(Value shard, Sharding from, const Sharding& to) {
  if (!from.terms.is_whole() && from.terms != to.terms) shard = SumTerms(shard, from, to);
  for (int64_t dim = 0; dim < RankOf(shard); ++dim) {
    if (to.dims[dim].After(from.dims[dim])) continue;
    const bool becomes_terms = from.terms.is_whole() && from.dims[dim].After(to.dims[dim]) == to.terms;
    shard = becomes_terms ? ToTerm(shard, dim, from, to) : Join(shard, dim, from, to);
  }

  Dims shape(ShapeOf(shard));
  Indexing slice{.dims = Sequence(RankOf(shard))};
  for (int64_t dim = 0; dim < RankOf(shard); ++dim) {
    const Split minor = *to.dims[dim].After(from.dims[dim]);
    if (minor.is_whole()) continue;
    shape[dim] /= minor.count();
    slice.starts.push_back(PartOf(minor).To(b_.Int(64)) * shape[dim]);
    slice.start_dims.push_back(dim);
  }
  if (!slice.starts.empty()) shard = b_.Gather(shard, shape, slice);
  if (from.terms == to.terms) return shard;
  // The first term is the whole value. Adding a negative zero changes nothing, not even a zero.
  return Select({b_, b_.Expand(PartOf(to.terms) == 0, shape)}, {b_, shard}, -0.0);
}

}  // namespace ferry::partition
