#include "runtime/cuda/driver/memory.h"

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include <absl/functional/function_ref.h>

#include "runtime/core/host_allocator.h"
#include "runtime/os/host_limits.h"

namespace ferry::cuda {
namespace {

// The share of a memory that freed blocks may take.
constexpr int64_t kCacheFraction = 16;
// A GPU's free memory goes back to its other users after this long without use. Mapping it again takes milliseconds.
constexpr std::chrono::seconds kIdleTime(2);
constexpr int64_t kMinPinnedTensorBytes = 64 << 10;

// A subclass's destructor calls ReleaseAll.
class CachingAllocator : public Allocator {
 public:
  absl::StatusOr<void*> Allocate(int64_t bytes) final {
    const std::lock_guard lock(mutex_);
    if (bytes < 0 || bytes > total_bytes_) return OutOfMemory(bytes);
    const int64_t size = BlockBytes(bytes);
    absl::StatusOr<void*> block;
    if (const auto found = free_.lower_bound({size, nullptr}); found != free_.end() && found->first == size) {
      block = free_.extract(found).value().second;
      free_bytes_ -= size;
    } else {
      const ScopedContext scope(context_);
      block = Acquire(size);
      if (absl::IsResourceExhausted(block.status())) {
        ReleaseAll();
        block = Acquire(size);
      }
      if (!block.ok()) return absl::IsResourceExhausted(block.status()) ? OutOfMemory(bytes) : block.status();
    }
    used_bytes_ += size;
    peak_bytes_ = std::max(peak_bytes_, used_bytes_);
    last_use_ = std::chrono::steady_clock::now();
    return block;
  }

  void Deallocate(void* data, int64_t bytes) final {
    const std::lock_guard lock(mutex_);
    const int64_t size = BlockBytes(bytes);
    used_bytes_ -= size;
    free_bytes_ += size;
    free_.emplace(size, data);
    if (free_bytes_ > total_bytes_ / kCacheFraction) ReleaseAll();
    last_use_ = std::chrono::steady_clock::now();
    if (!std::exchange(has_freed_, true)) freed_.notify_one();
  }

  std::optional<MemoryUse> use() const final {
    const std::lock_guard lock(mutex_);
    return MemoryUse{used_bytes_, peak_bytes_, free_bytes_, total_bytes_};
  }

 protected:
  CachingAllocator(CUcontext context, const char* kind, int64_t total_bytes)
      : context_(context), kind_(kind), total_bytes_(total_bytes) {}

  void ReleaseAll() {
    const ScopedContext scope(context_);
    for (const auto& [size, block] : std::exchange(free_, {})) Release(block);
    free_bytes_ = 0;
  }

  // Until `stop`, releases all free blocks and calls `then`, whenever some have been freed and nothing has followed.
  void ReleaseWhenIdle(const std::stop_token& stop, absl::FunctionRef<void()> then) {
    std::unique_lock lock(mutex_);
    while (freed_.wait(lock, stop, [&] { return has_freed_; })) {
      const auto seen = last_use_;
      freed_.wait_until(lock, stop, seen + kIdleTime, [] { return false; });
      if (stop.stop_requested()) return;
      if (last_use_ != seen) continue;
      has_freed_ = false;
      ReleaseAll();
      then();
    }
  }

  const CUcontext context_;

 private:
  virtual int64_t BlockBytes(int64_t bytes) const = 0;
  virtual absl::StatusOr<void*> Acquire(int64_t bytes) = 0;
  virtual void Release(void* block) = 0;

  absl::Status OutOfMemory(int64_t bytes) const {
    return absl::ResourceExhaustedError(absl::StrCat("out of memory: cannot allocate ", FormatBytes(bytes), " of ",
                                                     kind_, " with ", FormatBytes(used_bytes_), " of ",
                                                     FormatBytes(total_bytes_), " in use by Ferry"));
  }

  const char* const kind_;
  const int64_t total_bytes_;

  mutable std::mutex mutex_;
  std::set<std::pair<int64_t, void*>> free_;
  int64_t free_bytes_ = 0, used_bytes_ = 0, peak_bytes_ = 0;
  std::chrono::steady_clock::time_point last_use_;
  bool has_freed_ = false;
  std::condition_variable_any freed_;
};

class DeviceAllocator final : public CachingAllocator {
 public:
  // `pool` is null if the GPU has none.
  DeviceAllocator(CUcontext context, int64_t total_bytes, Owned<CUmemoryPool> pool, Owned<CUstream> stream)
      : CachingAllocator(context, "GPU memory", total_bytes), pool_(std::move(pool)), stream_(std::move(stream)) {
    trimmer_ = std::jthread([this](const std::stop_token& stop) { ReleaseWhenIdle(stop, [&] { Trim(); }); });
  }

