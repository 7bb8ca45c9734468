// Writes a GPU kernel as the program of one thread, statement by statement, from expressions of the kernel IR.

#ifndef FERRY_COMPILER_CUDA_WRITER_H_
#define FERRY_COMPILER_CUDA_WRITER_H_

#include <string>
#include <vector>

#include "compiler/kernel/kernel.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace ferry::cuda {

struct Launch {
  std::string kernel;
  int64_t blocks = 1;
  int threads = 1;
  int64_t shared_bytes = 0;
  std::vector<int> buffers;  // whose addresses are its parameters
};

// The launches that do one job, in order. Of the kernel's buffers, the arguments are the caller's, the shared ones lie
// in a workspace in global memory, and the private ones in a block's shared memory or a thread's registers.
struct Routine {
  std::string name;
  llvm::Module* module;
  kernel::Kernel kernel;
  std::vector<Launch> launches;
  bool arguments_may_overlap = false;
};

// An expression is evaluated by each statement that uses it, and its loads see memory as it is then.
class Writer {
 public:
  using Expr = kernel::Expr;
  using Body = llvm::function_ref<void()>;
  using IndexedBody = llvm::function_ref<void(Expr)>;

  // Adds a launch to `routine`. `threads` is 1 or a multiple of a warp.
  static void AddLaunch(Routine& routine, int threads, llvm::function_ref<void(Writer&)> write);

  kernel::Builder& builder() { return routine_.kernel.builder; }
  int threads() const { return launch_.threads; }
  Expr thread() const { return thread_; }

  // Each returns a new buffer.
  int NewRegisters(kernel::Type type, int64_t count);
  int NewShared(int64_t bytes);
  // Shared memory that `body` takes is free again afterwards, so it must end with a barrier.
  void WithScratch(Body body);

  Expr Load(int buffer, kernel::Type type, Expr index);
  void Store(int buffer, Expr index, Expr value);
  // Stores that have the same guard compute all their values before the first is written.
  void Store(const kernel::Stores& stores);
  // Evaluates them now, and returns variables.
  llvm::SmallVector<Expr> Let(llvm::ArrayRef<Expr> values);
  Expr Let(Expr value) { return Let(llvm::ArrayRef(value))[0]; }

  void If(Expr condition, Body body);
  // `body` gets the index, which is never negative, with the narrower range.
  void IfBelow(Expr index, int64_t limit, IndexedBody body);
  void For(int64_t count, IndexedBody body);
  void Unroll(int64_t count, IndexedBody body);
  void While(llvm::function_ref<Expr()> condition, Body body);
  // Adds blocks to the grid, and gives each number below `count` to one of them.
  void ForEachBlock(int64_t count, IndexedBody body);
  void ReturnIf(Expr condition);

  // All the threads of a block must reach a barrier together, and all those of a warp a shuffle.
  void Barrier();
  enum class Lane : uint8_t { kXor, kBelow, kAt };
  // The value of the lane at `distance`, within groups of `width` lanes; its own if there is no such lane.
  Expr Shuffle(Expr value, Lane lane, int distance, int width);

  // These are atomic among the threads of the grid, and order nothing else.
  static bool HasAtomic(kernel::Op op, kernel::Type type);
  void AtomicUpdate(kernel::Op op, int buffer, Expr index, Expr value);
  void AtomicStore(int buffer, Expr index, Expr value);
  Expr AtomicLoad(int buffer, kernel::Type type, Expr index);
  // Of integers. Returns what was there.
  Expr CompareAndSwap(int buffer, Expr index, Expr expected, Expr desired);

 private:
  struct State;

  Writer(Routine& routine, int threads, State& state);
  void Finish();
  Expr Narrow(Expr index, int64_t limit);

  Routine& routine_;
  State& state_;
  Launch launch_;
  Expr thread_;
  int64_t shared_in_use_ = 0;
};

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_WRITER_H_
