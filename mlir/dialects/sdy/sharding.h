// How the devices of a program share an array. It is said in tables over the devices, so no mesh is needed to read it.

#ifndef FERRY_MLIR_DIALECTS_SDY_SHARDING_H_
#define FERRY_MLIR_DIALECTS_SDY_SHARDING_H_

#include <optional>
#include <vector>

#include <llvm/ADT/SmallVector.h>
#include <mlir/IR/BuiltinAttributes.h>

namespace ferry {

// Devices that work together, in order. No device is in two groups.
using DeviceGroups = std::vector<std::vector<int64_t>>;

// Which of `count()` parts each device has. As many devices have each part.
class Split {
 public:
  // One part, which all have.
  Split() = default;
  explicit Split(llvm::ArrayRef<int64_t> part_of_device);

  int64_t count() const { return count_; }
  bool is_whole() const { return count_ == 1; }
  int64_t PartOf(int64_t device) const { return is_whole() ? 0 : parts_[device]; }
  // Empty if it is whole.
  llvm::ArrayRef<int64_t> parts() const { return parts_; }
  bool operator==(const Split&) const = default;

  // Cuts each part again. The two are independent.
  Split Then(const Split& minor) const;
  // The `minor` for which this is `major.Then(minor)`, if there is one.
  std::optional<Split> After(const Split& major) const;
  // Whether as many devices have each pair of parts.
  bool IsIndependentOf(const Split& other) const;
  // Each group has every part once, in order, and one part of `fixed`, which is independent.
  DeviceGroups Groups(const Split& fixed) const;

 private:
  std::vector<int64_t> parts_;
  int64_t count_ = 1;
};

// Its splits are independent.
struct Sharding {
  static Sharding Replicated(int64_t rank) { return {llvm::SmallVector<Split, 4>(rank)}; }
  // An i64 matrix, with a column for each device: a row of parts for each dimension, and one for `terms`. A row of -1
  // leaves a dimension to the compiler, and it is then taken from `open`. So are dimensions that `attribute` lacks.
  static Sharding FromAttribute(mlir::Attribute attribute, const Sharding& open);
  mlir::DenseIntElementsAttr ToAttribute(mlir::MLIRContext* context, int64_t devices,
                                         llvm::ArrayRef<int64_t> open_dims = {}) const;

  bool operator==(const Sharding&) const = default;
  // All its splits as one.
  Split Joined() const;
  bool is_replicated() const { return *this == Replicated(std::ssize(dims)); }
  llvm::SmallVector<int64_t, 6> ShardShape(llvm::ArrayRef<int64_t> shape) const;

  llvm::SmallVector<Split, 4> dims;
  Split terms = {};  // The array is the sum of these parts
};

}  // namespace ferry

#endif  // FERRY_MLIR_DIALECTS_SDY_SHARDING_H_
