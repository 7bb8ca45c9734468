// Statements of the kernel IR: what one thread does, in order, once a schedule has been chosen. Every device's
// schedules are written in these, and compiler/codegen/statements.h turns them into LLVM IR.
//
// An expression is evaluated by each statement that uses it, and its loads see memory as it is then.

#ifndef FERRY_COMPILER_KERNEL_KERNEL_H_
#define FERRY_COMPILER_KERNEL_KERNEL_H_

#include <variant>
#include <vector>

#include <llvm/ADT/MapVector.h>
#include <llvm/Support/raw_ostream.h>

#include "compiler/kernel/expr.h"

namespace ferry::kernel {

struct Buffer {
  enum class Kind : uint8_t {
    kArgument,   // the caller's; these come first
    kWorkspace,  // passes values from one phase to the next
    kPrivate,    // each task has its own: a CPU thread's scratch, or a GPU block's shared memory
    kRegisters,  // each of a GPU's threads has its own, which has no address
  };

  Kind kind;
  int64_t bytes;
  int64_t offset = 0;     // in the workspace, or in a task's private memory
  Type type = Type::kI8;  // of registers
};

struct Store {
  int buffer;
  Expr index;
  Expr value;
  Expr guard;
};

// All values are computed before the first is written.
using Stores = std::vector<Store>;

// Gives a variable the value that an expression has now.
struct Let {
  Expr variable;
  Expr value;
};
using Lets = std::vector<Let>;

// A value that passes from each iteration of a loop to the next.
struct Carried {
  Expr variable;  // inside the loop
  Expr init;
  Expr next;    // computed after the body
  Expr result;  // a variable, after the loop
};

struct Statement;
using Block = std::vector<Statement>;

// Runs `variable` through its range, which starts at zero.
struct Loop {
  Expr variable;
  Block body;
  std::vector<Carried> carried;
  Expr trips;  // if set, it stops after so many, which are at least one

  int64_t count() const { return variable->max + 1; }
};

struct If {
  Expr condition;
  Block body;
};

// Runs `prelude`, and as long as `condition` then holds, `body` and `prelude` again.
struct While {
  Block prelude;
  Expr condition;
  Block body;
};

// Ends the task.
struct Return {};

// The rest are for tasks of several threads, as a GPU's blocks are.

// All the threads of a task must reach it together, and afterwards see each other's stores.
struct Barrier {};

// Gives `result` the `value` of another lane of the warp, or its own if there is no such lane. All the lanes must reach
// it together.
struct Shuffle {
  enum class Lane : uint8_t { kXor, kBelow, kAt };  // how `distance` names that lane

  Expr result;
  Expr value;
  Lane lane;
  int distance;
};

// An access that is atomic among all the threads of a phase, and orders nothing else.
struct Atomic {
  enum class Kind : uint8_t { kLoad, kStore, kUpdate, kCompareAndSwap };

  Kind kind;
  int buffer;
  Expr index;
  Expr value;        // null for a load
  Op op = Op::kAdd;  // of an update
  Expr expected;     // of a swap
  Expr result;       // of a load or a swap: a variable for what was there
};

struct Statement : std::variant<Stores, Lets, Loop, If, While, Return, Barrier, Shuffle, Atomic> {
  using variant::variant;
};

// A range of the number of threads that a CPU runs a program on.
struct PoolSizes {
  int64_t least = 1, most = INT64_MAX;

  bool operator==(const PoolSizes&) const = default;
};

// Independent tasks, which all end before the next phase begins: one fork and join of a CPU's threads, or one launch of
// a GPU's blocks.
struct Phase {
  int64_t tasks = 1;
  Expr task;    // a variable for the task's number
  Expr thread;  // on a GPU, one for the thread's number in its task
  Block body;
  int64_t private_bytes = 0;  // on a GPU
  Expr live_tasks;            // on a CPU; if set, only so many are run
  PoolSizes pools;            // on a CPU; with other numbers of threads, another phase does its work

  int64_t threads() const { return thread ? thread->max + 1 : 1; }
};

struct Kernel {
  Builder builder;
  std::vector<Buffer> buffers;
  std::vector<Phase> phases;
  int64_t workspace_bytes = 0;
  int64_t private_bytes = 0;  // of each task
  bool arguments_may_overlap = false;
  double cycles = 0;                 // a rough estimate of a run on one thread, if the schedule has one
  const char* why_serial = nullptr;  // for people, should no phase have several tasks
  int64_t serial_size = 0;           // the CodeSize of the last serial phase

  int AddBuffer(Buffer::Kind kind, int64_t bytes);
  // Gives the buffers of one kind offsets at which none overlap, and returns the bytes that they take.
  int64_t PlaceBuffers(Buffer::Kind kind);
  // With `parallel`, the first statement is a loop whose iterations become tasks. The rest joins a serial phase before
  // it, unless that has passed `max_size`.
  void AddPhases(Block block, bool parallel, int64_t max_size, PoolSizes pools = {});
  bool is_parallel() const;
};

// Adds a loop, or just its body if it would run once.
void AppendLoop(Block& block, int64_t count, Builder& builder, llvm::function_ref<void(Expr, Block&)> body,
                Expr trips = {});

// Visits each statement, and then those inside it.
void Walk(const Block& block, llvm::function_ref<void(const Statement&)> visit);
// What the statement itself evaluates, without its body.
std::vector<Expr> RootsOf(const Statement& statement);
// A measure of the machine code that `block` will become.
int64_t CodeSize(const Block& block);
// The arguments and workspace buffers that a phase uses, and for each whether it may change meanwhile.
llvm::MapVector<int, bool> ParametersOf(const Phase& phase, const Kernel& kernel);

void Print(const Kernel& kernel, llvm::raw_ostream& out);

}  // namespace ferry::kernel

#endif  // FERRY_COMPILER_KERNEL_KERNEL_H_
