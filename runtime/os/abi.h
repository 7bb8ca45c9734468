// What compiled CPU code and library kernels see of the runtime. Generated code depends on this layout.

#ifndef FERRY_RUNTIME_OS_ABI_H_
#define FERRY_RUNTIME_OS_ABI_H_

#include <cstdint>

namespace ferry::abi {

// Of the arena, the constants and each worker's scratch. Parameters and results need only their element's alignment.
inline constexpr int64_t kAlignment = 64;

// Does iterations [begin, end). `scratch` belongs to the calling thread until the task returns.
using Task = void (*)(void* const* arguments, int64_t begin, int64_t end, char* scratch);

// One run of one executable. Its functions are called on the thread that called the entry. A task that
// needs a context makes its own.
struct Context {
  // One buffer for each tensor of the signature; tokens have none. Results overlap nothing, but that the two sides of
  // one of Executable.aliases may be the same pointer. Parameters are otherwise never written.
  void* const* parameters;
  void* const* results;
  char* arena;            // Executable.arena_bytes of temporaries
  const char* constants;  // Executable.constants
  char* scratch;          // Executable.worker_scratch_bytes, for the calling thread

  // Covers [0, count) with calls of `task`, on any threads and in pieces of any size, and returns when all are done.
  // A task does not call it again.
  void (*parallel_for)(Context* context, Task task, void* const* arguments, int64_t count);

  // Does Executable.transfers[index]: a send reads `buffers`, a recv fills them, and a call does both before it
  // returns. Not zero on failure, and the entry then returns that value at once.
  // A negative index stands for Executable.collectives[~index], whose buffers are its inputs and then its results.
  int32_t (*transfer)(Context* context, int64_t index, void* const* buffers);

  // Never null. Loops poll it with relaxed atomic loads, and the entry returns kStopped once it is not zero.
  const int32_t* stop;

  // Called only by code that was compiled with CompileOptions.mark_steps, when it turns to another step. Null
  // if nobody watches.
  void (*mark_step)(Context* context, int64_t step);

  // How many threads may share a parallel_for. It changes how work is cut, and never a result.
  int64_t threads;

  // If positive, the next parallel_for has work for only so many threads. That call clears it.
  int64_t useful_threads;
};

// For a parallel_for.
inline int TakeUsefulThreads(Context* context) {
  const int64_t useful = context->useful_threads;
  context->useful_threads = 0;
  return static_cast<int>(useful > 0 && useful < context->threads ? useful : context->threads);
}

// The parallel_for of one thread.
inline void RunAlone(Context* context, Task task, void* const* arguments, int64_t count) {
  task(arguments, 0, count, context->scratch);
}

inline constexpr int32_t kStopped = -1;

// Returns zero on success.
using Entry = int32_t (*)(Context* context);
inline constexpr char kEntrySymbol[] = "ferry_main";

// A routine of runtime/library. `buffers` holds its operands, its results and then its workspace.
using LibraryKernel = void (*)(Context* context, void* const* buffers, const int64_t* parameters);

}  // namespace ferry::abi

#endif  // FERRY_RUNTIME_OS_ABI_H_
