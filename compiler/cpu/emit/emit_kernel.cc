#include "compiler/cpu/emit/emit_kernel.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include "compiler/cpu/emit/emit_memory.h"
#include "compiler/cpu/emit/subnormals.h"
#include "compiler/cpu/target/tuning.h"

namespace ferry::cpu {
namespace {

using kernel::Buffer;
using llvm::Value;

// Each buffer is given a type of its own for LLVM's alias analysis, which says that none overlap in linear space.
std::vector<BoundBuffer> BindBuffers(const kernel::Kernel& kernel, const kernel::Phase& phase, llvm::Function* task,
                                     llvm::IRBuilder<>& ir) {
  const int64_t workspace =
      llvm::count_if(kernel.buffers, [](const Buffer& each) { return each.kind == Buffer::Kind::kArgument; });
  auto argument = [&](int64_t number) {
    return ir.CreateLoad(ir.getPtrTy(), ir.CreateConstGEP1_64(ir.getPtrTy(), task->getArg(0), number));
  };
  llvm::MDBuilder metadata(ir.getContext());
  llvm::MDNode* root = metadata.createTBAARoot("buffers");
  const llvm::MapVector<int, bool> used = ParametersOf(phase, kernel);
  std::vector<BoundBuffer> bound(kernel.buffers.size());
  for (auto [number, buffer] : llvm::enumerate(kernel.buffers)) {
    if (buffer.kind != Buffer::Kind::kPrivate && !used.contains(static_cast<int>(number))) continue;
    Value* base = task->getArg(3);
    if (buffer.kind != Buffer::Kind::kPrivate)
      base = argument(buffer.kind == Buffer::Kind::kWorkspace ? workspace : number);
    if (buffer.offset > 0) base = ir.CreateConstGEP1_64(ir.getInt8Ty(), base, buffer.offset);
    llvm::MDNode* type = metadata.createTBAAScalarTypeNode(std::to_string(number), root);
    bound[number] = {base, buffer.bytes, metadata.createTBAAStructTagNode(type, type, 0)};
  }
  return bound;
}

std::vector<BoundBuffer> BindArguments(const kernel::Kernel& kernel, llvm::ArrayRef<Value*> arguments) {
  std::vector<BoundBuffer> bound;
  for (auto [pointer, buffer] : llvm::zip(arguments, kernel.buffers)) bound.push_back({pointer, buffer.bytes});
  return bound;
}

}  // namespace

llvm::Function* DeclareTask(llvm::Module& module, const std::string& name) {
  llvm::IRBuilder<> ir(module.getContext());
  llvm::Type *pointer = ir.getPtrTy(), *bound = ir.getInt64Ty();
  auto* task = llvm::cast<llvm::Function>(
      module.getOrInsertFunction(name, ir.getVoidTy(), pointer, bound, bound, pointer).getCallee());
  task->setDoesNotThrow();
  return task;
}

std::vector<KernelPart> PartsOf(const NamedKernel& named, const Target& target) {
  std::vector<KernelPart> parts;
  for (auto [number, phase] : llvm::enumerate(named.kernel.phases)) {
    const bool has_two = NeedsWideVariant(phase, target);
    parts.push_back({&named, number, has_two ? KernelPart::kNarrow : KernelPart::kOnly});
    if (has_two) parts.push_back({&named, number, KernelPart::kWide});
  }
  return parts;
}

void DefinePart(const KernelPart& part, const Target& target, llvm::Module& module) {
  constexpr const char* kSuffixes[] = {"", "_narrow", "_wide"};
  const auto declare = [&](KernelPart::Variant variant) {
    return DeclareTask(module, part.named->SymbolOf(part.phase) + kSuffixes[variant]);
  };
  const kernel::Kernel& kernel = part.named->kernel;
  const kernel::Phase& phase = kernel.phases[part.phase];
  llvm::Function* task = declare(part.variant);
  llvm::IRBuilder<> ir(llvm::BasicBlock::Create(module.getContext(), "", task));
  MemoryEmitter emitter(ir, target, BindBuffers(kernel, phase, task, ir));
  emitter.set_widens(part.variant == KernelPart::kWide);
  phase.tasks > 1 ? emitter.EmitLoop(phase.task, task->getArg(1), task->getArg(2), phase.body)
                  : emitter.EmitBlock(phase.body);
  ir.CreateRetVoid();
  if (part.variant != KernelPart::kNarrow) return;
  const double chunk = static_cast<double>(phase.tasks) * kVariantChunkCycles / kernel.cycles;
  DefineVariantChoice(declare(KernelPart::kOnly), task, declare(KernelPart::kWide), static_cast<int64_t>(chunk) + 1);
}

void EmitInline(const kernel::Kernel& kernel, llvm::ArrayRef<Value*> arguments, const Target& target,
                llvm::IRBuilder<>& ir) {
  MemoryEmitter(ir, target, BindArguments(kernel, arguments)).EmitBlock(kernel.phases[0].body);
}

Value* EmitIndex(kernel::Expr index, const kernel::Kernel& kernel, llvm::ArrayRef<Value*> arguments,
                 const Target& target, llvm::IRBuilder<>& ir) {
  return MemoryEmitter(ir, target, BindArguments(kernel, arguments)).Emit(index);
}

}  // namespace ferry::cpu