  ~DeviceAllocator() override {
    trimmer_ = {};
    const ScopedContext scope(context_);
    ReleaseAll();
    Cu().cuStreamSynchronize(stream_.get()).IgnoreError();
    stream_.reset();
    pool_.reset();
  }

 private:
  // Kernels reach a narrow element through the word that holds it. More room would hide overruns from memory checkers.
  int64_t BlockBytes(int64_t bytes) const override {
    constexpr int64_t kWidestAccess = 16;
    return (std::max<int64_t>(bytes, 1) + kWidestAccess - 1) / kWidestAccess * kWidestAccess;
  }

  absl::StatusOr<void*> Acquire(int64_t bytes) override {
    CUdeviceptr address;
    FERRY_RETURN_IF_ERROR(pool_ ? Cu().cuMemAllocFromPoolAsync(&address, bytes, pool_.get(), stream_.get())
                                : Cu().cuMemAlloc(&address, bytes));
    FERRY_RETURN_IF_ERROR(Cu().cuStreamSynchronize(stream_.get()));
    return AsPointer(address);
  }

  void Release(void* block) override {
    const auto address = std::bit_cast<CUdeviceptr>(block);
    (pool_ ? Cu().cuMemFreeAsync(address, stream_.get()) : Cu().cuMemFree(address)).IgnoreError();
  }

  // A block counts as in use until the host has seen its release.
  void Trim() {
    const ScopedContext scope(context_);
    if (pool_ && Cu().cuStreamSynchronize(stream_.get()).ok()) Cu().cuMemPoolTrimTo(pool_.get(), 0).IgnoreError();
  }

  Owned<CUmemoryPool> pool_;
  Owned<CUstream> stream_;  // Does nothing else, so waiting for it is quick
  std::jthread trimmer_;
};

class PinnedAllocator final : public CachingAllocator {
 public:
  explicit PinnedAllocator(CUcontext context) : CachingAllocator(context, "pinned host memory", HostMemoryBytes()) {}
  ~PinnedAllocator() override { ReleaseAll(); }

 private:
  // Pinning is slow, so near sizes share blocks: there are four sizes to each doubling.
  int64_t BlockBytes(int64_t bytes) const override {
    const int64_t step = std::max<int64_t>(std::bit_floor<uint64_t>(bytes) / 4, kAlignment);
    return std::max((bytes + step - 1) / step * step, step);
  }

  absl::StatusOr<void*> Acquire(int64_t bytes) override {
    void* block;
    FERRY_RETURN_IF_ERROR(Cu().cuMemHostAlloc(&block, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    return block;
  }

  void Release(void* block) override { Cu().cuMemFreeHost(block).IgnoreError(); }
};

class HostTensorAllocator final : public Allocator {
 public:
  HostTensorAllocator(Allocator& pinned, Allocator& pageable) : pinned_(pinned), pageable_(pageable) {}

  absl::StatusOr<void*> Allocate(int64_t bytes) override { return SourceOf(bytes).Allocate(bytes); }
  void Deallocate(void* data, int64_t bytes) override { SourceOf(bytes).Deallocate(data, bytes); }

 private:
  Allocator& SourceOf(int64_t bytes) const { return bytes < kMinPinnedTensorBytes ? pageable_ : pinned_; }

  Allocator &pinned_, &pageable_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Allocator>> CreateDeviceAllocator(CUcontext context, int ordinal, int64_t total_bytes) {
  CUdevice device;
  int has_pools;
  FERRY_RETURN_IF_ERROR(Cu().cuDeviceGet(&device, ordinal));
  FERRY_RETURN_IF_ERROR(Cu().cuDeviceGetAttribute(&has_pools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device));
  FERRY_ASSIGN_OR_RETURN(auto stream, CreateCudaStream());
  if (!has_pools) return std::make_unique<DeviceAllocator>(context, total_bytes, nullptr, std::move(stream));

  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = ordinal;
  FERRY_ASSIGN_OR_RETURN(auto pool, CreateOwned(Cu().cuMemPoolCreate, Cu().cuMemPoolDestroy, &properties));
  // By default the pool unmaps its free memory at every synchronization.
  cuuint64_t keep_everything = UINT64_MAX;
  FERRY_RETURN_IF_ERROR(Cu().cuMemPoolSetAttribute(pool.get(), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_everything));
  return std::make_unique<DeviceAllocator>(context, total_bytes, std::move(pool), std::move(stream));
}

std::unique_ptr<Allocator> CreatePinnedAllocator(CUcontext context) {
  return std::make_unique<PinnedAllocator>(context);
}

std::unique_ptr<Allocator> CreateHostAllocator(Allocator& pinned, Allocator& pageable) {
  return std::make_unique<HostTensorAllocator>(pinned, pageable);
}

}  // namespace ferry::cuda
