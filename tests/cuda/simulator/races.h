// Finds data races. Two threads race if one writes what the other reads or writes, and nothing orders them: within a
// block a barrier, and between blocks a fence on each side of an atomic or volatile access. They may write one value.

#ifndef FERRY_TESTS_CUDA_SIMULATOR_RACES_H_
#define FERRY_TESTS_CUDA_SIMULATOR_RACES_H_

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

namespace ferry::cuda::sim {

enum class Use {
  kRead,
  kCachedRead,  // Of memory that nothing may write while the kernel runs
  kWrite,
  kSameWrite,
};

// Who has touched an element, and when.
struct Uses {
  struct Access {
    uint32_t time = 0, thread = 0;  // The thread is counted over the whole grid
  };
  Access write, read, other_read;
  bool is_cached = false;
};

// For some blocks, the time before which all that they did is ordered before something.
using Horizon = std::map<uint32_t, uint32_t>;

// Of one launch.
class GridHistory {
 public:
  explicit GridHistory(uint32_t block_threads) : block_threads_(block_threads) {}

 private:
  friend class BlockHistory;
  static constexpr uintptr_t kPageElements = 512;

  // Elements of different widths are kept apart.
  Uses& UsesOf(const char* element, int bytes);

  const uint32_t block_threads_;
  uint32_t clock_ = 0;
  std::unordered_map<uintptr_t, std::array<Uses, kPageElements>> pages_;
  std::pair<uintptr_t, Uses*> last_page_;
  std::unordered_map<const char*, Horizon> published_;
};

// Of a block that is running. Its threads are counted within it.
class BlockHistory {
 public:
  BlockHistory(GridHistory& grid, size_t shared_bytes) : grid_(grid), shared_(shared_bytes) {}

  void Start(uint32_t number);
  void PassBarrier() { last_barrier_ = ++grid_.clock_; }
  void SynchronizeWarp(uint32_t thread) { last_sync_[thread / kWarpThreads] = ++grid_.clock_; }
  // Any thread's fence counts for its whole block.
  void Fence();
  // The two sides of an atomic or volatile access to global memory.
  void Observe(const char* element);
  void Publish(const char* element);

  // Each returns what the access races with, or nothing.
  std::string UseShared(uint32_t thread, size_t offset, Use use) { return Check(thread, shared_[offset], use, false); }
  std::string UseGlobal(uint32_t thread, const char* element, int bytes, Use use) {
    return Check(thread, grid_.UsesOf(element, bytes), use, true);
  }

 private:
  static constexpr uint32_t kWarpThreads = 32;

  std::string Check(uint32_t thread, Uses& uses, Use use, bool is_global);

  GridHistory& grid_;
  std::vector<Uses> shared_;  // For each byte
  uint32_t number_ = 0, last_barrier_ = 0;
  std::array<uint32_t, kWarpThreads> last_sync_{};
  Horizon observed_, acquired_, released_;
};

}  // namespace ferry::cuda::sim

#endif  // FERRY_TESTS_CUDA_SIMULATOR_RACES_H_
