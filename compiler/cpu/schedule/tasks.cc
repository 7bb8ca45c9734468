#include "compiler/cpu/schedule/tasks.h"

#include "compiler/cpu/schedule/schedule.h"
#include "compiler/cpu/target/tuning.h"

namespace ferry::cpu {

llvm::SmallVector<Cut> CutsFor(const Target& target, llvm::function_ref<int64_t(int)> tasks_for) {
  if (target.threads > 0) return {{target.threads}};
  llvm::SmallVector<Cut> cuts;
  int64_t tasks = 0;
  for (const auto [least, threads] : kTypicalPools) {
    if (tasks >= kEnoughTasksPerThread * threads) continue;
    const int64_t more = tasks_for(threads);
    if (more < 2 * tasks) continue;
    if (!cuts.empty()) cuts.back().pools.most = least - 1;
    cuts.push_back({threads, {.least = least}});
    tasks = more;
  }
  return cuts;
}

double ScheduleInTasks(kernel::Nest nest, int64_t count, llvm::function_ref<void(kernel::Nest&, kernel::Expr)> restrict,
                       const Target& target, kernel::Kernel& kernel, bool threads, Sink sink, kernel::PoolSizes pools) {
  kernel::Block block;
  double cycles = 0;
  AppendLoop(block, count, kernel.builder, [&](kernel::Expr task, kernel::Block& body) {
    restrict(nest, task);
    cycles = count * ScheduleSerial(std::move(nest), target, kernel, body);
  });
  sink(std::move(block), threads && count > 1 && cycles >= kMinParallelCycles, pools);
  return cycles;
}

}  // namespace ferry::cpu
