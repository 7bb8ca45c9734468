#include "compiler/codegen/constant_pool.h"

#include "compiler/codegen/describe.h"

namespace ferry {

void ConstantPool::Place(BufferAssignment& buffers, int64_t min_bytes) {
  for (Slot& slot : buffers.slots) {
    if (!slot.data || slot.bytes < min_bytes) continue;
    const auto [entry, is_new] = positions_.try_emplace(slot.data);
    if (is_new) {
      entry->second = Add({});
      AppendElements(slot.data, bytes_);
    }
    slot.position = entry->second;
  }
}

int64_t ConstantPool::Add(std::string_view bytes) {
  const size_t position = llvm::alignTo(bytes_.size(), alignment_);
  bytes_.resize(position);
  bytes_ += bytes;
  return static_cast<int64_t>(position);
}

}  // namespace ferry
