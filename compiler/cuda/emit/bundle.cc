#include "compiler/cuda/emit/bundle.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include "compiler/cuda/target/tuning.h"

namespace ferry::cuda {
namespace {

using Instruction = Bundle::Instruction;
using llvm::AllocaInst;
using llvm::BasicBlock;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

// Added to the count of arrivals, it lets every block through its barrier, and tells it to return.
constexpr uint64_t kStopped = uint64_t{1} << 63;

template <typename Statement>
bool Has(const kernel::Phase& phase) {
  bool found = false;
  Walk(phase.body, [&](const kernel::Statement& each) { found |= std::holds_alternative<Statement>(each); });
  return found;
}

class BundleEmitter {
 public:
  BundleEmitter(const Bundle& bundle, llvm::Function& function)
      : bundle_(bundle), function_(function), ir_(BasicBlock::Create(function.getContext(), "", &function)) {}

  void Emit() {
    thread_ = ir_.CreateIntrinsic(intrinsic::nvvm_read_ptx_sreg_tid_x, {});
    block_ = ir_.CreateIntrinsic(intrinsic::nvvm_read_ptx_sreg_ctaid_x, {});
    blocks_ = ir_.CreateIntrinsic(intrinsic::nvvm_read_ptx_sreg_nctaid_x, {});
    position_ = NewVariable(ir_.getInt32(0));
    task_ = NewVariable(block_);
    barriers_ = NewVariable(ir_.getInt64(0));
    fetch_ = NewBlock();
    end_ = NewBlock();
    ir_.CreateBr(fetch_);

    ir_.SetInsertPoint(fetch_);
    instruction_ = ir_.CreateGEP(llvm::ArrayType::get(ir_.getInt32Ty(), kFields), DefineTable(), Get(position_));
    ir_.CreateStore(ir_.CreateAdd(Get(position_), ir_.getInt32(1)), position_);
    llvm::SwitchInst* dispatch = ir_.CreateSwitch(Field(kKind), end_);
    for (int32_t kind = Instruction::kBarrier; kind < Instruction::kFirstPart + std::ssize(bundle_.parts); ++kind) {
      if (!llvm::is_contained(llvm::map_range(bundle_.table, std::mem_fn(&Instruction::kind)), kind)) continue;
      ir_.SetInsertPoint(NewBlock());
      dispatch->addCase(ir_.getInt32(kind), ir_.GetInsertBlock());
      EmitInstruction(kind);
    }
    ir_.SetInsertPoint(end_);
    ir_.CreateRetVoid();
  }

 private:
  enum FieldNumber { kKind, kArgument, kNumber, kTarget, kFields };

  BasicBlock* NewBlock() { return BasicBlock::Create(ir_.getContext(), "", &function_); }
  AllocaInst* NewVariable(Value* init) {
    BasicBlock& entry = function_.getEntryBlock();
    AllocaInst* variable = llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(init->getType());
    ir_.CreateStore(init, variable);
    return variable;
  }
  Value* Get(AllocaInst* variable) { return ir_.CreateLoad(variable->getAllocatedType(), variable); }

  void If(Value* condition, llvm::function_ref<void()> body) {
    BasicBlock *inside = NewBlock(), *after = NewBlock();
    ir_.CreateCondBr(condition, inside, after);
    ir_.SetInsertPoint(inside);
    body();
    ir_.CreateBr(after);
    ir_.SetInsertPoint(after);
  }

  void While(llvm::function_ref<Value*()> condition, llvm::function_ref<void()> body) {
    BasicBlock *head = NewBlock(), *inside = NewBlock(), *after = NewBlock();
    ir_.CreateBr(head);
    ir_.SetInsertPoint(head);
    ir_.CreateCondBr(condition(), inside, after);
    ir_.SetInsertPoint(inside);
    body();
    ir_.CreateBr(head);
    ir_.SetInsertPoint(after);
  }

  Value* DefineTable() {
    std::vector<int32_t> words;
    for (const Instruction& each : bundle_.table)
      words.insert(words.end(), {each.kind, each.argument, each.number, each.target});
    llvm::Constant* data = llvm::ConstantDataArray::get(ir_.getContext(), words);
    return new llvm::GlobalVariable(*function_.getParent(), data->getType(), /*isConstant=*/true,
                                    llvm::GlobalValue::InternalLinkage, data, function_.getName() + "_table", nullptr,
                                    llvm::GlobalValue::NotThreadLocal, kConstantSpace);
  }

