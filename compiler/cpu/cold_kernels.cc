#include "compiler/cpu/cold_kernels.h"

#include "compiler/cpu/library_calls.h"
#include "compiler/cpu/schedule/lower_fusion.h"
#include "compiler/cpu/target/tuning.h"
#include "compiler/report/cost.h"
#include "mlir/hlo/analysis/counted_loop.h"
#include "mlir/hlo/ir/ops.h"

namespace ferry::cpu {
namespace {

using hlo::Runs;
using hlo::RunsOf;
using mlir::Operation;

double OnAllThreads(double cycles, int threads) {
  return std::max(std::min(cycles, kMinParallelCycles), cycles / threads);
}

struct Cycles {
  double least_of_run = 0;
  llvm::MapVector<const NamedKernel*, double> most_of_kernel;
};

// `calls` counts the function's calls on one thread.
void AddCycles(Operation* function, Runs calls, const BufferAssignment& buffers, int threads, KernelTable& kernels,
               Cycles& all) {
  function->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    if (auto each = mlir::dyn_cast<hlo::ForEachOp>(op)) {
      const double rows = std::ceil(static_cast<double>(each.getRows()) / threads);
      const Runs runs = RunsOf(op, calls);
      AddCycles(each.getFunction(), {runs.least * rows, runs.assumed * rows, runs.most * rows}, buffers, /*threads=*/1,
                kernels, all);
    } else if (IsLibraryCall(op)) {
      const Cost cost = CostOf(op);
      const double cycles = std::max(cost.flops / kFlopsPerCycle, cost.bytes / kBytesPerCycle);
      all.least_of_run += RunsOf(op, calls).least * OnAllThreads(cycles, threads);
    } else if (HasKernel(op, buffers)) {
      const NamedKernel* named = kernels.CallOf(op).named;
      const double work = std::max(named->kernel.cycles, kStepCycles);
      const double cycles = named->kernel.is_parallel() ? OnAllThreads(work, threads) : work;
      const Runs runs = RunsOf(op, calls);
      all.least_of_run += runs.least * cycles;
      if (named->needs_code) all.most_of_kernel[named] += runs.most * cycles;
    } else {
      return mlir::WalkResult::advance();
    }
    return mlir::WalkResult::skip();
  });
}

}  // namespace

llvm::DenseSet<const NamedKernel*> FindColdKernels(mlir::func::FuncOp function, const BufferAssignment& buffers,
                                                   const Target& target, KernelTable& kernels) {
  Cycles all;
  AddCycles(function, {}, buffers, std::max(target.threads, 1), kernels, all);
  auto candidates = all.most_of_kernel.takeVector();
  std::ranges::sort(candidates, {}, [](const auto& each) {
    const auto& [named, cycles] = each;
    return std::pair(cycles / static_cast<double>(named->code_size + kFunctionCost), llvm::StringRef(named->name));
  });
  llvm::DenseSet<const NamedKernel*> cold;
  double allowed = std::max(kColdShare * all.least_of_run, kUnnoticedCycles);
  for (const auto& [named, cycles] : candidates) {
    if (cycles > allowed) continue;
    allowed -= cycles;
    cold.insert(named);
  }
  return cold;
}

}  // namespace ferry::cpu
