// Emits the kernel IR's expressions as LLVM IR, for any device.

#ifndef FERRY_COMPILER_CODEGEN_VALUES_H_
#define FERRY_COMPILER_CODEGEN_VALUES_H_

#include <vector>

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/IR/IRBuilder.h>

#include "compiler/kernel/expr.h"

namespace ferry {

// Each value is emitted once, where it is first needed. That place must dominate every later use, so code that may
// be skipped is emitted within `Scoped`.
//
// A vector has a power of two of lanes. Those past its width hold some defined value, and never reach memory.
class ValueEmitter {
 public:
  explicit ValueEmitter(llvm::IRBuilder<>& ir) : ir_(ir) {}
  virtual ~ValueEmitter() = default;

  llvm::Value* Emit(kernel::Expr expr);
  // Repeats a scalar in each lane, if `width` asks for a vector.
  llvm::Value* Emit(kernel::Expr expr, int width);

  void Define(kernel::Expr expr, llvm::Value* value);
  bool IsKnown(kernel::Expr expr) const { return (expr->reads_memory ? from_memory_ : pure_).contains(expr); }
  // For when memory may have changed.
  void ForgetLoads() { from_memory_.clear(); }
  // Afterwards forgets all that `emit` has emitted, and all loads.
  void Scoped(llvm::function_ref<void()> emit);

  llvm::Type* TypeOf(kernel::Type type, int width = 1);
  static int LanesOf(int width) { return static_cast<int>(llvm::PowerOf2Ceil(width)); }

 protected:
  virtual llvm::Value* EmitLoad(kernel::Expr load) = 0;
  virtual llvm::Value* Compute(kernel::Expr expr);
  // The slow path of a kCallWhere for all lanes at once, or null to call libm for each.
  virtual llvm::Value* EmitSlowPath(kernel::Expr /*call*/) { return nullptr; }
  // Whether an index should have 32 bits if its range allows.
  virtual bool PrefersNarrow(kernel::Expr index) const = 0;

  llvm::Type* TypeOf(kernel::Expr expr);

  // `lanes` lanes of `vector` from `first` on; zeros past its end.
  llvm::Value* Slice(llvm::Value* vector, int first, int lanes);

  llvm::IRBuilder<>& ir_;

 private:
  llvm::Value* EmitIndexAs(kernel::Expr index, llvm::Type* type);
  llvm::Value* EmitIndexOp(kernel::Expr expr);
  llvm::Value* EmitAffine(kernel::Expr expr);
  llvm::Value* EmitCast(kernel::Expr expr);
  llvm::Value* EmitCallWhere(kernel::Expr expr);
  llvm::Value* EmitArithmetic(kernel::Expr expr);

  llvm::DenseMap<kernel::Expr, llvm::Value*> pure_, from_memory_;
  std::vector<kernel::Expr> pure_in_order_;
};

}  // namespace ferry

#endif  // FERRY_COMPILER_CODEGEN_VALUES_H_
