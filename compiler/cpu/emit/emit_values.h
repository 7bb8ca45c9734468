// Emits the expressions for which a CPU has better instructions than LLVM would pick.

#ifndef FERRY_COMPILER_CPU_EMIT_EMIT_VALUES_H_
#define FERRY_COMPILER_CPU_EMIT_EMIT_VALUES_H_

#include "compiler/codegen/statements.h"
#include "compiler/cpu/target/target.h"

namespace ferry::cpu {

class CpuValueEmitter : public StatementEmitter {
 public:
  CpuValueEmitter(llvm::IRBuilder<>& ir, const Target& target) : StatementEmitter(ir), target_(target) {}

  // For the wide variant of subnormals.h.
  void set_widens(bool widens) { widens_ = widens; }

 protected:
  virtual void EmitPrefetch(kernel::Expr prefetch) = 0;

  const Target& target_;

 private:
  llvm::Value* Compute(kernel::Expr expr) override;
  void BeforeLoop(const kernel::Loop& loop) override;
  llvm::Value* EmitSlowPath(kernel::Expr call) override;
  // A vector of indices then takes half the registers.
  bool PrefersNarrow(kernel::Expr index) const override { return index->width > 1; }

  llvm::Value* EmitWithShortcut(kernel::Expr call);
  llvm::Value* EmitEitherQuotient(kernel::Expr quotient);
  bool HasInstruction(kernel::Expr dot) const;
  llvm::Value* EmitDot(kernel::Expr dot, kernel::Expr addend);
  llvm::Value* EmitMulAddPairs(kernel::Expr expr);
  llvm::Value* EmitSseExtremum(kernel::Expr expr);
  llvm::Value* EmitAvx512Scale(kernel::Expr expr);
  llvm::Value* EmitAvx512Extremum(kernel::Expr expr);

  bool widens_ = false;
};

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_EMIT_EMIT_VALUES_H_
