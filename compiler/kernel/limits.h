// Loops whose trips the limits of a nest decide at run time.

#ifndef FERRY_COMPILER_KERNEL_LIMITS_H_
#define FERRY_COMPILER_KERNEL_LIMITS_H_

#include "compiler/kernel/nest.h"

namespace ferry::kernel {

// A loop over an axis: `count` tiles of it, from `first` on, or from zero if that is null.
struct Stretch {
  Expr variable;
  int64_t tile, count;
  Expr first;
};

// How many of the tiles can have a point within `limits`; at least one. `known` binds the variables of outer loops to
// their least values, and each of the other `axes` may have any.
Expr TripsWithin(llvm::ArrayRef<Expr> limits, const Stretch& stretch, llvm::ArrayRef<Axis> axes,
                 const Substitution& known = {});

// How much of `axis`, one of nest.axes, is within the nest's limits, and whether a run decides that.
Expr LiveExtentOf(const Nest& nest, const Axis& axis, const Substitution& known = {});
llvm::SmallVector<Expr> LiveExtentsOf(const Nest& nest, llvm::ArrayRef<Axis> axes);
inline bool IsLimited(const Nest& nest, const Axis& axis) { return !LiveExtentOf(nest, axis)->is_constant(); }

// Arithmetic on counts that may be known only at run time. Nothing is negative, and no divisor is zero.
Expr ProductOf(llvm::ArrayRef<Expr> counts, Builder& builder);
Expr QuotientOf(Expr number, Expr count);
// `number` is below the product.
llvm::SmallVector<Expr> DigitsOf(Expr number, llvm::ArrayRef<Expr> counts);

// One loop over all combinations of digits below `counts`.
void AppendJoinedLoop(Block& block, llvm::ArrayRef<Expr> counts, Builder& builder,
                      llvm::function_ref<void(Expr number, llvm::ArrayRef<Expr> digits, Block&)> body);

}  // namespace ferry::kernel

#endif  // FERRY_COMPILER_KERNEL_LIMITS_H_
