// Emits the kernel IR's expressions as LLVM IR.

#ifndef FERRY_COMPILER_CPU_EMIT_VALUES_H_
#define FERRY_COMPILER_CPU_EMIT_VALUES_H_

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/IR/IRBuilder.h>

#include "compiler/cpu/target.h"
#include "compiler/kernel/expr.h"

namespace ferry::cpu {

// Each value is emitted once, where it is first needed. Loops run at least once and nothing is computed under a branch,
// so that place dominates every later use.
//
// A vector has a power of two of lanes. Those past its width hold some defined value, and never reach memory.
class ValueEmitter {
 public:
  ValueEmitter(llvm::IRBuilder<>& ir, const Target& target) : ir_(ir), target_(target) {}
  virtual ~ValueEmitter() = default;

  llvm::Value* Emit(kernel::Expr expr);
  // Repeats a scalar in each lane, if `width` asks for a vector.
  llvm::Value* Emit(kernel::Expr expr, int width);

  void Define(kernel::Expr expr, llvm::Value* value) { (expr->reads_memory ? from_memory_ : pure_)[expr] = value; }
  bool IsKnown(kernel::Expr expr) const { return (expr->reads_memory ? from_memory_ : pure_).contains(expr); }
  // For when memory may have changed.
  void ForgetLoads() { from_memory_.clear(); }

  llvm::Type* TypeOf(kernel::Type type, int width = 1);
  static int LanesOf(int width) { return static_cast<int>(llvm::PowerOf2Ceil(width)); }

 protected:
  virtual llvm::Value* EmitLoad(kernel::Expr load) = 0;
  virtual void EmitPrefetch(kernel::Expr prefetch) = 0;

  // `lanes` lanes of `vector` from `first` on; zeros past its end.
  llvm::Value* Slice(llvm::Value* vector, int first, int lanes);

  llvm::IRBuilder<>& ir_;
  const Target& target_;

 private:
  llvm::Value* Compute(kernel::Expr expr);
  llvm::Type* TypeOf(kernel::Expr expr);
  llvm::Value* EmitIndexAs(kernel::Expr index, llvm::Type* type);
  llvm::Value* EmitIndexOp(kernel::Expr expr);
  llvm::Value* EmitAffine(kernel::Expr expr);
  llvm::Value* EmitCast(kernel::Expr expr);
  llvm::Value* EmitCallWhere(kernel::Expr expr);
  llvm::Value* EmitScale(kernel::Expr expr);
  llvm::Value* EmitArithmetic(kernel::Expr expr);
  llvm::Value* EmitAvx512Extremum(kernel::Expr expr, llvm::Value* a, llvm::Value* b);

  llvm::DenseMap<kernel::Expr, llvm::Value*> pure_, from_memory_;
};

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_EMIT_VALUES_H_