  Value* Field(FieldNumber number) {
    return ir_.CreateLoad(ir_.getInt32Ty(), ir_.CreateConstGEP1_32(ir_.getInt32Ty(), instruction_, number));
  }

  Value* Argument(Value* first, int offset = 0) {
    llvm::Type* pointer = ir_.getPtrTy(kGlobalSpace);
    return ir_.CreateLoad(pointer,
                          ir_.CreateConstGEP1_32(pointer, ir_.CreateGEP(pointer, function_.getArg(0), first), offset));
  }

  void EmitInstruction(int32_t kind) {
    const auto jump = [&] { ir_.CreateStore(Field(kTarget), position_); };
    const auto read = [&](llvm::Type* type) { return ir_.CreateLoad(type, Argument(Field(kArgument))); };
    if (kind == Instruction::kBarrier) return EmitBarrier();
    if (kind == Instruction::kJump) jump();
    if (kind == Instruction::kJumpIfClear) If(ir_.CreateIsNull(read(ir_.getInt8Ty())), jump);
    if (kind == Instruction::kJumpUnless) If(ir_.CreateICmpNE(read(ir_.getInt32Ty()), Field(kNumber)), jump);
    if (kind >= Instruction::kFirstPart) EmitPart(bundle_.parts[kind - Instruction::kFirstPart]);
    ir_.CreateBr(fetch_);
  }

  // The next part's first task goes to the block after the one that took this part's last.
  void EmitPart(const Bundle::Part& part) {
    const kernel::Phase& phase = part.phase.get();
    const auto constant = [&](int64_t value) { return ir_.getInt32(static_cast<uint32_t>(value)); };
    Value *tasks = ir_.CreateMul(Field(kNumber), constant(phase.tasks)), *first = Field(kArgument);
    const auto run_task = [&] {
      Value* turn = ir_.CreateUDiv(Get(task_), constant(phase.tasks));
      Value* own = ir_.CreateAdd(first, ir_.CreateMul(turn, constant(std::ssize(part.is_read_only))));
      llvm::SmallVector<Parameter> parameters;
      for (const bool is_read_only : part.is_read_only)
        parameters.push_back({Argument(own, static_cast<int>(parameters.size())), is_read_only});
      EmitTask(part.phase, parameters, ir_.CreateURem(Get(task_), constant(phase.tasks)), thread_, ir_);
    };
    While([&] { return ir_.CreateICmpULT(Get(task_), tasks); },
          [&] {
            If(phase.threads() == kBlockThreads ? ir_.getTrue() : ir_.CreateICmpULT(thread_, constant(phase.threads())),
               run_task);
            if (phase.private_bytes > 0) WaitForBlock();  // The next task uses the same shared memory.
            ir_.CreateStore(ir_.CreateAdd(Get(task_), blocks_), task_);
          });
    ir_.CreateStore(ir_.CreateSub(Get(task_), tasks), task_);
  }

  void WaitForBlock() { ir_.CreateIntrinsic(intrinsic::nvvm_barrier_cta_sync_aligned_all, {ir_.getInt32(0)}); }

