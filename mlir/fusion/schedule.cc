// Orders each block's ops. They keep their order, except that an op which could overwrite a value in place waits for
// the value's other readers, and an op with no inputs waits for its first user. Sends go early and recvs late, so that
// the host works while the program does.

#include <set>
#include <vector>

#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "mlir/fusion/clusters.h"
#include "mlir/fusion/passes.h"

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

struct Task {
  Operation* op;
  llvm::SmallVector<int, 2> sources, successors, overwriters;
  int inputs_pending = 0;
  int readers_pending = 0;  // of the values that it overwrites
  bool is_source = false;
  bool leads_to_send = false;  // or is one
  bool done = false;
};

// A loop's next state is best written over the present one.
llvm::SmallVector<Value> WouldOverwrite(Operation* op) {
  llvm::SmallVector<Value> values = MayOverwrite(op);
  mlir::Block* block = op->getBlock();
  auto loop = mlir::dyn_cast<WhileOp>(block->getParentOp());
  if (!loop || block != &loop.getBody().front()) return values;
  for (mlir::OpOperand& use : op->getUses()) {
    if (use.getOwner() == block->getTerminator()) values.push_back(block->getArgument(use.getOperandNumber()));
  }
  return values;
}

std::vector<Task> TasksOf(mlir::Block& block) {
  std::vector<Task> tasks;
  llvm::DenseMap<Operation*, int> index_of;
  llvm::DenseMap<Value, llvm::SmallVector<int, 2>> readers;
  int last_effect = -1;
  for (Operation& op : block.without_terminator()) {
    const int index = index_of[&op] = static_cast<int>(tasks.size());
    Task& task = tasks.emplace_back(Task{.op = &op});
    auto follow = [&](int earlier) {
      if (tasks[earlier].is_source) return task.sources.push_back(earlier);
      tasks[earlier].successors.push_back(index);
      ++task.inputs_pending;
    };
    const llvm::SmallVector<Value> inputs = InputsOf(&op);
    for (Value input : inputs) {
      readers[input].push_back(index);
      if (auto maker = index_of.find(input.getDefiningOp()); maker != index_of.end()) follow(maker->second);
    }
    if (mlir::isMemoryEffectFree(&op)) {
      task.is_source = inputs.empty();
    } else if (const int previous = std::exchange(last_effect, index); previous >= 0) {
      follow(previous);
    }
  }
  for (auto [index, task] : llvm::enumerate(tasks)) {
    for (Value value : WouldOverwrite(task.op)) {
      // Only one op can have the value's buffer, so only the first waits for it.
      for (int reader : std::exchange(readers[value], {})) {
        if (&tasks[reader] == &task) continue;
        tasks[reader].overwriters.push_back(static_cast<int>(index));
        ++task.readers_pending;
      }
    }
  }
  for (Task& task : llvm::reverse(tasks)) {
    task.leads_to_send = mlir::isa<SendOp>(task.op) ||
                         (!mlir::isa<RecvOp>(task.op) &&
                          llvm::any_of(task.successors, [&](int next) { return tasks[next].leads_to_send; }));
  }
  return tasks;
}

void ScheduleBlock(mlir::Block& block) {
  std::vector<Task> tasks = TasksOf(block);
  enum Urgency : uint8_t { kSend, kUsual, kRecv, kOverwritesTooSoon };
  std::set<std::pair<Urgency, int>> ready;
  auto entry = [&](int index) {
    const Task& task = tasks[index];
    if (task.readers_pending > 0) return std::pair(kOverwritesTooSoon, index);
    return std::pair(task.leads_to_send ? kSend : mlir::isa<RecvOp>(task.op) ? kRecv : kUsual, index);
  };
  auto place = [&](Task& task) {
    if (!std::exchange(task.done, true)) task.op->moveBefore(block.getTerminator());
  };
  for (int index = 0; index < std::ssize(tasks); ++index) {
    if (tasks[index].inputs_pending == 0 && !tasks[index].is_source) ready.insert(entry(index));
  }
  while (!ready.empty()) {
    Task& task = tasks[ready.extract(ready.begin()).value().second];
    for (int source : task.sources) place(tasks[source]);
    place(task);
    for (int overwriter : task.overwriters) {
      const bool was_ready = ready.erase(entry(overwriter)) > 0;
      --tasks[overwriter].readers_pending;
      if (was_ready) ready.insert(entry(overwriter));
    }
    for (int successor : task.successors) {
      if (--tasks[successor].inputs_pending == 0) ready.insert(entry(successor));
    }
  }
  for (Task& task : tasks) place(task);
}

mlir::LogicalResult Schedule(mlir::ModuleOp module) {
  for (mlir::Block* block : ProgramBlocks(module)) ScheduleBlock(*block);
  return mlir::success();
}

}  // namespace

const PassInfo kSchedule{"hlo-schedule", "Order ops so that updates can be in place", Schedule};

}  // namespace ferry::hlo
