// Lets a test build an op on variables, so that it takes its general path, and then fold it on constants.

#ifndef FERRY_COMPILER_SCALAR_SUBSTITUTE_H_
#define FERRY_COMPILER_SCALAR_SUBSTITUTE_H_

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SmallVector.h>

#include "compiler/kernel/expr.h"

namespace ferry::scalar {

inline kernel::Expr Substitute(kernel::Expr root, llvm::DenseMap<kernel::Expr, kernel::Expr>& known) {
  if (const kernel::Expr value = known.lookup(root)) return value;
  llvm::SmallVector<kernel::Expr, 3> operands;
  for (kernel::Expr operand : root->operands) operands.push_back(Substitute(operand, known));
  const kernel::Expr value = root->builder->Rebuild(root, operands);
  return known[root] = value;
}

}  // namespace ferry::scalar

#endif  // FERRY_COMPILER_SCALAR_SUBSTITUTE_H_
