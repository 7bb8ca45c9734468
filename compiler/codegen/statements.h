// Emits the kernel IR's statements as LLVM IR, for any device. A device adds its loads and stores, and what only it
// has.

#ifndef FERRY_COMPILER_CODEGEN_STATEMENTS_H_
#define FERRY_COMPILER_CODEGEN_STATEMENTS_H_

#include "compiler/codegen/values.h"
#include "compiler/kernel/kernel.h"

namespace ferry {

class StatementEmitter : public ValueEmitter {
 public:
  using ValueEmitter::ValueEmitter;

  void EmitBlock(const kernel::Block& block);
  // Runs `variable` from `begin` up to `end`, which is greater.
  void EmitLoop(kernel::Expr variable, llvm::Value* begin, llvm::Value* end, const kernel::Block& body,
                llvm::ArrayRef<kernel::Carried> carried = {});

 protected:
  // Emits ahead those loads under `roots` that are cheaper together than one by one.
  virtual void LoadTogether(llvm::ArrayRef<kernel::Expr> roots) = 0;
  // The loads are done. Computes all the values before it writes any.
  virtual void EmitStores(const kernel::Stores& stores) = 0;
  virtual void BeforeLoop(const kernel::Loop& /*loop*/) {}
  // A barrier, a shuffle or an atomic access, on a device whose tasks have several threads.
  virtual void EmitAmongThreads(const kernel::Statement& statement);

  // An index may come in any width.
  void Bind(kernel::Expr variable, llvm::Value* value);
  llvm::BasicBlock* NewBlock();

 private:
  // Skips `body` unless `condition` holds. After it comes `then`, or without one what follows.
  void EmitGuarded(kernel::Expr condition, const kernel::Block& body, llvm::BasicBlock* then);
  llvm::SmallVector<llvm::Value*> EmitCarried(llvm::ArrayRef<kernel::Carried> carried,
                                              kernel::Expr kernel::Carried::* member);
  void EmitEarlierSteps(llvm::ArrayRef<kernel::Expr> sums);
};

}  // namespace ferry

#endif  // FERRY_COMPILER_CODEGEN_STATEMENTS_H_
