// Statements of the kernel IR: loops and stores, after a schedule has been chosen.

#ifndef FERRY_COMPILER_KERNEL_KERNEL_H_
#define FERRY_COMPILER_KERNEL_KERNEL_H_

#include <variant>
#include <vector>

#include <llvm/Support/raw_ostream.h>

#include "compiler/kernel/expr.h"

namespace ferry::kernel {

struct Buffer {
  enum class Kind : uint8_t {
    kArgument,  // the caller's; these come first
    kShared,    // passes values from one phase to the next
    kPrivate,   // each thread has its own
  };

  Kind kind;
  int64_t bytes;
};

struct Store {
  int buffer;
  Expr index;
  Expr value;
  Expr guard;
};

// All values are computed before the first is written.
using Stores = std::vector<Store>;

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

  int64_t count() const { return variable->max + 1; }
};

struct Statement : std::variant<Stores, Loop> {
  using variant::variant;
};

// Adds a loop, or just its body if it would run once.
void AppendLoop(Block& block, int64_t count, Builder& builder, llvm::function_ref<void(Expr, Block&)> body);

// Phases run one after the other. The iterations of a phase are independent, and are spread over threads.
using Phases = std::vector<Loop>;

// Adds `block`; with `parallel`, its first statement is a loop of independent iterations.
void AppendPhases(Phases& phases, Block block, bool parallel, Builder& builder);

struct Kernel {
  Builder builder;
  std::vector<Buffer> buffers;  // no two overlap
  Phases phases;
  double cycles = 0;  // a rough estimate of a run on one thread, if the schedule has one

  int AddBuffer(Buffer::Kind kind, int64_t bytes) {
    buffers.push_back({kind, bytes});
    return static_cast<int>(buffers.size()) - 1;
  }
};

// What the statement itself evaluates, without its body.
std::vector<Expr> RootsOf(const Statement& statement);
// A measure of the machine code that `block` will become.
int64_t CodeSize(const Block& block);

void Print(const Kernel& kernel, llvm::raw_ostream& out);

}  // namespace ferry::kernel

#endif  // FERRY_COMPILER_KERNEL_KERNEL_H_
