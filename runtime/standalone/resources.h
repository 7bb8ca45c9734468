// The threads and memory that a library has for callers who bring none. They are made on first use, serve later runs,
// and go when the library is unloaded. Thread-safe.

#ifndef FERRY_RUNTIME_STANDALONE_RESOURCES_H_
#define FERRY_RUNTIME_STANDALONE_RESOURCES_H_

#include <cstddef>
#include <cstdint>

#include "runtime/os/abi.h"

namespace ferry::standalone {

// FERRY_NUM_THREADS if that is a valid count, else the CPUs that the process may use. It is found once.
int DefaultThreads();

// The library's pool of that many threads. Several runs may use it at once.
class BorrowedPool {
 public:
  explicit BorrowedPool(int threads);
  BorrowedPool(const BorrowedPool&) = delete;
  BorrowedPool& operator=(const BorrowedPool&) = delete;
  ~BorrowedPool();

  // As ThreadPool's.
  void ParallelFor(abi::Task task, void* const* arguments, int64_t count, char* scratch, int64_t scratch_stride,
                   int useful_threads);

  struct Node;

 private:
  Node* node_;  // Null if memory ran out; the caller then works alone
};

class BorrowedMemory {
 public:
  explicit BorrowedMemory(size_t bytes);
  BorrowedMemory(const BorrowedMemory&) = delete;
  BorrowedMemory& operator=(const BorrowedMemory&) = delete;
  ~BorrowedMemory();

  // Null if memory ran out.
  char* data() const { return block_ ? reinterpret_cast<char*>(block_ + 1) : nullptr; }

  struct Block {
    size_t bytes;  // That follow this
  };

 private:
  Block* block_ = nullptr;
};

}  // namespace ferry::standalone

#endif  // FERRY_RUNTIME_STANDALONE_RESOURCES_H_
