// Builds a phase of a GPU kernel as the program of one thread, statement by statement. It folds what is known.

#ifndef FERRY_COMPILER_CUDA_SCHEDULE_WRITER_H_
#define FERRY_COMPILER_CUDA_SCHEDULE_WRITER_H_

#include "compiler/kernel/kernel.h"

namespace ferry::cuda {

class Writer {
 public:
  using Expr = kernel::Expr;
  using Body = llvm::function_ref<void()>;
  using IndexedBody = llvm::function_ref<void(Expr)>;

  // Adds a phase to `kernel`. `threads` is 1 or a multiple of a warp.
  static void AddLaunch(kernel::Kernel& kernel, int threads, llvm::function_ref<void(Writer&)> write);

  kernel::Builder& builder() { return kernel_.builder; }
  int threads() const { return static_cast<int>(phase_.threads()); }
  Expr thread() const { return phase_.thread; }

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

  void Barrier();
  using Lane = kernel::Shuffle::Lane;
  Expr Shuffle(Expr value, Lane lane, int distance);

  static bool HasAtomic(kernel::Op op, kernel::Type type);
  void AtomicUpdate(kernel::Op op, int buffer, Expr index, Expr value);
  void AtomicStore(int buffer, Expr index, Expr value);
  Expr AtomicLoad(int buffer, kernel::Type type, Expr index);
  // Of integers. Returns what was there.
  Expr CompareAndSwap(int buffer, Expr index, Expr expected, Expr desired);

 private:
  Writer(kernel::Kernel& kernel, int threads);

  // Takes the statements that `body` writes.
  kernel::Block Record(Body body);
  // A variable for an index that is known to be in a narrower range here.
  Expr Narrow(Expr index, int64_t min, int64_t max);

  kernel::Kernel& kernel_;
  kernel::Phase phase_;  // its body is the block that is being written
  int64_t shared_in_use_ = 0;
};

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_SCHEDULE_WRITER_H_
