#include "mlir/dialects/sdy/sharding.h"

#include <mlir/IR/BuiltinTypes.h>

namespace ferry {

Split::Split(llvm::ArrayRef<int64_t> part_of_device) : count_(*llvm::max_element(part_of_device) + 1) {
  if (count_ > 1) parts_ = part_of_device.vec();
}

Split Split::Then(const Split& minor) const {
  if (is_whole() || minor.is_whole()) return is_whole() ? minor : *this;
  std::vector<int64_t> parts = parts_;
  for (auto [part, inner] : llvm::zip(parts, minor.parts_)) part = part * minor.count_ + inner;
  return Split(parts);
}

std::optional<Split> Split::After(const Split& major) const {
  if (major.is_whole()) return *this;
  if (count_ % major.count_ != 0) return std::nullopt;
  std::vector<int64_t> parts = parts_;
  for (int64_t& part : parts) part %= count_ / major.count_;
  const Split minor(parts);
  return major.Then(minor) == *this ? std::optional(minor) : std::nullopt;
}

bool Split::IsIndependentOf(const Split& other) const {
  if (is_whole() || other.is_whole()) return true;
  if (std::ssize(parts_) % (count_ * other.count_) != 0) return false;
  std::vector<int64_t> holders(count_ * other.count_);
  for (auto [part, inner] : llvm::zip(parts_, other.parts_)) ++holders[part * other.count_ + inner];
  return llvm::all_equal(holders);
}

DeviceGroups Split::Groups(const Split& fixed) const {
  const int64_t copies = std::ssize(parts_) / (count_ * fixed.count_);
  DeviceGroups groups(fixed.count_ * copies, std::vector<int64_t>(count_));
  std::vector<int64_t> seen(fixed.count_ * count_);
  for (int64_t device = 0; device < std::ssize(parts_); ++device) {
    const int64_t outer = fixed.PartOf(device), part = parts_[device];
    groups[outer * copies + seen[outer * count_ + part]++][part] = device;
  }
  return groups;
}

Sharding Sharding::FromAttribute(mlir::Attribute attribute, const Sharding& open) {
  auto matrix = mlir::dyn_cast_or_null<mlir::DenseIntElementsAttr>(attribute);
  if (!matrix) return open;
  const auto values = llvm::to_vector(matrix.getValues<int64_t>());
  const int64_t rank = matrix.getType().getDimSize(0) - 1, devices = matrix.getType().getDimSize(1);
  const auto row = [&](int64_t number) { return llvm::ArrayRef(values).slice(number * devices, devices); };
  const auto is_given = [&](int64_t dim) { return dim < rank && row(dim)[0] >= 0; };
  Sharding sharding = Replicated(std::ssize(open.dims));
  sharding.terms = Split(row(rank));
  for (int64_t dim = 0; dim < std::ssize(open.dims); ++dim) {
    if (is_given(dim)) sharding.dims[dim] = Split(row(dim));
  }
  for (int64_t dim = 0; dim < std::ssize(open.dims); ++dim) {
    if (!is_given(dim) && open.dims[dim].IsIndependentOf(sharding.Joined())) sharding.dims[dim] = open.dims[dim];
  }
  return sharding;
}

mlir::DenseIntElementsAttr Sharding::ToAttribute(mlir::MLIRContext* context, int64_t devices,
                                                 llvm::ArrayRef<int64_t> open_dims) const {
  std::vector<int64_t> values;
  for (auto [dim, split] : llvm::enumerate(llvm::concat<const Split>(dims, llvm::ArrayRef(terms)))) {
    const bool is_open = llvm::is_contained(open_dims, dim);
    for (int64_t device = 0; device < devices; ++device) values.push_back(is_open ? -1 : split.PartOf(device));
  }
  const auto type = mlir::RankedTensorType::get({std::ssize(dims) + 1, devices}, mlir::IntegerType::get(context, 64));
  return mlir::DenseIntElementsAttr::get(type, values);
}

Split Sharding::Joined() const {
  Split joined = terms;
  for (const Split& split : dims) joined = joined.Then(split);
  return joined;
}

llvm::SmallVector<int64_t, 6> Sharding::ShardShape(llvm::ArrayRef<int64_t> shape) const {
  llvm::SmallVector<int64_t, 6> shard(shape);
  for (auto [size, split] : llvm::zip(shard, dims)) {
    if (size != mlir::ShapedType::kDynamic) size /= split.count();
  }
  return shard;
}

}  // namespace ferry
