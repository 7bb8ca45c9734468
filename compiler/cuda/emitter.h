// Emits one GPU thread's expressions, loads and stores as LLVM IR. Only writer.cc uses it.

#ifndef FERRY_COMPILER_CUDA_EMITTER_H_
#define FERRY_COMPILER_CUDA_EMITTER_H_

#include <map>

#include <llvm/ADT/MapVector.h>

#include "compiler/emit/values.h"
#include "compiler/kernel/kernel.h"

namespace ferry::cuda {

// NVPTX's address spaces.
inline constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

// Every expression is a scalar. Accesses to neighbouring elements become vectors where their indices prove alignment.
class Emitter final : public ValueEmitter {
 public:
  struct Parameter {
    std::unique_ptr<llvm::Argument> stand_in;  // until the function's type is known
    bool is_written = false;
  };

  explicit Emitter(llvm::IRBuilder<>& ir) : ValueEmitter(ir) {}

  // A buffer that is bound to neither becomes a parameter when it is first used.
  void BindMemory(int buffer, llvm::Value* pointer) { pointers_[buffer] = pointer; }
  void BindRegisters(int buffer, llvm::SmallVector<llvm::AllocaInst*> cells) { cells_[buffer] = std::move(cells); }
  llvm::MapVector<int, Parameter>& parameters() { return parameters_; }

  // Emits the loads under `roots` that make vectors.
  void LoadVectors(llvm::ArrayRef<kernel::Expr> roots);
  // Ignores their guards.
  void EmitStores(llvm::ArrayRef<kernel::Store> stores);
  llvm::Value* Address(int buffer, kernel::Type type, kernel::Expr index, bool writes);

  llvm::BasicBlock* NewBlock();
  using ValueEmitter::TypeOf;

 private:
  llvm::Value* EmitLoad(kernel::Expr load) override;
  bool PrefersNarrow(kernel::Expr /*index*/) const override { return true; }

  // `width` elements from the one that `load` reads.
  llvm::Value* Read(kernel::Expr load, int width);
  llvm::Value* IsElement(kernel::Expr index, size_t element);

  std::map<int, llvm::Value*> pointers_;
  std::map<int, llvm::SmallVector<llvm::AllocaInst*>> cells_;
  llvm::MapVector<int, Parameter> parameters_;
};

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_EMITTER_H_
