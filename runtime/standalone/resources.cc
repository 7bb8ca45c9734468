#include "runtime/standalone/resources.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <new>
#include <utility>

#include "runtime/os/process_limits.h"
#include "runtime/os/thread_pool.h"

namespace ferry::standalone {

struct BorrowedPool::Node {
  ThreadPool pool;
  int threads;
  pid_t process;  // A forked child inherits the node, but not its threads
  Node* next;
};

namespace {

using Node = BorrowedPool::Node;
using Block = BorrowedMemory::Block;

constexpr size_t kHugePage = 2 << 20, kHugePagesFrom = 1 << 20;

constinit std::atomic<Node*> pools = nullptr;
constinit std::atomic<int> pool_users = 0;
constinit std::atomic<Block*> spare_blocks[16] = {};

void Delete(Node* node) {
  if (node->process == getpid()) node->~Node();
  std::free(node);
}

Node* FindOrStartPool(int threads) {
  const pid_t process = getpid();
  for (Node* first = pools;;) {
    for (Node* node = first; node; node = node->next) {
      if (node->threads == threads && node->process == process) return node;
    }
    void* memory = std::aligned_alloc(alignof(Node), sizeof(Node));
    if (!memory) return nullptr;
    Node* node = new (memory) Node{ThreadPool(threads), threads, process, first};
    if (pools.compare_exchange_strong(first, node)) return node;
    Delete(node);
  }
}

Block* NewBlock(size_t bytes) {
  const size_t unit = bytes < kHugePagesFrom ? alignof(std::max_align_t) : kHugePage;
  const size_t whole = (sizeof(Block) + bytes + unit - 1) / unit * unit;
  void* memory = std::aligned_alloc(unit, whole);
  if (!memory) return nullptr;
  if (unit == kHugePage) madvise(memory, whole, MADV_HUGEPAGE);
  return new (memory) Block{bytes};
}

void FreeSpareBlocks() {
  for (std::atomic<Block*>& spare : spare_blocks) std::free(spare.exchange(nullptr));
}

// The workers must have left the library's code before dlclose unmaps it. At exit, other threads may still be in a run.
[[gnu::destructor]] void Release() {
  FreeSpareBlocks();
  Node* node = pools.exchange(nullptr);
  if (pool_users > 0) return;
  while (node) Delete(std::exchange(node, node->next));
}

}  // namespace

int DefaultThreads() {
  static constinit std::atomic<int> known = 0;
  int threads = known.load(std::memory_order_relaxed);
  if (threads > 0) return threads;
  const char* text = std::getenv(kThreadsVariable);
  threads = text ? ToThreadCount(text).value_or(0) : 0;
  if (threads == 0) threads = UsableCpuCount();
  known.store(threads, std::memory_order_relaxed);
  return threads;
}

BorrowedPool::BorrowedPool(int threads) {
  ++pool_users;
  node_ = FindOrStartPool(threads);
}

BorrowedPool::~BorrowedPool() { --pool_users; }

void BorrowedPool::ParallelFor(abi::Task task, void* const* arguments, int64_t count, char* scratch,
                               int64_t scratch_stride, int useful_threads) {
  node_ ? node_->pool.ParallelFor(task, arguments, count, scratch, scratch_stride, useful_threads)
        : task(arguments, 0, count, scratch);
}

BorrowedMemory::BorrowedMemory(size_t bytes) {
  for (std::atomic<Block*>& spare : spare_blocks) {
    if (spare.load(std::memory_order_relaxed)) block_ = spare.exchange(nullptr, std::memory_order_acquire);
    if (block_) break;
  }
  if (block_ && block_->bytes >= bytes) return;
  std::free(block_);
  block_ = NewBlock(bytes);
  if (block_) return;
  FreeSpareBlocks();
  block_ = NewBlock(bytes);
}

BorrowedMemory::~BorrowedMemory() {
  for (std::atomic<Block*>& spare : spare_blocks) {
    if (Block* none = nullptr; spare.compare_exchange_strong(none, block_, std::memory_order_release)) return;
  }
  std::free(block_);
}

}  // namespace ferry::standalone
