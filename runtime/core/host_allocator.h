// Host memory that is kept for reuse, so that a repeated run makes no system call and takes no page fault.

#ifndef FERRY_RUNTIME_CORE_HOST_ALLOCATOR_H_
#define FERRY_RUNTIME_CORE_HOST_ALLOCATOR_H_

#include <array>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/core/allocator.h"

namespace ferry {

// As in "1.5 GiB".
std::string FormatBytes(double bytes);

class HostAllocator final : public Allocator {
 public:
  // The process's own, limited by HostMemoryBytes(). It is never destroyed.
  static HostAllocator& Default();

  // Refuses to have more than `limit` bytes in use. Freed blocks are kept up to about the peak use so far, and never
  // more than `cache_limit` bytes of them.
  HostAllocator(int64_t limit, int64_t cache_limit) : limit_(limit), cache_limit_(cache_limit) {}
  ~HostAllocator() override;

  absl::StatusOr<void*> Allocate(int64_t bytes) override;
  void Deallocate(void* data, int64_t bytes) override;
  std::optional<MemoryUse> use() const override;

  // Gives all freed blocks back to the system.
  void Trim();

 private:
  struct SizeClass {
    std::vector<void*> blocks;
    uint64_t last_use = 0;
  };

  // Gives cached blocks back to the system, those of the longest unused size first.
  void ShrinkCacheTo(int64_t bytes);

  const int64_t limit_, cache_limit_;

  mutable std::mutex mutex_;
  std::array<SizeClass, 256> classes_;
  int64_t in_use_ = 0, peak_ = 0, cached_ = 0;
  uint64_t clock_ = 0, blocks_made_ = 0;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_CORE_HOST_ALLOCATOR_H_
