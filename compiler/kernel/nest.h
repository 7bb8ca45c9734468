// A loop nest before scheduling: what is computed at each point, with nothing said yet of order, vectors or threads.

#ifndef FERRY_COMPILER_KERNEL_NEST_H_
#define FERRY_COMPILER_KERNEL_NEST_H_

#include <optional>
#include <vector>

#include "compiler/kernel/kernel.h"
#include "compiler/kernel/rewrite.h"

namespace ferry::kernel {

struct Axis {
  Expr variable;         // ranges from zero
  bool ordered = false;  // its iterations depend on each other, and run one by one

  int64_t extent() const { return variable->max + 1; }
};

// One value of a reduction. The accumulators of a nest step together, and `combined` may use them all.
struct Accumulator {
  Expr value;     // a variable: in `combined` the value so far, in the stores the final one
  Expr incoming;  // a variable
  Expr combined;
  Expr init;
  Expr input;
  Expr factor;  // if set, the input is product(input, factor) and `combined` is a sum
  Op product = Op::kMul;

  // Whether `combined` is that one op, on the value and what comes in.
  bool IsJust(Op op) const {
    return combined->op == op && std::ranges::is_permutation(combined->operands, std::array{value, incoming});
  }
};

// At each point of `axes`: fold the accumulators over `reduced`, then do the stores.
struct Nest {
  Builder* builder;
  std::vector<Axis> axes;  // outermost first; none has extent 1
  std::vector<Axis> reduced;
  std::vector<Accumulator> accumulators;
  Stores stores;
  bool is_scan = false;           // the stores follow each step instead
  bool may_regroup_scan = false;  // its combiner is one associative op
  // Each is a test that an index is negative. Points that fail one are not needed, and steps that do must be left out.
  std::vector<Expr> limits, step_limits;

  // Returns its variable.
  Expr AddAxis(int64_t extent, bool ordered = false);
  Expr AddReducedAxis(int64_t extent, bool ordered = false);

  std::vector<Expr> StepRoots() const;
  std::vector<Expr> StoreRoots() const;
  std::vector<Expr> Roots() const;

  void Apply(Substitution& substitution);
  // Replaces the axis of `variable` by `parts`, less those of extent 1, and the variable by `value`.
  void Replace(Expr variable, llvm::ArrayRef<Expr> parts, Expr value);
  // Keeps `count` iterations of an axis from `first` on, and returns the new variable.
  Expr Restrict(Expr variable, int64_t first, int64_t count);
  // Splits an axis by a divisor of its extent, and returns the outer and inner variables.
  std::pair<Expr, Expr> Split(Expr variable, int64_t inner_extent);
};

int64_t PointsOf(llvm::ArrayRef<Axis> axes);
// The row-major number of the current point.
Expr OffsetIn(Builder& builder, llvm::ArrayRef<Axis> axes);

// Whether the accumulator's value is never above its next input, as the index of an argmax is not: it keeps its init or
// one of its inputs, and those count the steps.
bool TrailsItsInput(const Accumulator& accumulator, const Nest& nest);

// How far `index` moves with each step of `variable`; nothing if that varies.
std::optional<int64_t> StrideOf(Expr index, Expr variable);

}  // namespace ferry::kernel

#endif  // FERRY_COMPILER_KERNEL_NEST_H_
