// Walks and rewrites expressions.

#ifndef FERRY_COMPILER_KERNEL_REWRITE_H_
#define FERRY_COMPILER_KERNEL_REWRITE_H_

#include <vector>

#include <llvm/ADT/DenseMap.h>

#include "compiler/kernel/expr.h"

namespace ferry::kernel {

// Every node under `roots`, once, operands first. A node that `skip` accepts is left out with what only it reaches.
std::vector<Expr> Collect(llvm::ArrayRef<Expr> roots, llvm::function_ref<bool(Expr)> skip = nullptr);

// Replaces variables and simplifies again. Bind everything before the first use.
class Substitution {
 public:
  void Bind(Expr variable, Expr value) {
    if (!variable->is_constant()) done_[variable] = value;
  }
  // A null expression stays null.
  Expr operator()(Expr expr);

 private:
  llvm::SmallDenseMap<Expr, Expr, 32> done_;
};

// The row-major offset of `index` in `shape`, and the reverse.
Expr Linearize(Builder& builder, llvm::ArrayRef<Expr> index, llvm::ArrayRef<int64_t> shape);
llvm::SmallVector<Expr> Delinearize(Expr offset, llvm::ArrayRef<int64_t> shape);

// Named, not operators, so that a literal beside a float expression can never be taken for an index.
inline Expr Plus(Expr index, int64_t constant) { return index->builder->Affine(index, 1, constant); }
inline Expr Times(Expr index, int64_t factor) { return index->builder->Affine(index, factor, 0); }
inline Expr NoMoreThan(Expr index, int64_t limit) { return Apply(Op::kMinS, {index, index->builder->Index(limit)}); }
inline Expr NoLessThan(Expr index, int64_t limit) { return Times(NoMoreThan(Times(index, -1), -limit), -1); }
inline Expr IsBelow(Expr index, int64_t limit) { return index->builder->IsNegative(Plus(index, -limit)); }

}  // namespace ferry::kernel

#endif  // FERRY_COMPILER_KERNEL_REWRITE_H_
