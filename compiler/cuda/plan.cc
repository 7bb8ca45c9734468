#include "compiler/cuda/plan.h"

namespace ferry::cuda {

using proto::cuda::Slice;

Slice SliceAt(Slice::Space space, int64_t index, int64_t offset, int64_t bytes) {
  Slice slice;
  slice.set_space(space);
  slice.set_index(index);
  slice.set_offset(offset);
  slice.set_bytes(bytes);
  return slice;
}

size_t Levels::Add(llvm::ArrayRef<Argument> arguments) {
  size_t level = 0;
  for (const auto& [slice, changes] : arguments) {
    const Ends ends = After(slice);
    level = std::max({level, ends.write, changes ? ends.read : 0});
  }
  for (const auto& [slice, changes] : arguments) {
    Ends& ends = ends_[{slice.space(), slice.index()}][{slice.offset(), slice.bytes()}];
    size_t& end = changes ? ends.write : ends.read;
    end = std::max(end, level + 1);
  }
  return level;
}

Levels::Ends Levels::After(const Slice& slice) const {
  Ends latest;
  const auto space = ends_.find({slice.space(), slice.index()});
  if (space == ends_.end()) return latest;
  for (const auto& [range, ends] : space->second) {
    if (range.first < slice.offset() + slice.bytes() && slice.offset() < range.first + range.second)
      latest = {std::max(latest.read, ends.read), std::max(latest.write, ends.write)};
  }
  return latest;
}

}  // namespace ferry::cuda
