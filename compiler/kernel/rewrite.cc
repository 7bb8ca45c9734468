#include "compiler/kernel/rewrite.h"

#include <llvm/ADT/STLExtras.h>

namespace ferry::kernel {

std::vector<Expr> Collect(llvm::ArrayRef<Expr> roots, llvm::function_ref<bool(Expr)> skip) {
  std::vector<Expr> nodes;
  llvm::SmallDenseSet<Expr, 64> seen;
  auto visit = [&](Expr expr) {
    if (expr && seen.insert(expr).second && !(skip && skip(expr))) nodes.push_back(expr);
  };
  llvm::for_each(roots, visit);
  for (size_t next = 0; next < nodes.size();) llvm::for_each(nodes[next++]->operands, visit);
  llvm::sort(nodes, [](Expr a, Expr b) { return a->id < b->id; });
  return nodes;
}

Expr Substitution::operator()(Expr expr) {
  if (!expr || expr->is_constant()) return expr;
  if (auto known = done_.find(expr); known != done_.end()) return known->second;
  if (expr->operands.empty()) return expr;
  Expr result;
  if (const Expr condition = expr->op == Op::kSelect ? (*this)(expr->operands[0]) : Expr();
      condition && condition->is_constant()) {
    result = (*this)(expr->operands[condition->is(1) ? 1 : 2]);
  } else {
    llvm::SmallVector<Expr, 4> operands;
    for (Expr operand : expr->operands) operands.push_back((*this)(operand));
    result = expr->builder->Rebuild(expr, operands);
  }
  return done_[expr] = result;
}

Expr Linearize(Builder& builder, llvm::ArrayRef<Expr> index, llvm::ArrayRef<int64_t> shape) {
  llvm::SmallVector<int64_t> strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim-- > 1;) strides[dim - 1] = strides[dim] * shape[dim];
  return builder.Affine(index, strides, 0);
}

llvm::SmallVector<Expr> Delinearize(Expr offset, llvm::ArrayRef<int64_t> shape) {
  Builder& builder = *offset->builder;
  llvm::SmallVector<Expr> index;
  int64_t stride = llvm::product_of(shape);
  bool leading = true;
  for (int64_t size : shape) {
    stride /= size;
    // An offset that is out of range is guarded and never read, so the leading digit needs no remainder.
    const Expr quotient = builder.FloorDiv(offset, stride);
    index.push_back(leading && size > 1 ? quotient : builder.FloorMod(quotient, size));
    leading &= size == 1;
  }
  return index;
}

}  // namespace ferry::kernel