  // One thread of each block counts its arrival, and waits for the others'. Its fences pass on the whole block's
  // stores, as PTX's memory model lets them do after and before a barrier of the block.
  void EmitBarrier() {
    using llvm::AtomicOrdering;
    const llvm::SyncScope::ID device = ir_.getContext().getOrInsertSyncScopeID("device");
    Value* last = ir_.getInt32(static_cast<uint32_t>(bundle_.argument_bytes.size() - 1));
    Value* number = ir_.CreateAdd(Get(barriers_), ir_.getInt64(1));
    ir_.CreateStore(number, barriers_);
    ir_.CreateStore(block_, task_);
    AllocaInst* seen = NewVariable(ir_.getInt64(0));
    WaitForBlock();
    If(ir_.CreateIsNull(thread_), [&] {
      AllocaInst* arrival = NewVariable(ir_.getInt64(1));
      Value* is_time = ir_.CreateIsNull(ir_.CreateAnd(number, kBarriersPerPoll - 1));
      If(ir_.CreateAnd(is_time, ir_.CreateIsNull(block_)), [&] {
        Value* stop = ir_.CreateLoad(ir_.getInt32Ty(), Argument(last), /*isVolatile=*/true);
        ir_.CreateStore(ir_.CreateSelect(ir_.CreateIsNull(stop), ir_.getInt64(1), ir_.getInt64(kStopped)), arrival);
      });
      Value *count = Argument(last, -1), *all = ir_.CreateMul(number, ir_.CreateZExt(blocks_, ir_.getInt64Ty()));
      const llvm::Align alignment(sizeof(uint64_t));
      ir_.CreateFence(AtomicOrdering::AcquireRelease, device);
      ir_.CreateAtomicRMW(llvm::AtomicRMWInst::Add, count, Get(arrival), alignment, AtomicOrdering::Monotonic, device);
      While([&] { return ir_.CreateICmpULT(Get(seen), all); },
            [&] {
              llvm::LoadInst* load = ir_.CreateAlignedLoad(ir_.getInt64Ty(), count, alignment);
              load->setAtomic(AtomicOrdering::Monotonic, device);
              ir_.CreateStore(load, seen);
            });
      ir_.CreateFence(AtomicOrdering::AcquireRelease, device);
    });
    Value* is_stopped = ir_.CreateIntrinsic(intrinsic::nvvm_barrier_cta_red_or_aligned_all,
                                            {ir_.getInt32(0), ir_.CreateICmpUGE(Get(seen), ir_.getInt64(kStopped))});
    ir_.CreateCondBr(is_stopped, end_, fetch_);
  }

  const Bundle& bundle_;
  llvm::Function& function_;
  llvm::IRBuilder<> ir_;
  Value *thread_ = nullptr, *block_ = nullptr, *blocks_ = nullptr;
  Value* instruction_ = nullptr;
  AllocaInst* position_ = nullptr;  // in the table
  AllocaInst* task_ = nullptr;      // this block's next, counting from the first of the next part
  AllocaInst* barriers_ = nullptr;  // that the grid has reached
  BasicBlock *fetch_ = nullptr, *end_ = nullptr;
};

}  // namespace

bool Bundle::is_persistent() const {
  return llvm::any_of(table, [](const Instruction& each) { return each.kind == Instruction::kBarrier; });
}

int64_t Bundle::shared_bytes() const {
  int64_t bytes = 0;
  for (const Part& part : parts) bytes = std::max(bytes, part.phase.get().private_bytes);
  return bytes;
}

bool FitsInBundle(const kernel::Phase& phase) {
  return !Has<kernel::Return>(phase) &&
         (phase.threads() == kBlockThreads || (phase.threads() < kBlockThreads && !Has<kernel::Barrier>(phase)));
}

void DefineBundle(const Bundle& bundle, const std::string& symbol, llvm::Module& module) {
  llvm::LLVMContext& context = module.getContext();
  llvm::Function& function =
      DeclareKernel(symbol, llvm::PointerType::get(context, 0), bundle.argument_bytes, kBlockThreads, module);
  llvm::Type* addresses =
      llvm::ArrayType::get(llvm::PointerType::get(context, kGlobalSpace), bundle.argument_bytes.size());
  function.addParamAttr(0, llvm::Attribute::getWithByValType(context, addresses));
  function.addParamAttr(0, llvm::Attribute::getWithAlignment(context, llvm::Align(sizeof(uint64_t))));
  BundleEmitter(bundle, function).Emit();
}

void Print(const Bundle& bundle, llvm::raw_ostream& out) {
  constexpr const char* kNames[] = {"end", "wait for the grid", "jump", "jump if clear", "jump unless"};
  for (auto [position, each] : llvm::enumerate(bundle.table)) {
    out << "  " << position << ": ";
    if (each.kind >= Instruction::kFirstPart) {
      out << each.number << " of " << bundle.parts[each.kind - Instruction::kFirstPart].phase.symbol();
    } else {
      out << kNames[each.kind];
      if (each.kind == Instruction::kJumpUnless) out << " " << each.number;
      if (each.kind >= Instruction::kJump) out << " -> " << each.target;
    }
    out << "\n";
  }
}

}  // namespace ferry::cuda
