// How the schedules of a nest cut it into tasks for threads.

#ifndef FERRY_COMPILER_CPU_SCHEDULE_TASKS_H_
#define FERRY_COMPILER_CPU_SCHEDULE_TASKS_H_

#include "compiler/cpu/target/target.h"
#include "compiler/kernel/kernel.h"
#include "compiler/kernel/nest.h"

namespace ferry::cpu {

// Takes the statements of one nest. With `parallel`, the first is a loop of independent iterations.
using Sink = llvm::function_ref<void(kernel::Block block, bool parallel, kernel::PoolSizes pools)>;

// One way to cut a nest into tasks: as suits `threads`, and for use with `pools`.
struct Cut {
  int threads;
  kernel::PoolSizes pools;
};

// If the number of threads is not known, larger pools get a cut of their own where that gives them far more tasks.
llvm::SmallVector<Cut> CutsFor(const Target& target, llvm::function_ref<int64_t(int threads)> tasks_for);

// Runs a loop of `count` tasks, each of which does the part of `nest` that `restrict` leaves. Returns its cycles.
double ScheduleInTasks(kernel::Nest nest, int64_t count,
                       llvm::function_ref<void(kernel::Nest&, kernel::Expr task)> restrict, const Target& target,
                       kernel::Kernel& kernel, bool threads, Sink sink, kernel::PoolSizes pools = {});

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_SCHEDULE_TASKS_H_
