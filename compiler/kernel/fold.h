// Evaluates the kernel IR's ops on constants.

#ifndef FERRY_COMPILER_KERNEL_FOLD_H_
#define FERRY_COMPILER_KERNEL_FOLD_H_

#include "compiler/kernel/expr.h"

namespace ferry::kernel {

// A NaN keeps its sign and payload, and a signalling one stays so.
double RoundTo(Type type, double value);
uint64_t BitsOfConstant(Expr constant);

Expr Fold(Op op, llvm::ArrayRef<Expr> operands);
Expr FoldCast(Op op, Expr value, Type type);

}  // namespace ferry::kernel

#endif  // FERRY_COMPILER_KERNEL_FOLD_H_
