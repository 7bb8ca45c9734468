#include "runtime/core/host_allocator.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>

#include <absl/strings/str_format.h>

#include "runtime/os/abi.h"
#include "runtime/os/host_limits.h"

namespace ferry {
namespace {

constexpr int64_t kPage = 4096, kHugePage = 2 << 20;
constexpr int64_t kStaggerFrom = 16 << 10, kHugePagesFrom = 1 << 20;
constexpr int64_t kCacheAbovePeak = 64 << 20;

// Large blocks start at one of these many offsets, so that equal indices of arrays that are used together fall into
// different cache sets. Within a page the offsets descend: results, which are made after their inputs, are then stored
// behind the loads, where the processor does not mistake the two for the same address.
constexpr int64_t kOffsets = 16;
constexpr int64_t kOffsetStep = 2 * kPage - kPage / kOffsets;

// There are four sizes to each doubling: 256, 320, 384, 448, 512, 640 and so on.
int64_t ClassBytes(int index) { return (4 + index % 4) * abi::kAlignment << (index / 4); }

int ClassOf(int64_t bytes) {
  if (bytes <= ClassBytes(0)) return 0;
  const uint64_t lines = (bytes - 1) / abi::kAlignment;
  const int doublings = std::bit_width(lines) - 3;
  return 4 * doublings + static_cast<int>(lines >> doublings) - 3;
}

char* AlignDown(void* data, int64_t alignment) {
  return static_cast<char*>(data) - reinterpret_cast<uintptr_t>(data) % alignment;
}

// Whole pages of any size that Linux uses.
int64_t MappedBytes(int64_t bytes) { return std::max(bytes + kOffsets * 2 * kPage, kHugePage); }

// Cached blocks count against `ulimit -v` and `ulimit -d`, and the rest of the process cannot ask for them back, so
// they may take only this share of such a limit.
constexpr int64_t kProcessLimitFraction = 16;
constinit std::atomic<int64_t> cache_under_process_limits = INT64_MAX;

// A process may set them at any time. They are read with each new mapping, and not by runs that reuse their memory.
void ReadProcessLimits() {
  rlim_t tightest = RLIM_INFINITY;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit; getrlimit(resource, &limit) == 0) tightest = std::min(tightest, limit.rlim_cur);
  }
  cache_under_process_limits = static_cast<int64_t>(tightest / kProcessLimitFraction);
}

void* MakeBlock(int64_t bytes, uint64_t serial) {
  if (bytes < kStaggerFrom) return std::aligned_alloc(abi::kAlignment, bytes);
  const int64_t offset = serial % kOffsets * kOffsetStep;
  if (bytes < kHugePagesFrom) {
    char* base = static_cast<char*>(std::aligned_alloc(kPage, bytes + kPage));
    return base == nullptr ? nullptr : base + offset % kPage;
  }
  ReadProcessLimits();
  const int64_t length = MappedBytes(bytes);
  void* mapping = mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  char* base = AlignDown(static_cast<char*>(mapping) + kHugePage - 1, kHugePage);
  const int64_t before = base - static_cast<char*>(mapping);
  if (before > 0) munmap(mapping, before);
  munmap(base + length, kHugePage - before);
  madvise(base, length, MADV_HUGEPAGE);
  return base + offset;
}

void FreeBlock(void* block, int64_t bytes) {
  if (bytes < kHugePagesFrom) {
    std::free(bytes < kStaggerFrom ? block : AlignDown(block, kPage));
  } else {
    munmap(AlignDown(block, kHugePage), MappedBytes(bytes));
  }
}

}  // namespace

std::string FormatBytes(double bytes) {
  constexpr const char* kUnits[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  int unit = 0;
  for (; bytes >= 1024; ++unit) bytes /= 1024;
  return absl::StrFormat("%.4g %s", bytes, kUnits[unit]);
}

HostAllocator& HostAllocator::Default() {
  static const int64_t memory = HostMemoryBytes();
  static auto* const allocator = new HostAllocator(memory, memory / 4);
  return *allocator;
}

HostAllocator::~HostAllocator() { ShrinkCacheTo(0); }

absl::StatusOr<void*> HostAllocator::Allocate(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  void* block = nullptr;
  if (bytes >= 0 && bytes <= limit_ - in_use_) {
    const int index = ClassOf(bytes);
    if (std::vector<void*>& blocks = classes_[index].blocks; !blocks.empty()) {
      block = blocks.back();
      blocks.pop_back();
      cached_ -= ClassBytes(index);
    } else {
      ShrinkCacheTo(limit_ - in_use_ - bytes);
      block = MakeBlock(ClassBytes(index), blocks_made_++);
      // The system may have less to give than `limit_` says.
      if (block == nullptr && cached_ > 0) {
        ShrinkCacheTo(0);
        block = MakeBlock(ClassBytes(index), blocks_made_++);
      }
    }
  }
  if (block == nullptr) {
    return absl::ResourceExhaustedError(absl::StrFormat("out of memory: cannot allocate %s with %s of %s in use",
                                                        FormatBytes(bytes), FormatBytes(in_use_), FormatBytes(limit_)));
  }
  in_use_ += bytes;
  peak_ = std::max(peak_, in_use_);
  return block;
}

void HostAllocator::Deallocate(void* data, int64_t bytes) {
  const int index = ClassOf(bytes);
  const std::lock_guard lock(mutex_);
  in_use_ -= bytes;
  const int64_t most_cached = std::min(cache_limit_, cache_under_process_limits.load(std::memory_order_relaxed));
  if (ClassBytes(index) > most_cached) return FreeBlock(data, ClassBytes(index));
  classes_[index].blocks.push_back(data);
  classes_[index].last_use = ++clock_;
  cached_ += ClassBytes(index);
  // A block is up to a quarter larger than what was asked for.
  ShrinkCacheTo(std::min(most_cached, peak_ + peak_ / 4 + kCacheAbovePeak));
}

void HostAllocator::Trim() {
  const std::lock_guard lock(mutex_);
  ShrinkCacheTo(0);
}

void HostAllocator::ShrinkCacheTo(int64_t bytes) {
  while (cached_ > bytes) {
    auto oldest = std::ranges::min_element(
        classes_, {}, [](const SizeClass& size) { return size.blocks.empty() ? UINT64_MAX : size.last_use; });
    const int64_t block_bytes = ClassBytes(static_cast<int>(oldest - classes_.begin()));
    for (; cached_ > bytes && !oldest->blocks.empty(); cached_ -= block_bytes) {
      FreeBlock(oldest->blocks.back(), block_bytes);
      oldest->blocks.pop_back();
    }
  }
}

std::optional<MemoryUse> HostAllocator::use() const {
  const std::lock_guard lock(mutex_);
  return MemoryUse{in_use_, peak_, cached_, limit_};
}

}  // namespace ferry
