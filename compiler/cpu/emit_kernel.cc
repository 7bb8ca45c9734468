#include "compiler/cpu/emit_kernel.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include "compiler/cpu/emit_memory.h"
#include "runtime/abi.h"

namespace ferry::cpu {
namespace {

using kernel::Buffer;
using kernel::Loop;
using llvm::Value;

class StatementEmitter {
 public:
  StatementEmitter(llvm::IRBuilder<>& ir, const Target& target, std::vector<BoundBuffer> buffers)
      : ir_(ir), values_(ir, target, std::move(buffers)) {}

  void EmitBlock(const kernel::Block& block) {
    for (const kernel::Statement& statement : block) {
      if (const auto* loop = std::get_if<Loop>(&statement)) {
        EmitLoop(*loop, ir_.getInt64(0), ir_.getInt64(loop->count()));
      } else {
        values_.EmitStores(std::get<kernel::Stores>(statement));
      }
    }
  }

  // The range is not empty.
  void EmitLoop(const Loop& loop, Value* begin, Value* end) {
    auto emit_all = [&](kernel::Expr kernel::Carried::* member) {
      const auto roots = llvm::map_to_vector(loop.carried, [&](const kernel::Carried& each) { return each.*member; });
      values_.LoadNeighbours(roots);
      EmitEarlierSteps(roots);
      return llvm::map_to_vector(
          loop.carried, [&](const kernel::Carried& each) { return values_.Emit(each.*member, each.variable->width); });
    };
    const llvm::SmallVector<Value*> inits = emit_all(&kernel::Carried::init);
    llvm::BasicBlock* before = ir_.GetInsertBlock();
    auto* head = llvm::BasicBlock::Create(ir_.getContext(), "", before->getParent());
    ir_.CreateBr(head);
    ir_.SetInsertPoint(head);
    auto open = [&](kernel::Expr variable, Value* init) {
      llvm::PHINode* phi = ir_.CreatePHI(init->getType(), 2);
      phi->addIncoming(init, before);
      values_.Define(variable, phi);
      return phi;
    };
    llvm::PHINode* counter = open(loop.variable, begin);
    llvm::SmallVector<llvm::PHINode*> phis;
    for (auto [carried, init] : llvm::zip(loop.carried, inits)) phis.push_back(open(carried.variable, init));

    values_.ForgetLoads();
    EmitBlock(loop.body);
    for (auto [carried, phi, next] : llvm::zip(loop.carried, phis, emit_all(&kernel::Carried::next))) {
      phi->addIncoming(next, ir_.GetInsertBlock());
      values_.Define(carried.result, next);
    }
    Value* next = ir_.CreateAdd(counter, ir_.getInt64(1), "", /*HasNUW=*/true, /*HasNSW=*/true);
    counter->addIncoming(next, ir_.GetInsertBlock());
    auto* after = llvm::BasicBlock::Create(ir_.getContext(), "", before->getParent());
    ir_.CreateCondBr(ir_.CreateICmpNE(next, end), head, after);
    ir_.SetInsertPoint(after);
  }

 private:
  // Unrolled sums advance together, a step at a time, so that only one step's factors need registers.
  void EmitEarlierSteps(llvm::ArrayRef<kernel::Expr> sums) {
    llvm::SmallVector<kernel::Expr> earlier;
    for (kernel::Expr sum : sums) {
      if (sum->op == kernel::Op::kMulAdd && sum->operands[2]->op == kernel::Op::kMulAdd)
        earlier.push_back(sum->operands[2]);
    }
    if (earlier.empty()) return;
    EmitEarlierSteps(earlier);
    for (kernel::Expr sum : earlier) values_.Emit(sum);
  }

  llvm::IRBuilder<>& ir_;
  MemoryEmitter values_;
};

// Each buffer is given a type of its own for LLVM's alias analysis, which says that none overlap in linear space.
std::vector<BoundBuffer> BindBuffers(const kernel::Kernel& kernel, llvm::Function* task, llvm::IRBuilder<>& ir) {
  const KernelMemory memory(kernel);
  const int64_t workspace =
      llvm::count_if(kernel.buffers, [](const Buffer& each) { return each.kind == Buffer::Kind::kArgument; });
  auto argument = [&](int64_t number) {
    return ir.CreateLoad(ir.getPtrTy(), ir.CreateConstGEP1_64(ir.getPtrTy(), task->getArg(0), number));
  };
  llvm::MDBuilder metadata(ir.getContext());
  llvm::MDNode* root = metadata.createTBAARoot("buffers");
  std::vector<BoundBuffer> bound;
  for (auto [number, buffer] : llvm::enumerate(kernel.buffers)) {
    Value* base = task->getArg(3);
    if (buffer.kind != Buffer::Kind::kPrivate)
      base = argument(buffer.kind == Buffer::Kind::kShared ? workspace : number);
    if (memory.offsets[number] > 0) base = ir.CreateConstGEP1_64(ir.getInt8Ty(), base, memory.offsets[number]);
    llvm::MDNode* type = metadata.createTBAAScalarTypeNode(std::to_string(number), root);
    bound.push_back({base, buffer.bytes, metadata.createTBAAStructTagNode(type, type, 0)});
  }
  return bound;
}

}  // namespace

KernelMemory::KernelMemory(const kernel::Kernel& kernel) {
  for (const Buffer& buffer : kernel.buffers) {
    if (buffer.kind == Buffer::Kind::kArgument) {
      offsets.push_back(0);
      continue;
    }
    int64_t& used = buffer.kind == Buffer::Kind::kShared ? workspace_bytes : scratch_bytes;
    offsets.push_back(used);
    used += static_cast<int64_t>(llvm::alignTo(buffer.bytes, abi::kAlignment));
  }
}

llvm::Function* DeclareTask(llvm::Module& module, const std::string& name, size_t phase) {
  llvm::IRBuilder<> ir(module.getContext());
  auto* task = llvm::cast<llvm::Function>(module
                                              .getOrInsertFunction(name + "_" + std::to_string(phase), ir.getVoidTy(),
                                                                   ir.getPtrTy(), ir.getInt64Ty(), ir.getInt64Ty(),
                                                                   ir.getPtrTy())
                                              .getCallee());
  task->setDoesNotThrow();
  return task;
}

void DefineTasks(const kernel::Kernel& kernel, const std::string& name, const Target& target, llvm::Module& module) {
  for (auto [number, phase] : llvm::enumerate(kernel.phases)) {
    llvm::Function* task = DeclareTask(module, name, number);
    llvm::IRBuilder<> ir(llvm::BasicBlock::Create(module.getContext(), "", task));
    StatementEmitter emitter(ir, target, BindBuffers(kernel, task, ir));
    phase.count() > 1 ? emitter.EmitLoop(phase, task->getArg(1), task->getArg(2)) : emitter.EmitBlock(phase.body);
    ir.CreateRetVoid();
  }
}

void EmitInline(const kernel::Kernel& kernel, llvm::ArrayRef<Value*> arguments, const Target& target,
                llvm::IRBuilder<>& ir) {
  std::vector<BoundBuffer> bound;
  for (auto [pointer, buffer] : llvm::zip(arguments, kernel.buffers)) bound.push_back({pointer, buffer.bytes});
  StatementEmitter(ir, target, std::move(bound)).EmitBlock(kernel.phases[0].body);
}

}  // namespace ferry::cpu
